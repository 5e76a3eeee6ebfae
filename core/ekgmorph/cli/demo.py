"""`ekgmorph demo`: the whole product on a real EKG, with nothing to configure."""

import contextlib
import itertools
import tempfile
import uuid
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom.examples

from ekgmorph.api import Model, load_model
from ekgmorph.beats.collection import Beats, require_beats
from ekgmorph.beats.rows import Row
from ekgmorph.cli.morphing import describe_results
from ekgmorph.client.client import Client, connect
from ekgmorph.jobs.local_stack import find_redis, local_stack
from ekgmorph.jobs.settings import Settings, variable
from ekgmorph.recordings.reading import read
from ekgmorph.report.page import write_report
from ekgmorph.report.plots import plot_morph
from ekgmorph.results.plan import Options
from ekgmorph.results.writing import check_free, writing

_REAL_ID = "pydicom-example"
_SYNTHETIC_BEATS = 200


def demo(arguments: Namespace) -> None:
    names = (Path(f"ekgmorph-demo{f'-{n}' if n > 1 else ''}") for n in itertools.count(1))
    out = arguments.out or next(name for name in names if not name.exists())
    check_free(out)
    model = load_model(arguments.model, "cpu")
    outcome = "bbb" if "bbb" in model.outcomes else next(iter(model.networks.scorable(None)))
    beats = _real_and_synthetic(model)

    with _somewhere_to_morph(model, arguments.model) as morpher:
        print(
            f"morphing a real EKG and {_SYNTHETIC_BEATS} synthetic beats to high {outcome}",
            flush=True,
        )
        morphs = morpher.morph(beats, outcome, to="high")

    with writing(out, uuid.uuid4().hex, [outcome]) as writer:
        writer.append([morphs], "")
        writer.finish(
            [morphs.origin],
            morphs.decoder,
            len(beats),
            Options((outcome,), morphs.origin.request),
            lambda id_: "real" if id_ == _REAL_ID else "synthetic",
        )
    plot_morph(morphs).savefig(out / "morph.png", dpi=110)
    first, last = morphs.scores[0, [0, -1]]
    print(f"the real EKG's {outcome} went from {first:.3g} to {last:.3g} ({morphs.origin.unit})")
    describe_results(out)
    print(f"open {write_report(out, model=model)} in a browser")


def _real_and_synthetic(model: Model) -> Beats:
    real = model.beats(replace(read(pydicom.examples.get_path("waveform")), id=_REAL_ID))
    require_beats([Row(id_, 0, reason=reason) for id_, reason in real.errors.items()])
    rows = [
        Row(f"synthetic-{n:03}", n, flags=("synthetic",)) for n in range(1, _SYNTHETIC_BEATS + 1)
    ]
    signal = np.concatenate([real.signal, model.sample(_SYNTHETIC_BEATS)])
    return replace(real, signal=signal, rows=[*real.rows, *rows], strips=signal[:, 0, :0])


@contextlib.contextmanager
def _somewhere_to_morph(model: Model, bundle: str | None) -> Iterator[Model | Client]:
    if not find_redis():
        print("redis-server is not on PATH, so the demo morphs in-process, with no service")
        yield model
        return
    print("starting a private Redis, the gRPC service and a Celery worker", flush=True)
    # The demo is the same whatever a real deployment has put in the environment.
    tunable = set(Settings.__struct_fields__) - {"redis_url", "store"}
    variables = dict.fromkeys(map(variable, tunable), "")
    variables |= {"EKGMORPH_LISTEN": "127.0.0.1:0", "EKGMORPH_MODELS": bundle or ""}
    with (
        tempfile.TemporaryDirectory() as folder,
        local_stack(Path(folder), [[]], variables, log_to_files=True) as stack,
        connect(stack.address, token="", ca="", cert="", key="") as client,
    ):
        yield client
    print("stopped them again")
