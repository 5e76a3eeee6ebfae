"""The flags of `ekgmorph models import`."""

from pathlib import Path
from typing import Any

from ekgmorph.cli.flags import add_command

# Each is also a key of the TOML file.
DESCRIBING = {
    "input": ("beat|strip", "default: beat"),
    "output": ("KIND", "logit, probability, value, or class-logits before a softmax"),
    "rate": ("HZ", "for a beat, this and the next two default to the bundle's"),
    "leads": ("I,II,...", "in its order"),
    "unit": ("UNIT", "mV, uV, or a step such as 4.88uV"),
    "samples": ("N", "if it takes any length"),
    "anchor": ("N", "for a beat: the sample at the middle of the QRS"),
    "axes": ("ORDER", "leads,samples or samples,leads; default: as its shape shows"),
    "mean": ("X,...", "to subtract, in its unit: one value, or one for each lead"),
    "std": ("X,...", "to divide by next"),
    "zscore": (None, "it takes each lead standardised by its own mean and deviation"),
    "output_name": ("NAME", "if it has several outputs"),
    "index": ("N", "if its output has several values, from 0"),
    "output_unit": ("UNIT", "of a value, such as years"),
}


def add_import(actions: Any) -> None:
    parser = add_command(actions, "import", "training:import_model", "add your own predictor")
    parser.add_argument("predictor", type=Path, metavar="PREDICTOR", help="an .onnx or .pt2 file")
    parser.add_argument("--name", required=True, help="of the new outcome")
    parser.add_argument("--out", type=Path, required=True, metavar="BUNDLE")
    parser.add_argument("--model", metavar="PATH", help="to add it to; default: the shipped model")
    parser.add_argument(
        "--data",
        metavar="INPUT",
        help="recordings for reference scores: a folder, a quoted glob or a label table",
    )
    parser.add_argument("--trust", action="store_true", help="let a .pt2 file run code")
    group = parser.add_argument_group("describing the predictor")
    group.add_argument("--config", type=Path, metavar="FILE.toml", help="the same keys; flags win")
    for name, (metavar, about) in DESCRIBING.items():
        kind: Any = {"metavar": metavar} if metavar else {"action": "store_const", "const": True}
        group.add_argument(f"--{name.replace('_', '-')}", help=about, **kind)
