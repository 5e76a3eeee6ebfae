"""Checking a job's inputs as they arrive, and cutting them into chunks."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ekgmorph.archives.access import is_under, require_under
from ekgmorph.archives.listing import check_pseudonym_key, fixed_part, list_entries, pseudonym
from ekgmorph.beats.rows import BeatRows, Cutting, Numbered
from ekgmorph.beats.sources import Source
from ekgmorph.errors import InputError, LimitError
from ekgmorph.model.networks import Networks
from ekgmorph.recordings.supplied import Supplied
from ekgmorph.results.plan import Plan
from ekgmorph.v1 import data_pb2
from ekgmorph.wire.basics import MAX_PATTERNS
from ekgmorph.wire.inputs import pack_beats, unpack_beats, unpack_read_options, unpack_source

_MAX_ID_CHARACTERS = 1024
_MAX_FLAG_CHARACTERS = 256
_CHUNK_BYTES = 8 * 2**20
# What an input costs, counted in morphs.
_CUTTING_COST = 2
_BEATS_PER_RECORDING = 10
_RIEMANNIAN_COST = 2
_FUSED_COST = 0.5  # it is less, but a chunk's results should fit one message


@dataclass(frozen=True)
class Blob:
    """One chunk's inputs, as a serialized `Inputs` message."""

    first: int
    count: int
    content: bytes


class Intake:
    """Chunks don't depend on how the caller divided the inputs among messages."""

    def __init__(
        self,
        plan: Plan,
        networks: Networks,
        roots: Sequence[str],
        chunk_morphs: int,
        call_limit: int | None,
        job_limit: int,
    ) -> None:
        self.count = 0
        self._cutting = plan.cutting(networks.bundle)
        self._beats = BeatRows.join([], self._cutting)
        self.weight = beat_cost(plan, networks)
        self.chunk_sizes: list[int] = []
        self.fingerprint = hashlib.sha256()
        self._plan, self._networks, self._roots = plan, networks, roots
        self._chunk_morphs, self._call_limit, self._job_limit = chunk_morphs, call_limit, job_limit
        self._kind = ""
        self._chunked = 0
        self._recordings = data_pb2.Inputs()
        self._recording_bytes = 0

    def add_inputs(self, inputs: data_pb2.Inputs) -> Iterator[Blob]:
        if inputs_kind(inputs) == "beats":
            yield from self._add_beats(checked_beats(inputs.beats, self._cutting, self.count))
            return
        for recording in inputs.recordings:
            checked_source(recording, self.count, self._roots)
            self.fingerprint.update(recording.SerializeToString(deterministic=True))
            yield from self._add_recording(recording)

    def add_archive(self, archive: data_pb2.Archive) -> Iterator[Blob]:
        if not 0 < len(archive.patterns) <= MAX_PATTERNS:
            raise InputError(
                f"an archive has {len(archive.patterns)} patterns; give 1 to {MAX_PATTERNS:,}"
            )
        if archive.pseudonym_key:
            check_pseudonym_key(archive.pseudonym_key)
        Supplied.parse(*unpack_read_options(archive.read_options))
        for pattern in archive.patterns:
            require_under(self._roots, pattern)
            require_under(self._roots, fixed_part(pattern))
        # The request, not the listing: a retry is the same request even if a file has come since.
        self.fingerprint.update(archive.SerializeToString(deterministic=True))
        for location, id_ in list_entries(archive.patterns, lambda x: is_under(self._roots, x)):
            id_ = pseudonym(archive.pseudonym_key, id_)
            # A name that isn't UTF-8 can't be stored, so its file will be reported as missing.
            location = location.encode(errors="replace").decode()
            yield from self._add_recording(
                data_pb2.Recording(id=id_, location=location, read_options=archive.read_options)
            )

    def finish(self) -> Iterator[Blob]:
        if not self.count:
            raise InputError("there are no inputs; send at least one beat or recording")
        if len(self._beats):
            yield self._beats_blob(self._beats)
        if self._recordings.recordings:
            yield self._blob(len(self._recordings.recordings), self._recordings)

    def _add_beats(self, beats: BeatRows) -> Iterator[Blob]:
        self._note("beats", len(beats))
        self._networks.strips_for(self._plan.scored, len(beats), beats.strips)
        held = BeatRows.join([self._beats, beats], self._cutting) if len(self._beats) else beats
        size = self._chunk_size
        whole = len(held) - len(held) % size
        for first in range(0, whole, size):
            yield self._beats_blob(held[first : first + size])
        self._beats = held[whole:]

    def _beats_blob(self, beats: BeatRows) -> Blob:
        rows = () if isinstance(beats.rows, Numbered) else beats.rows
        return self._blob(len(beats), pack_beats(beats.signal, rows, strips=beats.strips))

    def _add_recording(self, recording: data_pb2.Recording) -> Iterator[Blob]:
        self._note("recordings", 1)
        self._recordings.recordings.append(recording)
        self._recording_bytes += recording.ByteSize()
        held = len(self._recordings.recordings)
        if held >= self._chunk_size or self._recording_bytes >= _CHUNK_BYTES:
            yield self._blob(held, self._recordings)
            self._recordings, self._recording_bytes = data_pb2.Inputs(), 0

    def _note(self, kind: str, count: int) -> None:
        if not self._kind and kind == "recordings":
            self.weight *= _BEATS_PER_RECORDING if self._cutting.every_beat else 1
            self.weight += _CUTTING_COST
        if (self._kind or kind) != kind:
            raise InputError("the job mixes beats and recordings; submit them as two jobs")
        self._kind = kind
        self.count += count
        if self._call_limit:
            check_count(self.count, self._call_limit)
        if self.count > self._job_limit:
            raise LimitError(
                f"the job is over your limit of {self._job_limit:,} inputs; submit it in parts"
            )

    @property
    def _chunk_size(self) -> int:
        return max(1, int(self._chunk_morphs / self.weight))

    def _blob(self, count: int, inputs: data_pb2.Inputs) -> Blob:
        blob = Blob(self._chunked, count, inputs.SerializeToString())
        if self._kind == "beats":
            self.fingerprint.update(blob.content)
        self._chunked += count
        self.chunk_sizes.append(count)
        return blob


