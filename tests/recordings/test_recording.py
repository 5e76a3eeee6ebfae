import numpy as np
import pytest
from recordings.builders import LEADS, some_counts

from ekgmorph.errors import RecordingError
from ekgmorph.leads import canonical_lead
from ekgmorph.recordings.recording import Recording


@pytest.mark.parametrize(
    ("lead", "spellings"),
    [
        ("I", ["i", "Lead I (Einthoven)", "MDC_ECG_LEAD_I", "DI", "D1", "2:1", "ECG Lead I"]),
        ("II", ["D2", "leadII", "ECG-II", "5.6.3-9-2"]),
        ("aVR", ["AVR", "ECG-aVR", "aVR, augmented voltage, right", "2:62"]),
        ("-aVR", ["-AVR", "Lead -aVR", "\N{MINUS SIGN}aVR", "MDC_ECG_LEAD_AVRneg", "2:65"]),
        ("V6", ["C6", " v6 ", "5.6.3-9-8"]),
        ("V4R", ["Lead v4r"]),
    ],
)
def test_vendor_names(lead, spellings):
    assert set(map(canonical_lead, spellings)) == {lead}


@pytest.mark.parametrize("name", ["MLII", "ECG", "ECG 1", "V", "Frank Lead I", "EEG C3", "V1-V2"])
def test_look_alikes_keep_their_names(name):
    assert canonical_lead(name) == name


def test_inverted_avr_and_infinities_are_fixed_on_a_copy():
    signal = np.array([[1, np.inf], [3, 4]], np.float32)
    recording = Recording(signal, ("I", "-aVR"), 500)
    assert recording.leads == ("I", "aVR")
    np.testing.assert_array_equal(recording.signal, [[1, np.nan], [-3, -4]])
    np.testing.assert_array_equal(signal, [[1, np.inf], [3, 4]])


@pytest.mark.parametrize("padding", [0.0, 0.25])
def test_padding_around_leads_recorded_in_turn_becomes_nan(padding):
    signal = np.random.default_rng(0).normal(size=(3, 750)).astype(np.float32)
    recorded = np.arange(750) // 250 == np.arange(3)[:, None]
    recording = Recording(np.where(recorded, signal, padding), LEADS, 100)
    np.testing.assert_array_equal(recording.signal, np.where(recorded, signal, np.nan))


def test_a_flat_lead_and_a_pause_in_every_lead_are_not_padding():
    signal = some_counts(3, 1000).astype(np.float32)
    signal[2] = signal[:, :300] = 0
    np.testing.assert_array_equal(Recording(signal, LEADS, 100).signal, signal)


@pytest.mark.parametrize(
    ("signal", "leads", "rate_hz", "cause"),
    [
        (np.ones((9, 3)), LEADS, 500, "transposed"),
        (np.ones((3, 0)), LEADS, 500, "no samples"),
        (np.ones((2, 9)), ("v1", "C1"), 500, "V1 appears twice"),
        (np.ones((3, 9)), LEADS, np.nan, "rate is nan"),
        (np.ones((3, 9)), LEADS, 1e308, "up to 1,000,000"),
        (np.ones((3, 15_000)), LEADS, 1, "limit of 4 hours"),
        ([["a"]], ("I",), 500, "real numbers"),
        ([[1, 2], [1]], ("I", "II"), 500, "differ in length"),
    ],
)
def test_refusals(signal, leads, rate_hz, cause):
    with pytest.raises(RecordingError, match=cause):
        Recording(signal, leads, rate_hz)
