"""A stand-in for a hospital's own model: a residual network for infarction, on 10 s strips.

    python strip_resnet.py PTBXL_FOLDER resnet.onnx

It uses nothing of ekgmorph's. Its input is [batch, 1000, 12]: 100 Hz, microvolts, the standard
lead order. Its output is a probability.
"""

import argparse
import ast
import csv
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn


class Block(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            nn.Conv1d(before, after, 5, stride=2, padding=2, bias=False),
            nn.BatchNorm1d(after),
            nn.ReLU(),
            nn.Conv1d(after, after, 5, padding=2, bias=False),
            nn.BatchNorm1d(after),
        )
        self.shortcut = nn.Sequential(nn.MaxPool1d(2, ceil_mode=True), nn.Conv1d(before, after, 1))

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.branch(x) + self.shortcut(x))


class ResNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv1d(12, 32, 7, 2, 3), nn.BatchNorm1d(32), nn.ReLU())
        self.blocks = nn.Sequential(Block(32, 32), Block(32, 48), Block(48, 64))
        self.head = nn.Linear(64, 1)

    def forward(self, microvolts: Tensor) -> Tensor:
        return self.head(self.blocks(self.stem(microvolts.transpose(1, 2) / 250)).mean(dim=2))


def load(root: Path, folds: range, most: int) -> tuple[Tensor, Tensor]:
    with (root / "scp_statements.csv").open(encoding="utf-8") as table:
        infarcts = {row[""] for row in csv.DictReader(table) if row["diagnostic_class"] == "MI"}
    with (root / "ptbxl_database.csv").open(encoding="utf-8") as table:
        rows = [row for row in csv.DictReader(table) if int(row["strat_fold"]) in folds][:most]
    # PTB-XL stores 16-bit microvolts, one frame of 12 leads after another.
    signals = [np.fromfile(root / f"{row['filename_lr']}.dat", "<i2") for row in rows]
    labels = [[not infarcts.isdisjoint(ast.literal_eval(row["scp_codes"]))] for row in rows]
    return torch.from_numpy(np.stack(signals)).view(-1, 1000, 12), torch.tensor(labels).float()


def train(signals: Tensor, labels: Tensor, epochs: int) -> ResNet:
    torch.manual_seed(0)
    network, batches = ResNet(), len(signals) // 64
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, epochs * batches)
    for _ in range(epochs):
        for batch in torch.randperm(len(signals))[: 64 * batches].view(-1, 64):
            start = int(torch.randint(700, ()))
            logits = network(signals[batch, start : start + 300].float())
            optimiser.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(logits, labels[batch]).backward()
            optimiser.step()
            schedule.step()
    return network.eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ptbxl", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--records", type=int, default=20_000, help="the most to train on")
    arguments = parser.parse_args()
    network = train(*load(arguments.ptbxl, range(1, 9), arguments.records), arguments.epochs)

    signals, labels = load(arguments.ptbxl, range(9, 10), arguments.records)
    with torch.no_grad():
        scores = torch.cat([network(batch.float()) for batch in signals.split(64)])
    auc = (scores[labels == 1, None] > scores[labels == 0]).float().mean()
    print(f"AUC on fold 9: {auc:.3f}")
    torch.onnx.export(
        nn.Sequential(network, nn.Sigmoid()).eval(),
        (signals[:2].float(),),
        arguments.out,
        input_names=["strip"],
        dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
        external_data=False,
        verbose=False,
    )


if __name__ == "__main__":
    main()
