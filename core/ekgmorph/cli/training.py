"""The commands that the trainer carries out. It is loaded by name, and only if it can run."""

import importlib
import importlib.util
from argparse import Namespace
from pathlib import Path
from types import ModuleType

import msgspec

from ekgmorph.cli.import_parser import DESCRIBING
from ekgmorph.errors import ConflictError, Error
from ekgmorph.evaluation.figures import figures_table

_WITH_TORCH = ("torch", "onnxscript")


def train(arguments: Namespace) -> None:
    config = _trainer("config").read_config(arguments.config)
    chosen = {name: str(value) for name in ("out", "device") if (value := getattr(arguments, name))}
    config = msgspec.structs.replace(config, **chosen)
    trained = _trainer("training", *_WITH_TORCH).train(config)
    print(f"On the {trained.measured_on} patients:\n\n{figures_table(trained.figures)}\n")
    print(f"wrote {config.out}, with digest {trained.bundle.digest}")


def reproduce(arguments: Namespace) -> None:
    out = arguments.out or Path(f"reproduce-{arguments.name}")
    if (out / "results.json").exists():
        raise ConflictError(f"{out} already holds results; choose another folder")
    experiment = _trainer(f"experiments.{arguments.name}", *_WITH_TORCH)
    options = {x: getattr(arguments, x) for x in ("data", "seed", "seeds", "epochs", "device")}
    print(experiment.reproduce(_trainer("experiments.setting").Run(out, **options)))
    print(f"\nwrote the figures and results.json to {out}")


def import_model(arguments: Namespace) -> None:
    path = arguments.config
    description = _trainer("config").read_toml(path, dict, "description") if path else {}
    description |= {x: value for x in DESCRIBING if (value := getattr(arguments, x)) is not None}
    needs = ("onnx",) if arguments.predictor.suffix.lower() == ".onnx" else _WITH_TORCH
    where = {name: getattr(arguments, name) for name in ("model", "data", "trust")}
    _trainer("importing.description", *needs).describe(description)  # before any key can clash
    imported = _trainer("importing").import_predictor(
        arguments.predictor, arguments.name, arguments.out, **where, **description
    )
    print(f"its gradient is within {imported.gradient_error:.2%} of finite differences")
    if imported.score_kept is None:
        print("with no --data, it takes numeric targets and changes, but not high, low or p85,")
        print("and how much of its score survives reconstruction is unmeasured")
    else:
        print(f"reference scores are from {imported.recordings:,} recordings", end="")
        print(f"; {imported.skipped:,} more gave no beat" if imported.skipped else "")
        print(f"the R2 of its score after reconstruction is {imported.score_kept:.3f}")
    print(f"wrote {arguments.out}, with digest {imported.bundle.digest}")


def _trainer(module: str, *needs: str) -> ModuleType:
    if missing := [name for name in needs if not importlib.util.find_spec(name)]:
        raise Error(f"this needs {' and '.join(missing)}; install ekgmorph with its `train` extra")
    return importlib.import_module(f"ekgmorph_trainer.{module}")
