"""A predictor in any of its forms, as an ONNX graph."""

import copy
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from ekgmorph.errors import Error, InputError

_HOW = "save it with torch.export.save, or export it to ONNX"


def load_predictor(
    predictor: object, example_shape: Callable[[], tuple[int, ...]], *, trust: bool
) -> onnx.ModelProto:
    """From a file, a `torch.export` program, or a module that takes `example_shape()`."""
    if isinstance(predictor, str | os.PathLike):
        path = Path(predictor)
        if not path.is_file():
            raise InputError(f"{path} is not a file; check its path")
        if not zipfile.is_zipfile(path):
            return _load_onnx(path)
        from ekgmorph_trainer.importing.programs import load_program

        predictor = load_program(path, trust=trust)
    return _from_torch(predictor, example_shape)


def _load_onnx(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(path, format="protobuf")
    except (DecodeError, onnx.checker.ValidationError, OSError) as error:
        raise InputError(f"{path} is not a whole ONNX model ({error}); {_HOW}") from None
    if not model.graph.node or not model.opset_import:
        raise InputError(f"{path} is not an ONNX model; {_HOW}")
    return model


def _from_torch(predictor: Any, example_shape: Callable[[], tuple[int, ...]]) -> onnx.ModelProto:
    import torch

    from ekgmorph_trainer.tracing import to_onnx

    try:
        if isinstance(predictor, torch.export.ExportedProgram):
            return to_onnx(predictor, {}, "output", free_batch=False)
        if not isinstance(predictor, torch.nn.Module):
            raise InputError(
                f"a {type(predictor).__name__} is no predictor; give a path or a module"
            )
        frozen = copy.deepcopy(predictor).cpu().float().eval()
        return to_onnx(frozen, {"input": torch.randn(example_shape())}, "output")
    except Error:
        raise
    except Exception as error:  # PyTorch's exporters raise many kinds
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        said = str(cause).strip().partition("\n")[0][:400]
        raise InputError(f"PyTorch cannot export the predictor to ONNX: {said}") from error
