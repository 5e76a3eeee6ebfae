"""The peer: morphing as a good engineer would write it in PyTorch, in the same direction."""

import io

import numpy as np
import torch
from torch import Tensor, nn
from twins import OUTCOME, TARGET, Twin

from ekgmorph.leads import STANDARD_LEADS, lead_weights
from ekgmorph.model.trend import trend_file
from ekgmorph.morph.engine import TOLERANCE
from ekgmorph.morph.request import percentile_score

CORRECTIONS, LONGEST_STEP = 3, 2.0


class Autograd(nn.Module):
    """Batched: 16 first-order steps in score, then up to 3 corrections."""

    def __init__(self, twin: Twin, *, compiled: bool = False, steps: int = 16) -> None:
        super().__init__()
        self.encoder, self.decoder, self.predictor = twin.encoder, twin.decoder, twin.predictor
        described = twin.bundle.manifest.outcomes[OUTCOME]
        self.index, self.reference = described.predictor.head.index, described.predictor.reference
        self.target = percentile_score(self.reference, TARGET)
        self.steps = steps
        self.usual = twin.bundle.manifest.latent.radius / 2
        maps = torch.from_numpy(np.load(io.BytesIO(twin.bundle.files[trend_file(OUTCOME)])))
        self.register_buffer("knots", torch.tensor(described.trend_knots))
        self.register_buffer("matrices", torch.cat(list(maps[:, :-1]), dim=1))
        self.register_buffer("offsets", maps[:, -1].flatten())
        self.register_buffer("covariance", torch.tensor(twin.bundle.manifest.latent.covariance))
        spec = twin.bundle.spec
        self.register_buffer("to_12_leads", torch.tensor(lead_weights(spec.leads, STANDARD_LEADS)))
        self._score = torch.compile(self.score) if compiled else self.score
        self._heading = torch.compile(self.heading) if compiled else self.heading

    def score(self, latent: Tensor, residual: Tensor, onto: Tensor | None = None) -> Tensor:
        """`onto`, `[n, beat's samples, strip's samples]`, lays a beat along each strip."""
        decoded = self.decoder(latent)
        return self.predictor(residual + self._laid(decoded, onto))[:, self.index]

    def _laid(self, beats: Tensor, onto: Tensor | None) -> Tensor:
        return beats if onto is None else self.to_12_leads @ beats @ onto

    def heading(self, latent: Tensor, score: Tensor, gradient: Tensor) -> Tensor:
        passed = ((score[:, None] - self.knots[:-1]) / self.knots.diff()).clamp(0, 1)
        weights = nn.functional.pad(passed, (1, 0), value=1) - nn.functional.pad(passed, (0, 1))
        usual = latent * (self.usual / latent.norm(dim=1, keepdim=True)).clamp(max=1).square()
        at_knots = torch.addmm(self.offsets, usual, self.matrices).unflatten(
            1, (len(self.knots), -1)
        )
        trend, move = (weights[..., None] * at_knots).sum(dim=1), gradient @ self.covariance
        shortfall = (1 - (trend * gradient).sum(dim=1)).clamp(min=0.1)
        return nn.functional.normalize(
            trend + move * (shortfall / (move * gradient).sum(dim=1))[:, None]
        )

    def forward(
        self, beats: Tensor, strips: Tensor | None = None, onto: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Latent paths and their scores."""
        target, latent = self.target, self.encoder(beats)
        residual = (beats if strips is None else strips) - self._laid(self.decoder(latent), onto)

        def evaluate(at: Tensor) -> tuple[Tensor, Tensor]:
            with torch.enable_grad():
                score = self._score(at := at.detach().requires_grad_(), residual, onto)
                return score.detach(), torch.autograd.grad(score.sum(), at)[0]

        score, gradient = evaluate(latent)
        latents, scores = [latent], [score]
        for step in range(1, self.steps + CORRECTIONS + 1):
            if step > self.steps and (score - target).abs().max() <= TOLERANCE * self.reference.std:
                break
            goal = scores[0] + (target - scores[0]) * min(step / self.steps, 1)
            heading = self._heading(latent, score, gradient)
            length = (goal - score) / (gradient * heading).sum(dim=1)
            latent = latent + length.clamp(-LONGEST_STEP, LONGEST_STEP)[:, None] * heading
            score, gradient = evaluate(latent)
            latents[self.steps :], scores[self.steps :] = [], []
            latents.append(latent)
            scores.append(score)
        return torch.stack(latents, dim=1), torch.stack(scores, dim=1)
