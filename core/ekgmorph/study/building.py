"""Pairs of one real and one synthetic beat, as a page for readers and a key for the organiser."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ekgmorph.arrays import Floats, Ints
from ekgmorph.beats.rows import BeatRows
from ekgmorph.errors import InputError
from ekgmorph.files import encode_manifest, write_durably
from ekgmorph.model.bundle import sha256
from ekgmorph.model.networks import Networks
from ekgmorph.morph.request import MorphRequest, check_request
from ekgmorph.report.html import write_page
from ekgmorph.report.paper import smooth_leads
from ekgmorph.report.patients import microvolts, paper_data, sheet_data
from ekgmorph.results.morphs import morph_rows
from ekgmorph.study import records
from ekgmorph.study.records import KINDS, TASKS, Key, Trial

PAGE, KEY = "study.html", "key.json"

# For each kind, the level of the beat that it is made from, and its own.
_LEVELS = dict(
    zip(KINDS, (("low", "low"), ("high", "high"), ("low", "high"), ("high", "low")), strict=True)
)
# Each trial takes two recordings, half of all of them from each level.
_RECORDINGS_PER_LEVEL = len(TASKS) * len(KINDS)
_SPARE_SHARE = 0.15


class _Pair(NamedTuple):
    trial: Trial
    left_and_right: Floats


def build_study(
    networks: Networks,
    beats: BeatRows,
    outcome: str,
    out: Path,
    *,
    trials: int,
    seed: int,
    feature: str,
) -> Key:
    """`trials` is for each kind in each task. No recording is used twice."""
    check_request(networks.manifest, MorphRequest(outcome=outcome, to="high"))
    rng = np.random.default_rng(seed)
    examples = _Examples(networks, beats, outcome, trials, rng)
    pairs = [
        pair for case in product(TASKS, KINDS) for pair in _pairs(examples, *case, trials, rng)
    ]
    pairs = [pairs[index] for index in rng.permutation(len(pairs))]
    pairs.sort(key=lambda pair: TASKS.index(pair.trial.task))

    spec = networks.bundle.spec
    signals, times_s = smooth_leads(np.array([pair.left_and_right for pair in pairs]), spec)
    questions = ("Which beat is real?", f"Which beat shows more {feature}?")
    # One sheet for both beats, and nothing about either but its samples.
    shown: list[dict[str, Any]] = [
        {
            "question": questions[TASKS.index(pair.trial.task)],
            "sheet": sheet_data(both, spec),
            "beats": microvolts(both),
        }
        for pair, both in zip(pairs, signals, strict=True)
    ]
    study = sha256(msgspec.json.encode(shown))[:16]
    stamp = {
        "format": records.ANSWERS_FORMAT,
        "format_version": records.FORMAT_VERSION,
        "study": study,
    }
    write_page(out / PAGE, "study", {"stamp": stamp, "paper": paper_data(times_s), "trials": shown})
    about = (study, str(seed), networks.bundle.digest, outcome, [pair.trial for pair in pairs])
    write_durably(
        out / KEY, encode_manifest(key := Key(records.KEY_FORMAT, records.FORMAT_VERSION, *about))
    )
    return key


class _Examples:
    """Hands out the beats that score nearest to "low" and "high", in a random order."""

    def __init__(
        self,
        networks: Networks,
        beats: BeatRows,
        outcome: str,
        trials: int,
        rng: np.random.Generator,
    ) -> None:
        self._networks, self._outcome = networks, outcome
        # A quality flag could tell a reader which beat is real. So could a second copy of a beat.
        distinct = np.sort(np.unique(beats.signal, axis=0, return_index=True)[1])
        self._beats = beats[
            np.array(
                [i for i in distinct if not (beats.rows[i].reason or beats.rows[i].flags)], int
            )
        ]
        scorer = networks.manifest.outcome(outcome).predictor
        strips = networks.strips_for([outcome], len(self._beats), self._beats.strips)
        scores = networks.score(self._beats.signal, [scorer.head], strips)[:, 0]
        low, high = scorer.reference.low, scorer.reference.high
        self._left: dict[str, Ints] = {}
        wanted = _RECORDINGS_PER_LEVEL * trials
        for level, target in (("low", low), ("high", high)):
            own = np.flatnonzero((scores > (low + high) / 2) == (level == "high"))
            if len(own) < wanted:
                raise InputError(
                    f"{trials} trials of each kind need {wanted} unflagged recordings with {level} "
                    f"{outcome}, and there are {len(own)}; add recordings, or lower --trials"
                )
            nearest = own[np.argsort(np.abs(scores[own] - target))]
            spare = nearest[wanted : wanted + max(4, round(_SPARE_SHARE * wanted))]
            self._left[level] = np.concatenate([rng.permutation(nearest[:wanted]), spare])

    def real(self, level: str, count: int) -> BeatRows:
        taken, self._left[level] = np.split(self._left[level], [count])
        if len(taken) < count:
            raise InputError("too many morphs fell short of their target; add recordings")
        return self._beats[taken]

    def synthetic(self, kind: str, count: int) -> list[tuple[str, Floats]]:
        """Each with the id of the recording that it was made from."""
        source, level = _LEVELS[kind]
        made: list[tuple[str, Floats]] = []
        while len(made) < count:
            beats = self.real(source, count - len(made))
            if source == level:
                rebuilt = self._networks.decode(self._networks.encode(beats.signal))
                return list(zip((row.id for row in beats.rows), rebuilt, strict=True))
            morphs = morph_rows(
                self._networks, beats, MorphRequest(outcome=self._outcome, to=level)
            )
            morphs = morphs[morphs.status == "reached"]
            made += zip(morphs.ids, morphs.frames[:, -1], strict=True)
        return made


def _pairs(
    examples: _Examples, task: str, kind: str, count: int, rng: np.random.Generator
) -> Iterator[_Pair]:
    """The real beat has the synthetic one's level, unless the levels are what is asked about."""
    level, by_level = _LEVELS[kind][1], task == TASKS[1]
    reals = examples.real({"low": "high", "high": "low"}[level] if by_level else level, count)
    # As many on the left as on the right, so that favouring a side scores one half.
    correct_is_left = rng.permutation(count + count % 2)[:count] % 2 == 0
    synthetic = examples.synthetic(kind, count)
    for row, real, (id_, made), is_left in zip(
        reals.rows, reals.signal, synthetic, correct_is_left, strict=True
    ):
        correct_first = np.array([made, real] if by_level and level == "high" else [real, made])
        trial = Trial(task, kind, "left" if is_left else "right", row.id, id_)
        yield _Pair(trial, correct_first if is_left else correct_first[::-1])
