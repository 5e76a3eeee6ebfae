import json

import numpy as np
import pytest
import sierraecg
import wfdb

from ekgmorph.errors import RecordingError
from ekgmorph.leads import STANDARD_LEADS, select_leads
from ekgmorph.recordings.reading import read

REFUSALS = {
    ".scp": "SCP-ECG",
    "wfdb_test_edfann.edf": "annotations and no signal",
    "contec_0000050.csv": "does not state its rate or voltage unit or leads",
    (".dat", ".xyz", ".atr", ".mat"): r"\.hea file",
}


def test_every_sample_file_gives_its_values_or_a_true_cause(real_data):
    expectations = json.loads((real_data / "formats/expected.json").read_text())
    assert expectations
    for name, expected in expectations.items():
        path = real_data / "formats" / name
        if causes := [cause for ending, cause in REFUSALS.items() if name.endswith(ending)]:
            with pytest.raises(RecordingError, match=causes[0]):
                read(path)
            continue
        facts = (
            {"rate_hz": 500, "unit": "uV", "leads": STANDARD_LEADS} if path.suffix == ".txt" else {}
        )
        recording = read(path, **facts)
        names = [lead for lead in expected["lead_names"] if lead not in ("PLETH", "RESP")]
        leads = tuple(lead or STANDARD_LEADS[n] for n, lead in enumerate(names))
        samples = expected.get("ptp_window_samples", [0, expected["n_samples"]])[1]
        assert (recording.leads, recording.rate_hz) == (leads, expected["sampling_rate_hz"]), name
        assert recording.signal.shape == (len(leads), samples), name
        for lead, millivolts in expected.get("ptp_mv", {}).items():
            values = recording.signal[leads.index(lead)]
            assert np.nanmax(values) - np.nanmin(values) == pytest.approx(millivolts, abs=1e-4), (
                name
            )


def test_the_hl7_example_is_the_same_in_aecg_and_dicom(real_data):
    aecg = read(real_data / "formats/aecg/hl7_example.xml")
    dicom = read(real_data / "formats/dicom/ecgtoolkit_Example.dcm")
    np.testing.assert_array_equal(select_leads(aecg.signal, aecg.leads, dicom.leads), dicom.signal)


def test_wfdb_records_match_the_wfdb_package(real_data):
    for path in [*real_data.glob("formats/wfdb/*.hea"), real_data / "ludb/data/1.hea"]:
        ours = read(path).signal
        theirs = wfdb.read_record(path, layout="uniform").signals.values.T
        np.testing.assert_allclose(ours, theirs[: len(ours)], atol=1e-6)


@pytest.mark.parametrize("name", ["v103_129DYPRG.xml", "v104_demo.xml"])
def test_philips_files_match_sierraecg(real_data, name):
    path = real_data / "formats/philips" / name
    counts = np.array([lead.samples[:5000] for lead in sierraecg.read_file(str(path)).leads])
    np.testing.assert_allclose(read(path).signal, counts * 0.005, atol=1e-6)


def test_a_header_published_malformed_is_refused(real_data):
    with pytest.raises(RecordingError, match="malformed: line 1"):
        read(next(real_data.glob("chapman/**/JS01052.hea")))
