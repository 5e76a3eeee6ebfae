"""Writers of small EKG files from known counts, `[leads, samples]`."""

import base64
import io
import struct
import zlib

import edfio
import numpy as np
from hypothesis import settings
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRBigEndian, ExplicitVRLittleEndian, TwelveLeadECGWaveformStorage

from ekgmorph.recordings.reading import read_files

# Every writer plants this where its format keeps the patient's name.
PATIENT = "Quillfeather"
LEADS = ("I", "II", "V1")
seeded = settings(derandomize=True, deadline=None, max_examples=40)


def some_counts(leads=3, samples=40, seed=0):
    return np.random.default_rng(seed).integers(-2000, 2000, (leads, samples))


def read_bytes(name, data, siblings=None, **facts):
    files = {name: data.encode() if isinstance(data, str) else data, **(siblings or {})}

    def fetch(wanted):
        if wanted not in files:
            raise FileNotFoundError(wanted)
        return files[wanted]

    (recording,) = read_files(name, fetch, **facts)
    return recording


def wfdb_header(counts, leads=LEADS, *, file="r.dat", format="16", gain="1000/mV", rate=500):
    lines = [f"r {len(leads)} {rate} {counts.shape[1]}", f"# {PATIENT}"]
    return "\n".join(lines + [f"{file} {format} {gain} 16 0 0 0 0 {lead}" for lead in leads])


def wfdb_samples(counts):
    return counts.T.astype("<i2").tobytes()


def dataset(**elements):
    item = Dataset()
    item.update(elements)
    return item


def dicom_group(counts, leads=LEADS, *, dtype="<i2", unit="uV", channel=None, **elements):
    def definition(lead):
        code, meaning = (lead, "lead") if lead[0].isdigit() else ("0", lead)
        return dataset(
            ChannelSourceSequence=[dataset(CodeValue=code, CodeMeaning=meaning)],
            ChannelSensitivityUnitsSequence=[dataset(CodeValue=unit)],
            **{"ChannelSensitivity": 1, "WaveformBitsStored": 16, **(channel or {})},
        )

    defaults = {"WaveformOriginality": "ORIGINAL", "SamplingFrequency": 500}
    return dataset(
        NumberOfWaveformChannels=len(leads),
        NumberOfWaveformSamples=counts.shape[1],
        WaveformBitsAllocated=16,
        WaveformSampleInterpretation="US" if "u" in dtype else "SS",
        ChannelDefinitionSequence=[definition(lead) for lead in leads],
        WaveformData=counts.T.astype(dtype).tobytes(),
        **defaults | elements,
    )


def dicom(*groups, big_endian=False):
    file = dataset(
        SOPClassUID=TwelveLeadECGWaveformStorage,
        SOPInstanceUID="1.2.3",
        PatientName=PATIENT,
        WaveformSequence=list(groups),
    )
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = ExplicitVRBigEndian if big_endian else ExplicitVRLittleEndian
    stream = io.BytesIO()
    file.save_as(stream, enforce_file_format=True)
    return stream.getvalue()


def aecg_set(
    counts, leads=LEADS, *, start="20200101120000", step="0.002 s", scale="1 uV", origin="0 uV"
):
    def quantity(tag, text):
        value, unit = text.split()
        return f'<{tag} value="{value}" unit="{unit}"/>'

    sequences = [("TIME_ABSOLUTE", f'<head value="{start}"/>{quantity("increment", step)}')]
    for lead, row in zip(leads, counts, strict=True):
        digits = f"<digits>{' '.join(map(str, row))}</digits>"
        value = quantity("origin", origin) + quantity("scale", scale) + digits
        sequences.append((f"MDC_ECG_LEAD_{lead.upper()}", value))
    components = "\n".join(
        f'<component><sequence><code code="{code}"/><value>{value}</value></sequence></component>'
        for code, value in sequences
    )
    return f"<component><sequenceSet>{components}</sequenceSet></component>"


def aecg(*sets, code="RHYTHM", median=""):
    return (
        f'<AnnotatedECG xmlns="urn:hl7-org:v3"><name>{PATIENT}</name><component><series>'
        f'<code code="{code}"/><derivation><derivedSeries>{median}</derivedSeries></derivation>'
        f"{''.join(sets)}</series></component></AnnotatedECG>"
    )


