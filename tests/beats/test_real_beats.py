import numpy as np
import pytest
import wfdb

import ekgmorph
from ekgmorph import BeatSpec
from ekgmorph.beats.cutting import cut_beats
from ekgmorph.beats.detection import ANALYSIS_HZ, find_complexes, qrs_band
from ekgmorph.beats.resampling import resample
from ekgmorph.errors import RecordingError
from ekgmorph.leads import INDEPENDENT_LEADS, STANDARD_LEADS, select_leads

TOLERANCE_S = 0.15


def test_detection_on_ludb(real_data):
    marked = found = matched = 0
    for number in range(1, 201):
        path = str(real_data / f"ludb/data/{number}")
        counts = wfdb.read_record(path, layout="uniform", kind="digital").signals.values.T
        signal = select_leads(counts.astype(np.float32) / 1000, STANDARD_LEADS, INDEPENDENT_LEADS)
        marks = wfdb.read_annotations(path, annotator="ii")
        truth = np.asarray(marks.sample)[np.asarray(marks.symbol) == "N"] / 500
        times = find_complexes(qrs_band(resample(signal, 500, ANALYSIS_HZ))) / ANALYSIS_HZ
        times = times[(times > truth[0] - TOLERANCE_S) & (times < truth[-1] + TOLERANCE_S)]
        marked, found = marked + len(truth), found + len(times)
        matched += (np.abs(times[:, None] - truth) < TOLERANCE_S).any(axis=0).sum()
    print(f"LUDB: {matched} matched of {marked} marked and {found} found")
    assert matched / marked >= 0.997
    assert matched / found >= 0.997


def test_ludb_as_its_headers_scale_it_is_refused(real_data, model):
    beats = model.beats(real_data / "ludb/data/*.hea")
    assert len(beats) == 0
    assert sum("normalised" in reason for reason in beats.errors.values()) == 200


def test_the_contec_file_is_refused_or_flagged(real_data):
    recording = ekgmorph.read(real_data / "formats/edf/contec_0000050.edf")
    with pytest.raises(RecordingError, match="V1, V2, V3, V4, V5, V6 is flat"):
        cut_beats(recording, BeatSpec())
    assert "unusual_amplitude" in cut_beats(recording, BeatSpec(leads=("I", "II"))).flags[0]


def test_the_hl7_example_gives_one_beat_from_aecg_and_dicom(real_data, model):
    files = ["aecg/hl7_example.xml", "dicom/ecgtoolkit_Example.dcm"]
    beats = model.beats([real_data / "formats" / name for name in files])
    np.testing.assert_allclose(beats.signal[0], beats.signal[1], atol=1e-5)


def test_500_hz_scores_as_100_hz_does(real_data, model):
    fast = sorted((real_data / "ptbxl500").glob("*.hea"))
    slow = [real_data / "ptbxl/records100/00000" / path.name.replace("hr", "lr") for path in fast]
    difference = np.abs(model.predict(fast)["age"] - model.predict(slow)["age"])
    print(f"age at 500 and 100 Hz differs by a median of {np.median(difference):.2f} years")
    assert len(fast) == 80
    assert np.median(difference) < 1


def test_nearly_every_real_recording_gives_a_beat(real_data, model, fold9):
    chapman = model.beats(real_data / "chapman/WFDBRecords")
    assert [id_.rpartition("/")[2] for id_ in chapman.errors] == ["JS01052.hea"]
    assert len(chapman) == 200
    beats, rows = fold9
    assert len(beats) / len(rows) >= 0.995


def test_low_voltage_and_hypertrophy_pass_unflagged(fold9):
    beats, rows = fold9
    extreme = {
        id_ for id_, row in rows.items() if any(c in row["scp_codes"] for c in ("LVOLT", "LVH"))
    }
    flagged = {
        id_ for id_, own in zip(beats.ids, beats.flags, strict=True) if "unusual_amplitude" in own
    }
    assert len(extreme) > 200
    assert not extreme & (flagged | set(beats.errors))
