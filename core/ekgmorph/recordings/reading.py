"""The one way in for EKG files, whether on disk or in memory."""

import contextlib
import os
import stat
from collections.abc import Callable, Sequence
from pathlib import Path

from ekgmorph.errors import InputError, RecordingError
from ekgmorph.recordings import npy, signal_table, wfdb_signals
from ekgmorph.recordings.channels import Channel, assemble
from ekgmorph.recordings.formats import SUPPORTED, Format, identify, is_recording_name
from ekgmorph.recordings.limits import MAX_FILE_BYTES, MAX_TEXT_BYTES, check_size
from ekgmorph.recordings.recording import Recording
from ekgmorph.recordings.supplied import Supplied
from ekgmorph.recordings.wfdb_header import MAX_HEADER_BYTES, parse_header

__all__ = [
    "companion_files",
    "gather_files",
    "is_recording_name",
    "local_bytes",
    "read",
    "read_all",
    "read_files",
]

_SIZE_LIMITS = {
    ".hea": MAX_HEADER_BYTES,
    **dict.fromkeys((".csv", ".tsv", ".txt", ".xml"), MAX_TEXT_BYTES),
}
_UNSUPPORTED_XML = {
    "CardiologyXML": "GE CardioSoft XML",
    "sapphire": "GE Sapphire XML",
    "ECG": "Mortara or another vendor's XML",
}


def read(
    path: str | os.PathLike[str],
    *,
    rate_hz: float | None = None,
    unit: str | None = None,
    leads: Sequence[str] | None = None,
) -> Recording:
    """Read one EKG file. A WFDB record goes by its `.hea` path, or by that path without `.hea`.

    `rate_hz`, `unit` and `leads` supply what the file doesn't state, and override nothing.
    """
    recordings = read_all(path, rate_hz=rate_hz, unit=unit, leads=leads)
    if recordings[0].id != os.fspath(path):
        raise RecordingError(
            f"the array is a stack of {len(recordings):,} recordings, [n, leads, samples]; "
            "read it with read_all"
        )
    return recordings[0]


def read_all(
    path: str | os.PathLike[str],
    *,
    rate_hz: float | None = None,
    unit: str | None = None,
    leads: Sequence[str] | None = None,
) -> list[Recording]:
    """Like `read`, but an array of `[n, leads, samples]` gives n recordings, with ids `path#i`."""
    return read_files(os.fspath(path), local_bytes, rate_hz=rate_hz, unit=unit, leads=leads)


def read_files(
    name: str,
    fetch: Callable[[str], bytes],
    *,
    rate_hz: float | None = None,
    unit: str | None = None,
    leads: Sequence[str] | None = None,
) -> list[Recording]:
    """Like `read_all`, for a file that `fetch(name)` gives, or raises FileNotFoundError for.

    A WFDB header's signal files are fetched from the same folder as `name`: for "a/1.hea" that is
    "a/1.dat", and for "1.hea" it is "1.dat". Any other exception of `fetch` passes through.
    """
    try:
        return _read(name, fetch, Supplied.parse(rate_hz, unit, leads))
    except InputError as error:
        message = str(error)
    # Raised out here so that it has no context, where a parser's exception might quote the file.
    raise RecordingError(message)


def companion_files(path: str | os.PathLike[str]) -> list[Path]:
    """The signal files that a WFDB header names; none for any other file, or for a bad header."""
    name = os.fspath(path)
    try:
        if not name.lower().endswith(".hea"):
            if Path(name).is_file():
                return []
            name += ".hea"
        signals = parse_header(local_bytes(name)).signals
    except (OSError, RecordingError):
        return []
    return [Path(name).parent / file for file in dict.fromkeys(signal.file for signal in signals)]


def gather_files(
    name: str, fetch: Callable[[str], bytes] | None = None
) -> tuple[str, dict[str, bytes]]:
    """The main file's own name, and the bytes of it and its signal files, to be read elsewhere."""
    fetch = fetch or local_bytes
    found, data = _main_file(name, fetch)
    main = os.path.basename(found)  # noqa: PTH119 (Path would mangle s3://)
    files = {main: data}
    if main.lower().endswith(".hea"):
        for file in {signal.file for signal in parse_header(data).signals}:
            with contextlib.suppress(FileNotFoundError):  # the reader says so, in its own words
                files[file] = fetch(found.removesuffix(main) + file)
    return main, files


def _read(name: str, fetch: Callable[[str], bytes], supplied: Supplied) -> list[Recording]:
    found, data = _main_file(name, fetch)
    format_ = identify(found, data)
    check_size(
        len(data), MAX_TEXT_BYTES if format_ in (Format.XML, Format.TABLE) else MAX_FILE_BYTES
    )
    match format_:
        case Format.NUMPY:
            return npy.read_recordings(data, supplied, name)
        case Format.WFDB:
            folder = name.removesuffix(os.path.basename(name))  # noqa: PTH119 (Path would mangle s3://)
            channels = wfdb_signals.read_channels(data, lambda file: fetch(folder + file))
        case Format.TABLE:
            channels = signal_table.read_channels(data, supplied)
        case Format.XML:
            channels = _xml_channels(data)
        case Format.DICOM:
            from ekgmorph.recordings import dicom

            channels = dicom.read_channels(data)
        case Format.EDF:
            from ekgmorph.recordings import edf

            channels = edf.read_channels(data)
    return [assemble(channels, supplied, name)]


def _main_file(name: str, fetch: Callable[[str], bytes]) -> tuple[str, bytes]:
    for candidate in (name,) if is_recording_name(name) else (name, name + ".hea"):
        try:
            return candidate, fetch(candidate)
        except FileNotFoundError:
            continue
    raise RecordingError("the file does not exist; check its path")


def _xml_channels(data: bytes) -> list[Channel]:
    from ekgmorph.recordings import aecg, muse, safe_xml

    root = safe_xml.parse_xml(data)
    if root.tag == "AnnotatedECG":
        return aecg.read_channels(root)
    if root.tag == "RestingECG":
        return muse.read_channels(root)
    if root.tag == "restingecgdata":
        from ekgmorph.recordings import philips

        return philips.read_channels(root)
    kind = _UNSUPPORTED_XML.get(root.tag, "XML of an unknown kind")
    raise RecordingError(f"the file is {kind}, which is not supported; export it as {SUPPORTED}")


def local_bytes(name: str) -> bytes:
    """The `fetch` for this machine's own files."""
    path = Path(name)
    try:
        status = path.stat()
        # Opening a pipe would wait for ever.
        if not stat.S_ISREG(status.st_mode):
            raise RecordingError("the path is a folder or a device; give an EKG file")
        check_size(status.st_size, _SIZE_LIMITS.get(path.suffix.lower(), MAX_FILE_BYTES))
        return path.read_bytes()
    except FileNotFoundError:
        raise
    except OSError as error:
        raise RecordingError(
            f"the file cannot be opened ({error.strerror}); check its path and permissions"
        ) from None
    except ValueError:
        raise RecordingError("the path holds a character that no file name can; check it") from None