def tags(**fields):
    return "".join(f"<{tag}>{text}</{tag}>\n" for tag, text in fields.items())


def muse_waveform(counts, leads=LEADS, *, kind="Rhythm", step="1", base=500, exponent=0):
    def lead_data(lead, row):
        data = row.astype("<i2").tobytes()
        fields = tags(
            LeadTimeOffset=0,
            LeadSampleCountTotal=len(row),
            LeadAmplitudeUnitsPerBit=step,
            LeadAmplitudeUnits="MICROVOLTS",
            LeadID=lead,
            LeadDataCRC32=zlib.crc32(data),
            WaveFormData=base64.encodebytes(data).decode(),
        )
        return tags(LeadData=fields)

    facts = tags(WaveformType=kind, SampleBase=base, SampleExponent=exponent)
    return tags(Waveform=facts + "".join(map(lead_data, leads, counts)))


def muse(*waveforms):
    body = tags(PatientLastName=PATIENT) + "".join(waveforms)
    return '<!DOCTYPE RestingECG SYSTEM "restecg.dtd">\n' + tags(RestingECG=body)


def _xli(row):
    """LZW that uses only its 256 literal codes is still LZW."""
    errors = -np.diff(row, 2)
    words = np.concatenate([row[:2], errors[1:] + 64, [0]]).astype(">i2")
    planes = words.view(np.uint8).reshape(-1, 2).T.ravel()
    bits = "".join(f"{code:010b}" for code in [*planes, 1023])
    packed = np.packbits([int(bit) for bit in bits]).tobytes()
    return struct.pack("<Ihh", len(packed), 1, errors[0]) + packed


def philips(counts, leads=LEADS, *, rate=500, resolution=1, compression="XLI"):
    """With XLI, the caller passes residuals for III, aVR, aVL and aVF."""
    data = b"".join(map(_xli, counts)) if compression == "XLI" else counts.astype("<i2").tobytes()
    return (
        '<restingecgdata xmlns="http://www3.medical.philips.com">'
        + tags(documentinfo=tags(documentversion="1.04"), lastname=PATIENT)
        + f'<waveforms><parsedwaveforms dataencoding="Base64" compression="{compression}" '
        f'numberofleads="{len(leads)}" leadlabels="{" ".join(leads)}" resolution="{resolution}" '
        f'durationperchannel="{1000 * counts.shape[1] / rate:g}" samplespersecond="{rate}">'
        f"{base64.b64encode(data).decode()}</parsedwaveforms></waveforms></restingecgdata>"
    )


def edf_signal(row, label, *, rate=500, unit="uV"):
    return edfio.EdfSignal(
        row.astype(float),
        rate,
        label=label,
        physical_dimension=unit,
        physical_range=(-32768, 32767),
    )


def edf(*signals, **options):
    patient = edfio.Patient(name=PATIENT)
    return edfio.Edf(signals, patient=patient, data_record_duration=0.02, **options).to_bytes()


def table(counts, header=LEADS, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in [header, *counts.T])


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def every_format(counts):
    """`{format: (name, data, siblings)}` for counts in microvolts at 500 Hz."""
    files = {
        "wfdb": ("r.hea", wfdb_header(counts)),
        "dicom": ("r.dcm", dicom(dicom_group(counts))),
        "aecg": ("r.xml", aecg(aecg_set(counts))),
        "muse": ("r.xml", muse(muse_waveform(counts))),
        "philips": ("r.xml", philips(counts)),
        "edf": ("r.edf", edf(*map(edf_signal, counts, LEADS))),
        "csv": ("r.csv", f"{PATIENT}\n{table(counts)}"),
        "npy": ("r.npy", npy(counts)),
    }
    return {
        format: (
            name,
            data.encode() if isinstance(data, str) else data,
            {"r.dat": wfdb_samples(counts)},
        )
        for format, (name, data) in files.items()
    }


def assert_microvolts(recording, counts, leads=LEADS, rate_hz=500):
    assert (recording.leads, recording.rate_hz) == (tuple(leads), rate_hz)
    assert recording.signal.dtype == np.float32
    np.testing.assert_allclose(recording.signal, np.asarray(counts) / 1000, rtol=1e-6, atol=1e-7)
