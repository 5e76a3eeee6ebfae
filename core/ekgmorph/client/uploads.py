"""Whatever a caller passes as beats, as `Inputs` messages of a size that the server takes."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ekgmorph.archives.access import is_under
from ekgmorph.archives.archive import Archive
from ekgmorph.arrays import Floats
from ekgmorph.beats.collection import Beats, BeatsLike, sort_input
from ekgmorph.beats.rows import check_values
from ekgmorph.beats.sources import RecordingFile, Source
from ekgmorph.v1 import data_pb2
from ekgmorph.wire.basics import MAX_CALL_INPUTS, USUAL_MESSAGE_BYTES
from ekgmorph.wire.inputs import pack_beats, pack_read_options, pack_source


class Upload:
    """Can be sent more than once, as a retry needs."""

    def __init__(self, beats: BeatsLike) -> None:
        given = beats if isinstance(beats, Archive) else sort_input(beats)
        self._given: Beats | Floats | Iterable[Source] = (
            list(given) if isinstance(given, Iterator) else given
        )

    @property
    def has_ids(self) -> bool:
        return not isinstance(self._given, np.ndarray)

    @property
    def has_files(self) -> bool:
        return not isinstance(self._given, Beats | np.ndarray)

    def messages(self, roots: Sequence[str] = ()) -> Iterator[tuple[int, data_pb2.Inputs]]:
        """Each with the position of its first input. Files under `roots` go by name alone."""
        if isinstance(self._given, Beats):
            return _beat_messages(self._given.signal, self._given)
        if isinstance(self._given, np.ndarray):
            return _beat_messages(self._given[None] if self._given.ndim < 3 else self._given, None)
        return _recording_messages(self._given, roots)


def _beat_messages(signal: Floats, beats: Beats | None) -> Iterator[tuple[int, data_pb2.Inputs]]:
    if signal.ndim != 3 or not signal.size:
        yield 0, pack_beats(signal[:MAX_CALL_INPUTS])  # the server knows the shape to ask for
        return
    check_values(signal, 0)  # here, so that the message gives the position in the whole array
    row_bytes = signal[0].nbytes + (0 if beats is None else beats.strips[0].nbytes)
    step = max(1, min(MAX_CALL_INPUTS, 2 * USUAL_MESSAGE_BYTES // row_bytes))
    for first in range(0, len(signal), step):
        here = slice(first, first + step)
        part = signal[here]
        if beats is not None:
            yield first, pack_beats(part, beats.rows[here], beats.spec, beats.strips[here])
        else:
            yield first, pack_beats(part)


def _recording_messages(
    sources: Iterable[Source], roots: Sequence[str]
) -> Iterator[tuple[int, data_pb2.Inputs]]:
    first, size, message = 0, 0, data_pb2.Inputs()
    for position, source in enumerate(sources):
        if isinstance(source, RecordingFile) and roots and is_under(roots, source.path):
            options = pack_read_options(source.options)
            packed = data_pb2.Recording(id=source.id, location=source.path, read_options=options)
        else:
            packed = pack_source(source)
        is_full = (
            size + packed.ByteSize() > USUAL_MESSAGE_BYTES or position - first == MAX_CALL_INPUTS
        )
        if is_full and message.recordings:
            yield first, message
            first, size, message = position, 0, data_pb2.Inputs()
        message.recordings.append(packed)
        size += packed.ByteSize()
    yield first, message
