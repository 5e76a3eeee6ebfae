"""Telling a file's format from its first bytes and its name."""

from enum import Enum, auto
from pathlib import PurePath

from ekgmorph.errors import RecordingError


class Format(Enum):
    WFDB = auto()
    DICOM = auto()
    XML = auto()
    EDF = auto()
    TABLE = auto()
    NUMPY = auto()


SUPPORTED = "WFDB, DICOM, HL7 aECG, GE MUSE XML, Philips XML, EDF, CSV or NumPy .npy"

_PICTURE = f"a picture of an EKG, not its samples; export the waveform as {SUPPORTED}"
_EXPORT = f"which is not supported; export it as {SUPPORTED}"
# A string says what a refused file is, and what to do.
_SCP = f"SCP-ECG, {_EXPORT}"
_ISHNE = f"ISHNE Holter data, {_EXPORT}"
_BDF = f"BioSemi BDF, {_EXPORT}"
_HDF5 = "HDF5, which is not supported; save its signals as a NumPy .npy array"
_PDF = f"a PDF printout: {_PICTURE}"
_IMAGE = f"an image: {_PICTURE}"
_ARCHIVE = "a compressed archive; unpack it first"
_WORKBOOK = "an Excel workbook; save the sheet as CSV UTF-8"
_WFDB_PART = "a signal or annotation file with no header; give its WFDB record's .hea file"

_BY_SUFFIX: dict[str, Format | str] = {
    ".hea": Format.WFDB,
    **dict.fromkeys((".dcm", ".dicom", ".ima"), Format.DICOM),
    **dict.fromkeys((".xml", ".aecg"), Format.XML),
    ".edf": Format.EDF,
    **dict.fromkeys((".csv", ".tsv", ".txt"), Format.TABLE),
    ".npy": Format.NUMPY,
    ".scp": _SCP,
    ".pdf": _PDF,
    ".bdf": _BDF,
    ".ecg": f"a vendor's own .ecg format, {_EXPORT}",
    **dict.fromkeys((".mwf", ".mfer"), f"MFER, {_EXPORT}"),
    **dict.fromkeys((".h5", ".hdf5"), _HDF5),
    ".npz": "a NumPy .npz archive; save the signals alone, with numpy.save",
}
# These lie beside recordings, so they are refused only when asked for by name.
_BYSTANDERS = {
    **dict.fromkeys((".dat", ".atr", ".xyz"), _WFDB_PART),
    ".mat": "a MATLAB file; give its WFDB record's .hea file, or save it as NumPy .npy",
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".svg"), _IMAGE),
    **dict.fromkeys((".xlsx", ".xls"), _WORKBOOK),
    **dict.fromkeys((".zip", ".gz", ".tar"), _ARCHIVE),
}
_BY_SIGNATURE: tuple[tuple[int, bytes, Format | str], ...] = (
    (128, b"DICM", Format.DICOM),
    (0, b"\x93NUMPY", Format.NUMPY),
    (16, b"SCPECG", _SCP),
    (0, b"ISHNE1.0", _ISHNE),
    (0, b"\xffBIOSEMI", _BDF),
    (0, b"\x89HDF", _HDF5),
    (0, b"%PDF", _PDF),
    (0, b"\x89PNG", _IMAGE),
    (0, b"\xff\xd8\xff", _IMAGE),
    (0, b"<?xml", Format.XML),
)
_PAPERWORK = ("license", "licence", "readme", "sha256sums", "md5sums", "records", "changelog")


def is_recording_name(name: str) -> bool:
    """Whether a file met in a folder is an input, if only so that it can be refused by name."""
    path = PurePath(name.lower())
    paperwork = path.suffix == ".txt" and path.stem in _PAPERWORK
    return path.suffix in _BY_SUFFIX and not path.name.startswith(".") and not paperwork


def identify(name: str, data: bytes) -> Format:
    """A signature outranks the suffix, since archives name DICOM files anything at all."""
    if not data:
        raise RecordingError("the file is empty; copy or export it again")
    suffix = PurePath(name).suffix.lower()
    signed = (kind for at, signature, kind in _BY_SIGNATURE if data.startswith(signature, at))
    kind = next(signed, None) or _BY_SUFFIX.get(suffix) or _BYSTANDERS.get(suffix)
    if kind is None:
        raise RecordingError(f"the file's format is not recognised; give {SUPPORTED}")
    if isinstance(kind, str):
        raise RecordingError(f"the file is {kind}")
    return kind
