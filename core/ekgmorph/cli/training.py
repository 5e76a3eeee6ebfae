"""`ekgmorph train`."""

import importlib
import importlib.util
from argparse import Namespace

import msgspec

from ekgmorph.errors import Error
from ekgmorph.evaluation.figures import figures_table


def train(arguments: Namespace) -> None:
    config = importlib.import_module("ekgmorph_trainer.config").read_config(arguments.config)
    if missing := [name for name in ("torch", "onnxscript") if not importlib.util.find_spec(name)]:
        raise Error(
            f"training needs {' and '.join(missing)}; install ekgmorph with its `train` extra"
        )
    chosen = {name: str(value) for name in ("out", "device") if (value := getattr(arguments, name))}
    config = msgspec.structs.replace(config, **chosen)
    trained = importlib.import_module("ekgmorph_trainer.training").train(config)
    print(f"On the {trained.measured_on} patients:\n\n{figures_table(trained.figures)}\n")
    print(f"wrote {config.out}, with digest {trained.bundle.digest}")
