"""The graphs of a bundle, each checked against the PyTorch network that it came from."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ekgmorph_trainer.gradients.reverse import with_gradient
from ekgmorph_trainer.predictors import Standardise, linear_layer
from ekgmorph_trainer.tracing import checked, to_onnx


def export_autoencoder(encoder: nn.Module, decoder: nn.Module, beats: Tensor) -> dict[str, bytes]:
    latents = {"latent": encoder(beats)}
    decoding = to_onnx(decoder.eval(), latents, "beat")
    return (
        _export_plain("encoder", encoder, beats, "latent")
        | checked("decoder", decoding, lambda z: (decoder(z),), latents)
        | checked(
            "decoder_vjp",
            with_gradient(decoding, "latent", "cotangent", keep_output=False),
            lambda z, cotangent: _by_autograd(decoder, z, cotangent)[1:],
            latents | {"cotangent": beats},
        )
    )


def export_predictor(name: str, predictor: nn.Module, beats: Tensor) -> dict[str, bytes]:
    """Its scores, and the input gradient of any weighted sum of them."""
    scoring = to_onnx(predictor.eval(), {"beat": beats}, "scores")
    return checked(name, scoring, lambda x: (predictor(x),), {"beat": beats}) | checked(
        f"{name}_gradient",
        with_gradient(scoring, "beat", "weights"),
        lambda x, weights: _by_autograd(predictor, x, weights),
        {"beat": beats, "weights": _some_weights(predictor(beats))},
    )


class _Fused(nn.Module):
    def __init__(self, features: nn.Module, product: Tensor, rest: nn.Module) -> None:
        super().__init__()
        self.features, self.rest = features, rest
        self.product = nn.Parameter(product.T.contiguous(), requires_grad=False)

    def forward(self, latent: Tensor, context: Tensor) -> Tensor:
        scores: Tensor = self.rest(torch.addmm(context, self.features(latent), self.product))
        return scores


def export_fused(
    name: str, predictor: nn.Sequential, encoder: nn.Module, decoder: nn.Sequential, beats: Tensor
) -> dict[str, bytes]:
    """Multiply the decoder's last layer into the predictor's first, if that one is dense.

    A step then never forms a beat. What the decoder misses of a beat enters as a `context`.
    """
    starts_dense = [type(layer) for layer in predictor][:3] == [Standardise, nn.Flatten, nn.Linear]
    if not starts_dense or not isinstance(decoder[1], nn.Linear):
        return {}
    scale, first, rest = predictor[0], predictor[2], predictor[3:]
    features, last = decoder[0], decoder[1]
    assert isinstance(scale, Standardise)
    assert isinstance(first, nn.Linear)
    assert isinstance(last, nn.Linear)
    weight = first.weight.double() * scale.gain.flatten()
    offset = weight @ (last.bias - scale.mean.flatten()).double() + first.bias
    fold = nn.Sequential(nn.Flatten(), linear_layer(weight, offset))
    fused = _Fused(features, (weight @ last.weight.double()).float(), rest)

    latents = encoder(beats)
    residuals = beats - decoder(latents)
    inputs = {"latent": latents, "context": fold(residuals)}

    def unfused(latent: Tensor, _context: Tensor, weights: Tensor) -> tuple[Tensor, ...]:
        return _by_autograd(lambda z: predictor(residuals[: len(z)] + decoder(z)), latent, weights)

    scoring = to_onnx(fused.eval(), inputs, "scores")
    return (
        _export_plain(f"{name}_context", fold, residuals, "context")
        | checked(f"{name}_fused_scores", scoring, lambda *given: (fused(*given),), inputs)
        | checked(
            f"{name}_fused",
            with_gradient(scoring, "latent", "weights"),
            unfused,
            inputs | {"weights": _some_weights(predictor(beats))},
        )
    )


def _export_plain(name: str, network: nn.Module, beats: Tensor, output: str) -> dict[str, bytes]:
    inputs = {"beat": beats}
    return checked(name, to_onnx(network.eval(), inputs, output), lambda x: (network(x),), inputs)


def _by_autograd(
    function: Callable[[Tensor], Tensor], inputs: Tensor, cotangent: Tensor
) -> tuple[Tensor, ...]:
    with torch.enable_grad():
        inputs = inputs.detach().requires_grad_()
        outputs = function(inputs)
        (gradient,) = torch.autograd.grad(outputs, inputs, cotangent)
    return outputs.detach(), gradient


def _some_weights(scores: Tensor) -> Tensor:
    return torch.randn(scores.shape, generator=torch.Generator().manual_seed(0))
