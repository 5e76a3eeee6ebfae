"""File to median beat in each format and, for WFDB, beside `wfdb` with NeuroKit2.

Reads the public data sets in the folder that EKGMORPH_TEST_DATA names.
"""

import functools
import tempfile
import warnings
from itertools import islice
from pathlib import Path

import edfio
import neurokit2
import numpy as np
import wfdb
from timing import median_seconds, print_header, print_row, public_data

import ekgmorph
from ekgmorph.arrays import Floats
from ekgmorph.leads import canonical_lead

RECORDS = 20


def with_neurokit(header: Path, leads: tuple[str, ...]) -> Floats:
    """Clean each lead, find the R peaks once, in lead II, then segment each lead at them."""
    record = wfdb.read_record(header, layout="uniform")
    rate = record.metadata.fs
    names = [canonical_lead(signal.name) for signal in record.metadata.signals]
    clean = [neurokit2.ecg_clean(record.signals.values[:, names.index(x)], rate) for x in leads]
    peaks = neurokit2.ecg_peaks(clean[leads.index("II")], rate)[1]["ECG_R_Peaks"]
    segments = [neurokit2.ecg_segment(lead, peaks, rate).values() for lead in clean]
    return np.array([np.nanmedian([beat["Signal"] for beat in lead], axis=0) for lead in segments])


def peer_can_read(header: Path) -> bool:
    try:
        return bool(with_neurokit(header, ("II",)).size)
    except Exception:  # NeuroKit2 raises whatever its arithmetic does when it finds no beat
        return False


def against_peer(model: ekgmorph.Model, data: Path) -> None:
    print_header("10 s WFDB records", "ekgmorph, ms", "wfdb + NeuroKit2, ms", "Ratio")
    for name, folder in {
        "PTB-XL, 100 Hz": "ptbxl/records100/21000",
        "PTB-XL, 500 Hz": "ptbxl500",
        "Chapman, 500 Hz, .mat": "chapman",
    }.items():
        found = sorted((data / folder).rglob("*.hea"))
        headers = list(islice(filter(peer_can_read, found), RECORDS))
        rivals = {
            "ours": functools.partial(model.beats, headers),
            "peer": lambda files=headers: [with_neurokit(file, model.spec.leads) for file in files],
        }
        ours, peer = (1000 * spent / RECORDS for spent in median_seconds(rivals, 3)[0].values())
        print_row(name, f"{ours:.1f}", f"{peer:.0f}", f"{peer / ours:.1f}")


def each_format(model: ekgmorph.Model, data: Path, scratch: Path) -> None:
    formats = data / "formats"
    strip = ekgmorph.read(formats / "wfdb/E07500.hea")
    np.save(scratch / "a.npy", strip.signal)
    np.savetxt(scratch / "a.csv", strip.signal.T, "%.3f", ",")
    channels = zip(strip.leads, strip.signal.astype(float), strict=True)
    signals = [edfio.EdfSignal(x, 500, label=lead, physical_dimension="mV") for lead, x in channels]
    edfio.Edf(signals).write(scratch / "a.edf")
    files = {
        "WFDB": formats / "wfdb/E07500.hea",
        "DICOM": formats / "dicom/ecgtoolkit_Example.dcm",
        "HL7 aECG": formats / "aecg/hl7_example.xml",
        "GE MUSE": formats / "muse/braveheart_example4.xml",
        "Philips": formats / "philips/v104_demo.xml",
        "EDF": scratch / "a.edf",
        "CSV": scratch / "a.csv",
        "NumPy": scratch / "a.npy",
    }
    print_header("Format, 10 s at 500 Hz", "File to beat, ms")
    for name, path in files.items():
        archive = ekgmorph.Archive(path, rate_hz=500, unit="mV", leads=strip.leads)
        if errors := model.beats(archive).errors:
            raise SystemExit(f"{name} gave no beat: {errors}")
        spent = median_seconds({name: functools.partial(model.beats, archive)}, 15)[0][name]
        print_row(name, f"{1000 * spent:.1f}")


def main() -> None:
    data, model = public_data(), ekgmorph.load_model()
    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as scratch:
        against_peer(model, data)
        each_format(model, data, Path(scratch))


if __name__ == "__main__":
    main()
