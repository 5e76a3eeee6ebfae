import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from recordings.builders import (
    LEADS,
    PATIENT,
    assert_microvolts,
    every_format,
    npy,
    read_bytes,
    seeded,
    some_counts,
)

from ekgmorph.errors import RecordingError, UnavailableError
from ekgmorph.recordings.limits import MAX_TEXT_BYTES
from ekgmorph.recordings.reading import is_recording_name, read, read_all, read_files

COUNTS = some_counts()
FILES = every_format(COUNTS)
FACTS = {"rate_hz": 500, "unit": "uV", "leads": LEADS}


@settings(seeded, max_examples=15)
@given(
    arrays(
        np.int64,
        st.tuples(st.just(3), st.sampled_from([10, 30])),
        elements=st.integers(-8000, 8000),
    )
)
def test_every_format_gives_back_what_was_written(counts):
    for file in every_format(counts).values():
        assert_microvolts(read_bytes(*file, **FACTS), counts)


@pytest.mark.parametrize("format", FILES)
def test_a_path_reads_like_its_bytes(format, tmp_path):
    name, data, siblings = FILES[format]
    for file, content in {name.upper(): data, **siblings}.items():
        (tmp_path / file).write_bytes(content)
    recording = read(tmp_path / name.upper(), **FACTS)
    assert_microvolts(recording, COUNTS)
    assert recording.id == str(tmp_path / name.upper())


@pytest.mark.parametrize("format", sorted(FILES.keys() - {"csv", "npy"}))
def test_supplied_facts_override_nothing(format):
    recording = read_bytes(*FILES[format], rate_hz=100, unit="V", leads=["V4", "V5", "V6"])
    assert_microvolts(recording, COUNTS)


@pytest.mark.parametrize("format", FILES)
@settings(seeded, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_damage_gives_a_recording_or_a_refusal_that_quotes_nothing(format, caplog, data):
    name, content, siblings = FILES[format]
    content = bytearray(content)
    for _ in range(data.draw(st.integers(1, 4))):
        at = data.draw(st.integers(0, len(content) - 1))
        content[at : at + 1] = data.draw(
            st.binary(max_size=3) | st.sampled_from([b"e99", b"-", b"0"])
        )
    try:
        outcome = repr(read_bytes(PATIENT + name, bytes(content), siblings, **FACTS).leads)
    except RecordingError as error:
        outcome = f"{error} {error.__cause__} {error.__context__}"
    assert PATIENT not in outcome + caplog.text


@pytest.mark.parametrize("format", sorted(FILES.keys() - {"csv", "wfdb"}))
def test_a_truncated_file_is_refused_as_such(format):
    name, data, _ = FILES[format]
    for kept in (len(data) // 3, len(data) // 2, len(data) - 10):
        with pytest.raises(RecordingError, match="truncated"):
            read_bytes(name, data[:kept], **FACTS)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.scp", b"anything", "SCP-ECG"),
        ("a", bytes(16) + b"SCPECG", "SCP-ECG"),
        ("a.xml", b"%PDF-1.7", "PDF printout"),
        ("a.dat", b"anything", r"\.hea"),
        ("a.xlsx", b"PK", "Excel"),
        ("a.xml", b"<CardiologyXML/>", "CardioSoft"),
        ("a.xml", f"<{PATIENT}/>".encode(), "unknown kind"),
        ("a.bin", b"anything", "not recognised"),
        ("a.dcm", b"", "empty"),
    ],
)
def test_other_formats_are_refused_by_name(name, data, cause):
    with pytest.raises(RecordingError, match=cause):
        read_bytes(name, data)


def test_dicom_needs_no_suffix():
    assert_microvolts(read_bytes("1.2.840.7", FILES["dicom"][1]), COUNTS)


def test_paths_that_are_not_readable_files(tmp_path):
    os.mkfifo(tmp_path / "pipe.csv")
    (tmp_path / "huge.csv").touch()
    os.truncate(tmp_path / "huge.csv", MAX_TEXT_BYTES + 1)
    causes = {"no.dcm": "not exist", "": "folder", "pipe.csv": "device", "huge.csv": "128 MiB"}
    for name, cause in causes.items():
        with pytest.raises(RecordingError, match=cause) as refusal:
            read(tmp_path / name)
        assert tmp_path.name not in str(refusal.value)


def test_a_store_outage_is_not_blamed_on_the_recording():
    def fetch(name):
        if name == "r.hea":
            return FILES["wfdb"][1]
        raise UnavailableError("down")

    with pytest.raises(UnavailableError):
        read_files("r.hea", fetch)


def test_which_names_are_inputs():
    inputs = ["a.hea", "A.DCM", "x/a.Xml", "a.edf", "a.csv", "a.txt", "a.npy", "a.scp", "a.PDF"]
    others = ["a.dat", "a.mat", "a.atr", "._a.dcm", "x/.a.hea", "LICENSE.txt", "RECORDS", "a.png"]
    assert list(filter(is_recording_name, inputs + others)) == inputs


def test_reading_format_16_imports_no_format_library(tmp_path):
    (tmp_path / "r.hea").write_bytes(FILES["wfdb"][1])
    (tmp_path / "r.dat").write_bytes(FILES["wfdb"][2]["r.dat"])
    program = (
        "import sys; from ekgmorph.recordings.reading import read; read(sys.argv[1]); "
        "print({'wfdb', 'pydicom', 'edfio', 'sierraecg', 'defusedxml'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", program, tmp_path / "r"], text=True)
    assert output.strip() == "set()"


def test_a_stack_of_arrays_gives_numbered_recordings(tmp_path):
    path = tmp_path / "beats.npy"
    np.save(path, np.asfortranarray([COUNTS, -COUNTS]))
    first, second = read_all(path, **FACTS)
    assert (first.id, second.id) == (f"{path}#0", f"{path}#1")
    assert_microvolts(second, -COUNTS)
    with pytest.raises(RecordingError, match="read_all"):
        read(path, **FACTS)


@pytest.mark.parametrize(
    ("array", "facts", "cause"),
    [
        (COUNTS.T, FACTS, "transposed"),
        (COUNTS.T[None], FACTS, "transposed"),
        (COUNTS[None, None], FACTS, "shape"),
        (COUNTS.astype(object), FACTS, "pickles are never loaded"),
        (COUNTS, {}, r"--rate \(rate_hz=.*--unit \(unit=.*--leads \(leads="),
        (COUNTS, FACTS | {"unit": "mmHg"}, "'mmHg' is not a unit of voltage"),
        (COUNTS, FACTS | {"rate_hz": 0.002}, "limit of 4 hours"),
    ],
)
def test_bad_arrays(array, facts, cause):
    with pytest.raises(RecordingError, match=cause):
        read_bytes("a.npy", npy(array), **facts)


@pytest.mark.parametrize(
    ("unit", "microvolts"),
    [("uV", 1), ("\xb5V", 1), ("\u03bcv", 1), ("mv", 1e3), ("Volts", 1e6), ("4.88 uV", 4.88)],
)
def test_units(unit, microvolts):
    recording = read_bytes("a.npy", npy(COUNTS), **FACTS | {"unit": unit})
    assert_microvolts(recording, COUNTS * microvolts)
