"""`ekgmorph models import`: a bundle, plus an outcome that someone else's predictor scores."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ekgmorph.arrays import Floats
from ekgmorph.beats.rows import BeatRows
from ekgmorph.errors import ConflictError, InputError
from ekgmorph.evaluation.metrics import r_squared
from ekgmorph.model.bundle import Bundle, make_bundle, read_bundle, sha256, write_bundle
from ekgmorph.model.manifest import NAME_PATTERN, Head, Kind, Outcome, Reference, Scorer
from ekgmorph.model.networks import Networks, fused_files, load_networks
from ekgmorph.model.strips import StripSpec, unpack_strips
from ekgmorph.model.trend import trend_file
from ekgmorph.morph.probes import scores_after
from ekgmorph_trainer.calibration import describe_scores
from ekgmorph_trainer.gradients.building import declared_shape
from ekgmorph_trainer.gradients.reverse import in_plain_operators, with_gradient
from ekgmorph_trainer.importing.adapting import adapt, only_input
from ekgmorph_trainer.importing.description import Description, describe, lay_out
from ekgmorph_trainer.importing.gradient_check import check_gradient
from ekgmorph_trainer.importing.loading import load_predictor
from ekgmorph_trainer.importing.planar import with_planar_convolutions
from ekgmorph_trainer.importing.subjects import real_subjects, synthetic_subjects
from ekgmorph_trainer.population import fit_trend

_UNSCORED = Reference(0, 1.0, 0.0, 0.0, ())


@dataclass(frozen=True)
class Imported:
    """`score_kept` is the R2 of its score after reconstruction, on `recordings` real ones.

    With none, that cannot be measured, since synthetic beats reconstruct almost exactly.
    """

    bundle: Bundle
    gradient_error: float
    score_kept: float | None
    recordings: int
    skipped: int


def import_predictor(
    predictor: object,
    name: str,
    out: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] | None = None,
    data: Any = None,
    trust: bool = False,
    **description: Any,
) -> Imported:
    """Write to `out` the bundle `model`, by default the shipped one, plus the outcome `name`.

    `predictor` is an ONNX or `.pt2` file, a `torch.export` program or a `torch.nn.Module`.
    `data` gives reference scores: recordings in any form, or a label table. `description` has
    the keys of `Description`. With `trust`, a `.pt2` file may run code.
    """
    described, base, out = describe(description), read_bundle(model), Path(out)
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(f"the name {name!r} must be up to 64 letters, digits, . - and _")
    if name.lower() in map(str.lower, base.manifest.outcomes):
        raise InputError(f"the bundle already has the outcome {name!r}; choose another name")
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise ConflictError(f"{out} already exists; choose another folder or remove it")

    head = Head(f"imported_{name}", 0)
    kind: Kind = "numeric" if described.output == "value" else "binary"
    unit = described.output_unit if kind == "numeric" else "probability"
    outcome = Outcome(kind, unit, Scorer(head, _UNSCORED))
    networks = load_networks(_with_graphs(base, predictor, name, outcome, described, trust), "cpu")
    if data is None:
        beats, labels, skipped = synthetic_subjects(networks), None, 0
    else:
        beats, labels, skipped = real_subjects(networks.bundle, name, data)
    gradient_error = check_gradient(networks, head, _inputs(networks, head, beats))

    scores, latents = (
        networks.score(beats.signal, [head], beats.strips)[:, 0],
        networks.encode(beats.signal),
    )
    if not np.isfinite(scores).all() or not scores.std() > 0:
        raise InputError(
            "the predictor's scores are constant or not finite; check --unit and --std"
        )
    reference, files, kept = describe_scores(kind, scores, labels), {}, None
    knots: tuple[float, ...] = ()
    if data is None:
        reference = msgspec.structs.replace(reference, count=0, percentiles=())
    else:
        knots, files[trend_file(name)] = fit_trend(latents, scores)
        kept = _score_kept(networks, head, beats, latents, scores)

    manifest = networks.manifest
    outcome = msgspec.structs.replace(outcome, predictor=Scorer(head, reference), trend_knots=knots)
    measured = {"gradient_error": gradient_error, "score_kept": kept}
    manifest = msgspec.structs.replace(
        manifest,
        outcomes=manifest.outcomes | {name: outcome},
        metrics=manifest.metrics | {name: measured},
    )
    write_bundle(bundle := make_bundle(manifest, networks.bundle.graphs | files), out)
    return Imported(bundle, gradient_error, kept, reference.count, skipped)


def _with_graphs(
    base: Bundle,
    predictor: object,
    name: str,
    outcome: Outcome,
    described: Description,
    trust: bool,
) -> Bundle:
    def example_shape() -> tuple[int, ...]:
        return 2, *lay_out(described, base.spec, [0, 0, 0]).shape[1:]

    theirs = in_plain_operators(load_predictor(predictor, example_shape, trust=trust))
    layout = lay_out(described, base.spec, declared_shape(only_input(theirs)) or [0, 0, 0])
    scoring, network = adapt(theirs, described, layout, base.spec), outcome.predictor.head.network
    models = {network: scoring, f"{network}_gradient": with_gradient(scoring, "beat", "weights")}
    graphs = {
        f"{file}.onnx": with_planar_convolutions(own).SerializeToString()
        for file, own in models.items()
    }
    others = fused_files(own.predictor.head.network for own in base.manifest.outcomes.values())
    ours, taken = {*graphs, *fused_files([network])}, {*base.files, *others}
    if clashes := {file.lower() for file in ours} & {file.lower() for file in taken}:
        raise InputError(f"the bundle has a use for the file {min(clashes)}; choose another name")
    strip = {network: StripSpec(layout.leads, layout.rate_hz, layout.samples)}
    manifest = base.manifest
    origin = {"base": base.digest, "graph": sha256(theirs.SerializeToString()), "as": described}
    manifest = msgspec.structs.replace(
        manifest,
        name=f"{manifest.name}-{name}"[:64],
        outcomes=manifest.outcomes | {name: outcome},
        strips=manifest.strips | (strip if described.input == "strip" else {}),
        provenance=manifest.provenance | {network: msgspec.to_builtins(origin)},
    )
    return make_bundle(manifest, base.graphs | graphs)


def _inputs(networks: Networks, head: Head, beats: BeatRows) -> Floats:
    specs = networks.manifest.strips
    is_strip = head.network in specs
    return unpack_strips(beats.strips, specs, head.network).signal if is_strip else beats.signal


def _score_kept(
    networks: Networks, head: Head, beats: BeatRows, latents: Floats, scores: Floats
) -> float:
    missed = networks.decode(latents) - beats.signal
    after = scores_after(networks, [head], beats.signal, beats.strips, missed)[:, 0]
    return r_squared(scores, after)(np.ones(len(scores)))
