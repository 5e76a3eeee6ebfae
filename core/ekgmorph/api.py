"""A loaded model: cutting, scoring, reconstructing and morphing beats in this process."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from ekgmorph.arrays import Floats
from ekgmorph.beats.collection import Beats, BeatsLike, as_rows, collect_beats, require_beats
from ekgmorph.beats.rows import BeatRows, Cutting
from ekgmorph.beats.sources import SourceLike, as_sources
from ekgmorph.evidence.evidence import Evidence, explain
from ekgmorph.model.bundle import read_bundle
from ekgmorph.model.manifest import Outcome
from ekgmorph.model.networks import Networks, load_networks
from ekgmorph.morph.request import DEFAULT_DIRECTION, DEFAULT_FRAMES, normal_course
from ekgmorph.recordings.recording import Recording
from ekgmorph.results.morphs import Morphs, morph_rows
from ekgmorph.results.plan import Options, make_plan
from ekgmorph.spec import BeatSpec

if TYPE_CHECKING:
    from ekgmorph.results.synthetic import SyntheticRecording


@dataclass(frozen=True, eq=False)
class Model:
    """Wherever it takes `beats`, it takes `Beats`, an array in its spec, recordings or paths."""

    name: str
    digest: str
    spec: BeatSpec
    device: str
    outcomes: Mapping[str, Outcome] = field(repr=False)
    networks: Networks = field(repr=False)

    def beats(
        self, recordings: SourceLike | Iterable[SourceLike], *, every_beat: bool = False
    ) -> Beats:
        """One median beat per recording, or each of its whole beats."""
        cutting = Cutting(self.spec, every_beat, self.networks.manifest.strips)
        return collect_beats(as_sources(recordings), cutting)

    def predict(self, beats: BeatsLike) -> dict[str, Floats]:
        """`[n]` per outcome, in the outcome's unit. A recording that gives no beat is an error."""
        given = self._whole_rows(beats)
        return self.networks.predict(given.signal, given.strips)

    def reconstruct(self, beats: BeatsLike) -> Floats:
        """`[n, leads, samples]`: the beats after encoding and decoding."""
        return self.networks.decode(self.networks.encode(self._whole_rows(beats).signal))

    def sample(self, count: int, *, seed: int = 0) -> Floats:
        """`[count, leads, samples]` of synthetic beats, which are no patient's."""
        return self.networks.decode(self.networks.sample_latents(count, seed))

    def morph(
        self,
        beats: BeatsLike,
        outcome: str,
        to: float | str | None = None,
        *,
        by: float | None = None,
        frames: int = DEFAULT_FRAMES,
        direction: str = DEFAULT_DIRECTION,
        hold: str | Sequence[str] = (),
        keep_leads: str | Sequence[str] = (),
        keep_ms: tuple[float, float] | None = None,
    ) -> Morphs:
        """Move each beat until its score for `outcome` reaches `to`, or has changed `by` so much.

        `to` is a number in the outcome's unit, a percentile such as "p85", "high" or "low".
        The outcomes in `hold` keep their scores. The leads in `keep_leads`, and the times within
        `keep_ms` of the QRS, stay as they are. A recording that gives no beat is a `failed` row.
        """
        course = normal_course(to, by, frames, direction, hold, keep_leads, keep_ms)
        plan = make_plan(self.networks.manifest, self.digest, Options((outcome,), course))
        given = as_rows(beats, plan.cutting(self.networks.bundle))
        # Frames are decoded later, when the caller may have reused the array.
        return morph_rows(
            self.networks, replace(given, signal=given.signal.copy()), plan.requests[0]
        )

    def explain(self, morphs: Morphs) -> Evidence:
        """What moved each score, what the judge thinks, and how the other outcomes moved."""
        return explain(self.networks, morphs)

    def overlay(
        self, morphs: Morphs, index: int, recording: Recording, *, frame: int = -1
    ) -> "SyntheticRecording":
        """Morph `index` laid onto the recording that it came from, in its own leads and rate."""
        from ekgmorph.results.synthetic import overlay_morph

        return overlay_morph(morphs, index, recording, frame, self.predict)

    def _whole_rows(self, beats: BeatsLike) -> BeatRows:
        given = as_rows(beats, Cutting(self.spec, strips=self.networks.manifest.strips))
        require_beats(given.rows)
        return given


def load_model(
    path: str | os.PathLike[str] | None = None, device: str = "auto", *, threads: int | None = None
) -> Model:
    """The bundle at `path`, or the shipped one, on `auto`, `cpu`, `cuda` or `cuda:N`.

    `threads` defaults to every core.
    """
    return model_of(load_networks(read_bundle(path), device, threads))


def model_of(networks: Networks) -> Model:
    bundle = networks.bundle
    manifest = bundle.manifest
    return Model(
        manifest.name, bundle.digest, bundle.spec, networks.device, manifest.outcomes, networks
    )
