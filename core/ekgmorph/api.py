"""A loaded model: cutting, scoring, reconstructing and morphing beats in this process."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ekgmorph.arrays import Floats
from ekgmorph.beats.collection import Beats, BeatsLike, as_rows, collect_beats, require_beats
from ekgmorph.beats.rows import BeatRows
from ekgmorph.beats.sources import SourceLike, as_sources
from ekgmorph.model.bundle import read_bundle
from ekgmorph.model.manifest import Outcome
from ekgmorph.model.networks import Networks, load_networks
from ekgmorph.morph.directions import DEFAULT_DIRECTION
from ekgmorph.morph.request import DEFAULT_FRAMES, make_request
from ekgmorph.results.morphs import Morphs, morph_rows
from ekgmorph.spec import BeatSpec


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
        return collect_beats(as_sources(recordings), self.spec, every_beat)

    def predict(self, beats: BeatsLike) -> dict[str, Floats]:
        """`[n]` per outcome, in the outcome's unit. A recording that gives no beat is an error."""
        return self.networks.predict(self._signal(beats))

    def reconstruct(self, beats: BeatsLike) -> Floats:
        """`[n, leads, samples]`: the beats after encoding and decoding."""
        return self.networks.decode(self.networks.encode(self._signal(beats)))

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
    ) -> Morphs:
        """Move each beat until its score for `outcome` reaches `to`, or has changed `by` so much.

        `to` is a number in the outcome's unit, a percentile such as "p85", "high" or "low".
        A recording that gives no beat becomes a `failed` row.
        """
        request = make_request(self.networks.manifest, outcome, to, by, frames, direction)
        given = as_rows(beats, self.spec)
        # Frames are decoded later, when the caller may have reused the array.
        return morph_rows(self.networks, BeatRows(given.rows, given.signal.copy()), request)

    def _signal(self, beats: BeatsLike) -> Floats:
        given = as_rows(beats, self.spec)
        require_beats(given.rows)
        return given.signal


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