def beat_cost(plan: Plan, networks: Networks) -> float:
    """In plain morphs."""
    course = plan.options.course
    strip_cost = networks.cost(BeatRows.failed([], plan.cutting(networks.bundle)).strips)
    steering = _RIEMANNIAN_COST if course.direction == "riemannian" else 1
    heads = [networks.manifest.outcomes[name].predictor.head for name in plan.scored]
    is_fused = all(f"{head.network}_fused" in networks.graphs for head in heads)
    network_cost = _FUSED_COST if is_fused else strip_cost
    return len(plan.outcomes) * network_cost * steering * (1 + len(course.hold))


def inputs_kind(inputs: data_pb2.Inputs) -> str:
    if inputs.HasField("beats") == bool(inputs.recordings):
        raise InputError(
            "the inputs must hold either beats or at least one recording, and not both"
        )
    return "recordings" if inputs.recordings else "beats"


def check_count(count: int, most: int) -> None:
    if count > most:
        raise InputError(f"there are more than {most:,} inputs; submit them as a job")


def checked_beats(message: data_pb2.Beats, cutting: Cutting, first_input: int) -> BeatRows:
    for row in message.rows:
        _check_id(row.id)
        if sum(len(flag) + 1 for flag in row.flags) > _MAX_FLAG_CHARACTERS:
            raise InputError(
                f"a beat's flags take over {_MAX_FLAG_CHARACTERS} characters; shorten them"
            )
    return unpack_beats(message, cutting, first_input)


def checked_source(recording: data_pb2.Recording, position: int, roots: Sequence[str]) -> Source:
    """Refuse a malformed message now; whether its EKG is any good is found when it is cut."""
    _check_id(recording.id)
    recording.id = recording.id or str(position)
    if recording.HasField("unreadable"):
        recording.unreadable = recording.unreadable[:_MAX_ID_CHARACTERS]
    if recording.HasField("location"):
        require_under(roots, recording.location)
    try:
        Supplied.parse(*unpack_read_options(recording.read_options))
        return unpack_source(recording, roots)
    except InputError as error:
        raise InputError(f"input {position}: {error}") from None


def _check_id(id_: str) -> None:
    if len(id_) > _MAX_ID_CHARACTERS:
        raise InputError(f"an id has {len(id_):,} characters; keep ids to {_MAX_ID_CHARACTERS:,}")
