import edfio
import numpy as np
import pytest
from recordings.builders import (
    LEADS,
    assert_microvolts,
    dicom,
    dicom_group,
    edf,
    edf_signal,
    read_bytes,
    some_counts,
)

from ekgmorph.errors import RecordingError

COUNTS = some_counts()
MEDIAN = dicom_group(COUNTS // 2, WaveformOriginality="DERIVED")


def read_groups(*groups, **facts):
    return read_bytes("r.dcm", dicom(*groups), **facts)


@pytest.mark.parametrize(("unit", "microvolts"), [("uV", 1), ("mV", 1000)])
def test_sensitivity_correction_and_baseline(unit, microvolts):
    channel = {
        "ChannelSensitivity": 2.5,
        "ChannelSensitivityCorrectionFactor": 0.5,
        "ChannelBaseline": -100,
    }
    recording = read_groups(dicom_group(COUNTS, unit=unit, channel=channel))
    assert_microvolts(recording, (COUNTS * 1.25 - 100) * microvolts)


def test_twelve_bits_in_sixteen():
    twelve = {"WaveformBitsStored": 12}
    for stored in (COUNTS, COUNTS & 0xFFF):
        assert_microvolts(read_groups(dicom_group(stored, channel=twelve)), COUNTS)
    unsigned = dicom_group(COUNTS + 2048, dtype="<u2", channel=twelve | {"ChannelBaseline": -2048})
    assert_microvolts(read_groups(unsigned), COUNTS)
    with pytest.raises(RecordingError, match="12 bits"):
        read_groups(dicom_group(COUNTS * 4, channel=twelve))


def test_big_endian():
    data = dicom(dicom_group(COUNTS, dtype=">i2"), big_endian=True)
    assert_microvolts(read_bytes("r.dcm", data), COUNTS)


@pytest.mark.parametrize(("padding", "expected"), [(-32768, np.nan), (0, 0)])
def test_padding_is_invalid_unless_it_is_zero(padding, expected):
    gap = np.arange(40) == 5
    group = dicom_group(
        np.where(gap, padding, COUNTS), WaveformPaddingValue=np.int16(padding).tobytes()
    )
    assert_microvolts(read_groups(group), np.where(gap, expected, COUNTS))


def test_leads_go_by_code():
    recording = read_groups(dicom_group(COUNTS, ("2:8", "5.6.3-9-61", "2:65")))
    assert_microvolts(recording, COUNTS * [[1], [1], [-1]], ["V6", "III", "aVR"])


def test_the_median_beat_is_never_the_strip():
    assert_microvolts(read_groups(MEDIAN, dicom_group(COUNTS)), COUNTS)
    long = some_counts(samples=1500)
    assert_microvolts(read_groups(MEDIAN, dicom_group(long, WaveformOriginality="DERIVED")), long)
    with pytest.raises(RecordingError, match="only the vendor's median beat"):
        read_groups(MEDIAN)


def test_groups_recorded_in_turn():
    def columns(offsets):
        return [
            dicom_group(COUNTS[[n]], [LEADS[n]], MultiplexGroupTimeOffset=offset)
            for n, offset in enumerate(offsets)
        ]

    expected = np.where(np.arange(120) // 40 == np.arange(3)[:, None], np.tile(COUNTS, 3), np.nan)
    assert_microvolts(read_groups(*columns([0, 80, 160])), expected)
    for offsets in ([None] * 3, [0] * 3):
        with pytest.raises(RecordingError, match="one after another"):
            read_groups(*columns(offsets))


def test_uncalibrated_channels_need_a_unit():
    group = dicom_group(COUNTS, channel={"ChannelSensitivity": None})
    with pytest.raises(RecordingError, match="--unit"):
        read_groups(group)
    assert_microvolts(read_groups(group, unit="2uV"), COUNTS * 2)


def test_dicom_without_a_waveform():
    with pytest.raises(RecordingError, match="no DICOM waveform"):
        read_groups()


@pytest.mark.parametrize("micro", [b"uV ", b"\xb5V ", b"\xc2\xb5V"])
def test_edf_keeps_the_ekg_of_a_sleep_study(micro):
    data = edf(
        *(edf_signal(COUNTS[0, :8], name, rate=100) for name in ("C3", "Cz", "Resp")),
        *map(edf_signal, COUNTS, ("ECG I", "ECG II", "ECG V1")),
        annotations=[edfio.EdfAnnotation(0, None, "start")],
    )
    assert_microvolts(read_bytes("r.edf", data.replace(b"uV ", micro)), COUNTS)


def test_edf_refusals():
    annotated = edf(edf_signal(COUNTS[0], "I"), annotations=[])
    files = {
        "different rates": edf(
            edf_signal(COUNTS[0], "I"), edf_signal(COUNTS[1, :20], "II", rate=250)
        ),
        "--unit": edf(edf_signal(COUNTS[0], "I", unit="")),
        "discontinuous": annotated.replace(b"EDF+C", b"EDF+D").replace(b"+0.06", b"+9.06"),
        "no signal": edfio.Edf([], annotations=[edfio.EdfAnnotation(0, None, "x")]).to_bytes(),
    }
    for cause, data in files.items():
        with pytest.raises(RecordingError, match=cause):
            read_bytes("r.edf", data)
