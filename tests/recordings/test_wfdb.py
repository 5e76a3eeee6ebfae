import io

import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from recordings.builders import (
    LEADS,
    assert_microvolts,
    read_bytes,
    seeded,
    some_counts,
    wfdb_header,
    wfdb_samples,
)

from ekgmorph.errors import RecordingError
from ekgmorph.recordings.reading import companion_files, read, read_files

COUNTS = some_counts(samples=41)
SAMPLES = {"r.dat": wfdb_samples(COUNTS)}


def pack_212(values):
    first, second = (
        (np.append(values, [0] * (len(values) % 2)).astype(int) & 0xFFF).reshape(-1, 2).T
    )
    triples = np.stack([first & 0xFF, first >> 8 | second >> 8 << 4, second & 0xFF], axis=1)
    return triples.astype(np.uint8).tobytes()[: (3 * len(values) + 1) // 2]


@pytest.mark.parametrize(
    ("format", "invalid", "pack"),
    [
        (16, -(2**15), lambda values: values.astype("<i2").tobytes()),
        (61, -(2**15), lambda values: values.astype(">i2").tobytes()),
        (160, -(2**15), lambda values: (values + 2**15).astype("<u2").tobytes()),
        (32, -(2**31), lambda values: values.astype("<i4").tobytes()),
        (
            24,
            -(2**23),
            lambda values: values.astype("<i4").view("u1").reshape(-1, 4)[:, :3].tobytes(),
        ),
        (80, -128, lambda values: (values + 128).astype("u1").tobytes()),
        (212, -2048, pack_212),
    ],
)
def test_formats_and_their_invalid_samples(format, invalid, pack):
    counts = COUNTS // 20
    counts[1, 7] = invalid
    header, data = wfdb_header(counts, format=format), pack(counts.T.ravel())
    recording = read_bytes("r.hea", header, {"r.dat": data})
    assert_microvolts(recording, np.where(counts == invalid, np.nan, counts))
    with pytest.raises(RecordingError, match=r"truncated: it holds 40 .* of the 41"):
        read_bytes("r.hea", header, {"r.dat": data[:-1]})


@seeded
@given(
    gain=st.sampled_from([0.5, 200, 1000.0, -4.88]),
    baseline=st.integers(-40_000, 40_000),
    unit=st.sampled_from(
        [(b"", 1e3), (b"/mv", 1e3), (b"/uV", 1), (b"/\xb5V", 1), (b"/\xc2\xb5V", 1)]
    ),
)
def test_gain_baseline_and_unit(gain, baseline, unit):
    header = wfdb_header(COUNTS, gain=f"{gain}({baseline})@").encode().replace(b"@", unit[0])
    assert_microvolts(read_bytes("r.hea", header, SAMPLES), (COUNTS - baseline) / gain * unit[1])


def test_adc_zero_is_the_default_baseline_and_other_quantities_are_dropped():
    header = """r 3 500
        r.dat 16 1000 12 24 0 0 0 i
        r.dat 16 1/NU 12 0 0 0 0 PLETH
        r.dat 16 1000 12 0 0 0 0 v1"""
    assert_microvolts(
        read_bytes("r.hea", header, SAMPLES), [COUNTS[0] - 24, COUNTS[2]], ["I", "V1"]
    )


def test_skew_and_several_samples_per_frame():
    header = "r 2 250 3\nr.dat 16x2 1000 16 0 0 0 0 I\nr.dat 16x2:1 1000 16 0 0 0 0 II"
    recording = read_bytes("r.hea", header, {"r.dat": np.arange(12, dtype="<i2").tobytes()})
    assert_microvolts(recording, [[0, 1, 4, 5, 8, 9], [6, 7, 10, 11, np.nan, np.nan]], ["I", "II"])


def test_a_bare_header_gets_no_default_rate_or_gain():
    header = "r 3\n" + "r.dat 16\n" * 3
    with pytest.raises(RecordingError, match="rate or voltage unit or leads"):
        read_bytes("r.hea", header, SAMPLES)
    recording = read_bytes("r.hea", header, SAMPLES, rate_hz=500, unit="uV", leads=LEADS)
    assert_microvolts(recording, COUNTS)


def test_matlab_files_must_keep_their_layout():
    def read_matrix(matrix, version):
        stream = io.BytesIO()
        scipy.io.savemat(stream, {"val": matrix}, format=version)
        header = wfdb_header(COUNTS, file="r.mat", format="16+24")
        return read_bytes("r.hea", header, {"r.mat": stream.getvalue()})

    matrix = COUNTS.astype(np.int16)
    assert_microvolts(read_matrix(matrix, "4"), COUNTS)
    for changed in [(matrix, "5"), (matrix.T, "4"), (matrix.astype(float), "4")]:
        with pytest.raises(RecordingError, match="version 4 matrix"):
            read_matrix(*changed)


@pytest.mark.parametrize(
    "file", ["../r.dat", "/r.dat", "sub/r.dat", "sub\\r.dat", "..", "x://r.dat", "-"]
)
def test_only_plain_siblings_are_fetched(file):
    fetched = []

    def fetch(name):
        fetched.append(name)
        return wfdb_header(COUNTS, file=file).encode()

    with pytest.raises(RecordingError, match="plain file name"):
        read_files("r.hea", fetch)
    assert fetched == ["r.hea"]


def test_stems_and_companions(tmp_path):
    (tmp_path / "r.1.hea").write_text(wfdb_header(COUNTS))
    (tmp_path / "r.dat").write_bytes(SAMPLES["r.dat"])
    (tmp_path / "bad.hea").write_text("nonsense")
    assert_microvolts(read(tmp_path / "r.1"), COUNTS)
    assert (
        companion_files(tmp_path / "r.1")
        == companion_files(tmp_path / "r.1.hea")
        == [tmp_path / "r.dat"]
    )
    assert [companion_files(tmp_path / name) for name in ("bad.hea", "no.hea", "r.dat")] == [[]] * 3


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (wfdb_header(COUNTS, file="other.dat"), "is missing"),
        (wfdb_header(COUNTS, format="310"), "format 310"),
        (wfdb_header(COUNTS, gain="x"), "malformed: line 3"),
        (wfdb_header(COUNTS).rpartition("\n")[0], "declares 3 signals and describes 2"),
        (wfdb_header(COUNTS, leads=("I", "II", "ii")), "II appears twice"),
        ("r/2 3 500 80\na 40\nb 40", "multi-segment"),
        ("r 1 500 99999999999\nr.dat 16 200", "limit of 4 hours"),
    ],
)
def test_refusals(header, cause):
    with pytest.raises(RecordingError, match=cause):
        read_bytes("r.hea", header, SAMPLES)
