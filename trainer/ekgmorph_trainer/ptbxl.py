"""Rebuild the shipped model: `python -m ekgmorph_trainer.ptbxl PTBXL_FOLDER --out BUNDLE`.

It trains on folds 1-8, and prints the model card's figures for fold 9. Fold 10 is never read.
"""

import argparse
import csv
import sys
from pathlib import Path

import msgspec
import numpy as np

from ekgmorph.errors import Error
from ekgmorph.evaluation.figures import Figure, accuracy, figures_table, take_readings
from ekgmorph.files import make_private_folder
from ekgmorph.logs import start_logging
from ekgmorph.model.networks import load_networks
from ekgmorph_trainer.config import (
    DataConfig,
    OutcomeConfig,
    PredictorConfig,
    TrainConfig,
    VaeConfig,
)
from ekgmorph_trainer.ptbxl_labels import label_rows
from ekgmorph_trainer.training import Trained, beat_batches, train

_OUTCOMES = {
    "age": OutcomeConfig("numeric", unit="years", weight=4),
    "bbb": OutcomeConfig("binary"),
    "st_elevation": OutcomeConfig("binary", weight=1.5, trees_share=0.55),
    "mi": OutcomeConfig("binary"),
}
_AUXILIARY = OutcomeConfig("binary", weight=0.3, auxiliary=True)


def make_config(root: Path, out: Path, work: Path, rows: list[dict[str, object]]) -> TrainConfig:
    make_private_folder(work)
    with (work / "labels.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows(rows)
    auxiliary = {
        "".join(c if c.isalnum() else "_" for c in column): msgspec.structs.replace(
            _AUXILIARY, column=column
        )
        for column in rows[0]
        if column.startswith("aux_")
    }
    return TrainConfig(
        name="ptbxl",
        out=str(out),
        work=str(work),
        data=DataConfig(
            str(work / "labels.csv"), str(root), split_column="split", validation_share=0.03
        ),
        outcomes=_OUTCOMES | auxiliary,
        predictor=PredictorConfig(teachers=("conv", "conv", "conv", "mlp")),
        vae=VaeConfig(latents=112, noise_sd=0.012, beta=5000, epochs=90),
    )


def subgroup_figures(trained: Trained, rows: list[dict[str, object]]) -> list[Figure]:
    """Left and right block apart, and ST elevation within each device and by device alone."""
    test = trained.parts["test"]
    scores = take_readings(load_networks(trained.bundle, "cpu"), beat_batches(test.examples)).scores
    patients = trained.cohort.patients[test.records]

    def column(name: str, part: str = "test") -> np.ndarray:
        return np.array([rows[record][name] for record in trained.parts[part].records])

    figures = []
    for side, code in (("left", "aux_CLBBB"), ("right", "aux_CRBBB")):
        labels = np.where(column(code) == column("bbb"), column("bbb"), np.nan)
        figures.append(
            accuracy(f"bbb, {side} against no block", "binary", scores["bbb"], labels, patients)
        )

    elevated, devices = column("st_elevation").astype(float), column("device")
    for device in np.unique(devices):
        labels = np.where(devices == device, elevated, np.nan)
        figures.append(
            accuracy(f"st_elevation, {device}", "binary", scores["st_elevation"], labels, patients)
        )
    seen, seen_devices = column("st_elevation", "train"), column("device", "train")
    rates = {device: seen[seen_devices == device].mean() for device in np.unique(seen_devices)}
    by_device = np.array([rates.get(device, 0) for device in devices])
    return [
        *figures,
        accuracy("st_elevation, from the device alone", "binary", by_device, elevated, patients),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ptbxl", type=Path, help="the folder that holds ptbxl_database.csv")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument(
        "--work", type=Path, default=Path("build/ptbxl"), help="for the cache and checkpoints"
    )
    arguments = parser.parse_args()
    start_logging()
    try:
        rows = label_rows(arguments.ptbxl)
        trained = train(make_config(arguments.ptbxl.resolve(), arguments.out, arguments.work, rows))
    except Error as error:
        sys.exit(str(error))
    print(figures_table([*trained.figures, *subgroup_figures(trained, rows)]))


if __name__ == "__main__":
    main()
