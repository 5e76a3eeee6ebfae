"""Other people's predictors, with random weights."""

import warnings

import torch
from torch import nn
from torch.nn import functional


class Inception(nn.Module):
    """`[n, leads, samples]` to three class probabilities."""

    def __init__(self, leads):
        super().__init__()
        self.branches = nn.ModuleList(
            [
                nn.Conv1d(leads, 4, 10, padding="same"),
                nn.Conv1d(leads, 4, 5, padding=4, dilation=2, groups=2, padding_mode="reflect"),
                nn.Sequential(nn.MaxPool1d(3, 1, 1), nn.Conv1d(leads, 4, 1), nn.PReLU()),
            ]
        )
        self.trunk = nn.Sequential(
            nn.BatchNorm1d(12), nn.ELU(), nn.AvgPool1d(3, 2, 1), nn.GroupNorm(3, 12), nn.Hardswish()
        )
        self.excite = nn.Sequential(nn.Linear(12, 4), nn.Mish(), nn.Linear(4, 12), nn.Sigmoid())
        self.plane = nn.Sequential(nn.Conv2d(1, 2, (3, 5), (2, 3), (1, 2)), nn.LeakyReLU())
        self.head = nn.Linear(14, 3)

    def forward(self, x):
        x = self.trunk(torch.cat([branch(x) for branch in self.branches], dim=1))
        x = x + x * self.excite(x.mean(dim=2))[..., None]
        pooled = [
            x.amax(dim=2),
            functional.adaptive_avg_pool2d(self.plane(x[:, None]), 1).flatten(1),
        ]
        return self.head(torch.cat(pooled, dim=1)).softmax(dim=1)


class Transformer(nn.Module):
    """`[n, leads, samples]` to one probability, through a class token."""

    def __init__(self, leads):
        super().__init__()
        self.patches = nn.Conv1d(leads, 16, 10, stride=10)
        self.token = nn.Parameter(torch.randn(1, 1, 16))
        self.encoder = nn.TransformerEncoderLayer(16, 2, 24, activation="gelu", batch_first=True)
        self.head = nn.Linear(16, 1)

    def forward(self, x):
        tokens = torch.cat(
            [self.token.expand(x.shape[0], -1, -1), self.patches(x).transpose(1, 2)], dim=1
        )
        return self.head(self.encoder(tokens)[:, 0]).sigmoid().squeeze(1)


class Weighted(nn.Module):
    """A weighted sum of the samples, then any function of it."""

    def __init__(self, weights, then=None):
        super().__init__()
        self.register_buffer("weights", torch.as_tensor(weights, dtype=torch.float32))
        self.then = then or nn.Identity()

    def forward(self, x):
        return self.then((x * self.weights).flatten(1).sum(dim=1, keepdim=True))


def save(network, path, shape, *, batch=None, **options):
    """As ONNX or a torch.export program, by `path`'s ending. With no `batch`, any size will do."""
    example = (torch.randn(batch or 2, *shape),)
    sizes = None if batch else ({0: torch.export.Dim.DYNAMIC},)
    with warnings.catch_warnings(action="ignore"):
        if path.suffix == ".pt2":
            torch.export.save(
                torch.export.export(network.eval(), example, dynamic_shapes=sizes), path
            )
        else:
            options = options or {"dynamic_shapes": sizes, "verbose": False}
            torch.onnx.export(network.eval(), example, path, **options)
    return path
