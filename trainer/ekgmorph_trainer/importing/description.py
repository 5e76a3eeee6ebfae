"""What a foreign predictor takes and gives."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta

from ekgmorph.errors import InputError
from ekgmorph.leads import canonical_lead
from ekgmorph.morph.request import listed_names
from ekgmorph.recordings.supplied import Supplied
from ekgmorph.spec import FASTEST_HZ, BeatSpec

_STATED_FOR_STRIPS = ("rate", "leads", "unit")


class Description(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """For a beat predictor, what is left out is as in the bundle's own spec."""

    output: Literal["logit", "probability", "value", "class-logits"]
    input: Literal["beat", "strip"] = "beat"
    rate: Annotated[float, Meta(ge=50, le=FASTEST_HZ)] | None = None
    leads: tuple[str, ...] | None = None
    unit: str | None = None
    samples: Annotated[int, Meta(ge=2, le=200_000)] | None = None
    anchor: Annotated[int, Meta(ge=0)] | None = None
    axes: Literal["leads,samples", "samples,leads"] | None = None
    mean: tuple[float, ...] = (0.0,)
    std: tuple[Annotated[float, Meta(gt=0)], ...] = (1.0,)
    zscore: bool = False
    output_name: str | None = None
    index: Annotated[int, Meta(ge=0)] | None = None
    output_unit: str = ""


class Layout(msgspec.Struct, frozen=True):
    """The predictor's input, with nothing left open. `shape` is as it declares it; 0 is free."""

    leads: tuple[str, ...]
    rate_hz: float
    samples: int
    anchor: int
    mv_per_unit: float
    samples_first: bool
    shape: tuple[int, ...]


def describe(given: Mapping[str, Any]) -> Description:
    """From keywords, flags or TOML. Lists may be written with commas."""
    values = {name.replace("-", "_"): x for name, x in given.items() if x is not None}
    if "output" not in values:
        raise InputError("say what the predictor gives: --output logit, probability or value")
    for name, value in values.items():
        if name in ("mean", "std"):
            values[name] = value.split(",") if isinstance(value, str) else np.ravel(value).tolist()
        elif name == "leads":
            values[name] = [canonical_lead(lead) for lead in listed_names(value)]
        elif name in ("input", "output", "axes"):
            values[name] = ",".join(listed_names(value)).lower()
    try:
        described = msgspec.convert(values, Description, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"the predictor's description is not valid: {error}") from None
    missing = [name for name in _STATED_FOR_STRIPS if getattr(described, name) is None]
    if described.input == "strip" and missing:
        raise InputError(f"a strip predictor needs --{', --'.join(missing)}; none is guessed")
    return described


def lay_out(described: Description, spec: BeatSpec, declared: list[int]) -> Layout:
    """`declared` is the predictor's input shape, batch first."""
    leads, rate_hz = described.leads or spec.leads, described.rate or spec.rate_hz
    if unknown := [
        lead for lead in leads if described.input == "beat" and lead not in spec.all_leads
    ]:
        raise InputError(
            f"the bundle's beats have no lead {', '.join(unknown)}; train one that has"
        )
    for name in ("mean", "std"):
        if len(getattr(described, name)) not in (1, len(leads)):
            raise InputError(f"--{name} needs one value, or one for each of the {len(leads)} leads")
    sizes = [size for size in declared[1:] if size != 1] or [1]
    samples_first = described.axes == "samples,leads" or (
        not described.axes and len(sizes) == 2 and sizes[1] == len(leads) != sizes[0]
    )
    is_flat = len(sizes) == 1
    stated = sizes[0] // len(leads) if is_flat else sizes[0 if samples_first else -1]
    usual = round(spec.samples * rate_hz / spec.rate_hz) if described.input == "beat" else 0
    if not (samples := described.samples or stated or usual):
        raise InputError("the predictor takes any length; say how long a strip is with --samples")

    wanted = [len(leads) * samples] if is_flat else [len(leads), samples][:: 1 - 2 * samples_first]
    fits = len(sizes) == len(wanted) and all(
        a in (0, b) for a, b in zip(sizes, wanted, strict=True)
    )
    if not fits or (described.input == "beat" and samples > usual):
        raise InputError(
            f"the predictor takes {[size or 'any' for size in declared]}, which doesn't fit a "
            f"{described.input} of {len(leads)} leads and {usual or samples} samples at "
            f"{rate_hz:g} Hz; check --input, --leads, --rate and --axes"
        )
    if described.input == "beat" and described.anchor is None and samples != usual:
        raise InputError("its beat is shorter than the bundle's; give the QRS's sample as --anchor")
    left = iter(wanted)
    return Layout(
        leads,
        rate_hz,
        samples,
        round(spec.anchor * rate_hz / spec.rate_hz)
        if described.anchor is None
        else described.anchor,
        Supplied.parse(None, described.unit or "mV", None).millivolts or 1.0,
        samples_first,
        (declared[0], *(1 if size == 1 else next(left) for size in declared[1:])),
    )
