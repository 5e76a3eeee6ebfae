"""The graphs of a bundle, each checked against the PyTorch network that it came from."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ekgmorph_trainer.predictors import Standardise, linear_layer
from ekgmorph_trainer.tracing import check_graph, export_graph


def export_autoencoder(encoder: nn.Module, decoder: nn.Module, beats: Tensor) -> dict[str, bytes]:
    latents = encoder(beats)
    return {
        "encoder.onnx": export_graph(
            "encoder", lambda x: (encoder(x),), {"beat": beats}, ["latent"]
        ),
        "decoder.onnx": export_graph(
            "decoder", lambda z: (decoder(z),), {"latent": latents}, ["beat"]
        ),
        "decoder_vjp.onnx": export_graph(
            "decoder_vjp",
            lambda z, cotangent: _with_gradient(decoder, z, cotangent)[1:],
            {"latent": latents, "cotangent": beats},
            ["gradient"],
        ),
    }


def export_predictor(name: str, predictor: nn.Module, beats: Tensor) -> dict[str, bytes]:
    """Its scores, and the input gradient of any weighted sum of them."""
    return {
        f"{name}.onnx": export_graph(name, lambda x: (predictor(x),), {"beat": beats}, ["scores"]),
        f"{name}_gradient.onnx": export_graph(
            f"{name}_gradient",
            lambda x, weights: _with_gradient(predictor, x, weights),
            {"beat": beats, "weights": _some_weights(predictor(beats))},
            ["scores", "gradient"],
        ),
    }


def export_fused(
    name: str, predictor: nn.Sequential, encoder: nn.Module, decoder: nn.Sequential, beats: Tensor
) -> dict[str, bytes]:
    """Multiply the decoder's last layer into the predictor's first, if that one is dense.

    A step then never forms a beat. What the decoder misses of a beat enters as a `context`.
    """
    if [type(layer) for layer in predictor][:3] != [Standardise, nn.Flatten, nn.Linear]:
        return {}
    scale, first, rest = predictor[0], predictor[2], predictor[3:]
    features, last = decoder[0], decoder[1]
    assert isinstance(scale, Standardise)
    assert isinstance(first, nn.Linear)
    assert isinstance(last, nn.Linear)
    weight = first.weight.double() * scale.gain.flatten()
    offset = weight @ (last.bias - scale.mean.flatten()).double() + first.bias
    fold = nn.Sequential(nn.Flatten(), linear_layer(weight, offset))
    product = (weight @ last.weight.double()).float()

    def fused(latent: Tensor, context: Tensor, weights: Tensor) -> tuple[Tensor, ...]:
        return _with_gradient(
            lambda z: rest(torch.addmm(context, features(z), product.T)), latent, weights
        )

    latents = encoder(beats)
    residuals = beats - decoder(latents)
    inputs = {
        "latent": latents,
        "context": fold(residuals),
        "weights": _some_weights(predictor(beats)),
    }
    fused_graph = export_graph(f"{name}_fused", fused, inputs, ["scores", "gradient"])

    def unfused(latent: Tensor, _context: Tensor, weights: Tensor) -> tuple[Tensor, ...]:
        return _with_gradient(
            lambda z: predictor(residuals[: len(z)] + decoder(z)), latent, weights
        )

    check_graph(f"{name}_fused", fused_graph, unfused, inputs)
    context_graph = export_graph(
        f"{name}_context", lambda x: (fold(x),), {"beat": residuals}, ["context"]
    )
    return {f"{name}_fused.onnx": fused_graph, f"{name}_context.onnx": context_graph}


def _with_gradient(
    function: Callable[[Tensor], Tensor], inputs: Tensor, cotangent: Tensor
) -> tuple[Tensor, ...]:
    with torch.enable_grad():
        inputs = inputs.detach().requires_grad_()
        outputs = function(inputs)
        (gradient,) = torch.autograd.grad(outputs, inputs, cotangent)
    return outputs.detach(), gradient


def _some_weights(scores: Tensor) -> Tensor:
    return torch.randn(scores.shape, generator=torch.Generator().manual_seed(0))
