"""Devices by name: `cpu` and `cuda:N` run on ONNX Runtime, and with `torch:` on PyTorch."""

import importlib
import importlib.util
import re

from ekgmorph.errors import DeviceError, InputError
from ekgmorph.model.cuda import cuda_device_count
from ekgmorph.model.executor import Executor
from ekgmorph.model.runtime import OnnxExecutor, has_cuda_provider

_TORCH = "torch:"


def resolve_hardware(device: str) -> str:
    """Any device's name as `cpu` or `cuda:N`."""
    if not re.fullmatch(r"auto|(torch:)?(cpu|cuda(:\d+)?)", device):
        raise InputError(f"unknown device {device!r}; use auto, cpu, cuda, cuda:N or torch:cuda:N")
    hardware = device.removeprefix(_TORCH)
    if hardware == "cpu" or (hardware == "auto" and not cuda_device_count()):
        return "cpu"
    index = int(hardware.partition(":")[2] or 0)
    if index >= cuda_device_count():
        raise DeviceError(
            f"device {device} was asked for, but the NVIDIA driver reports {cuda_device_count()} "
            "CUDA devices; install the driver, or use the device cpu"
        )
    return f"cuda:{index}"


def resolve_device(device: str) -> str:
    """Its full name. A GPU goes through PyTorch if that is here and ONNX Runtime has no CUDA."""
    hardware = resolve_hardware(device)
    needs_torch = hardware != "cpu" and not has_cuda_provider() and _has_torch()
    return _TORCH * (needs_torch or device.startswith(_TORCH)) + hardware


def open_executor(resolved: str) -> Executor:
    if not resolved.startswith(_TORCH):
        return OnnxExecutor(resolved)
    if not _has_torch():
        raise DeviceError(f"device {resolved} needs PyTorch and onnx; install ekgmorph[train]")
    module = importlib.import_module("ekgmorph.torch_runtime.executor")
    executor: Executor = module.TorchExecutor(resolved)
    return executor


def _has_torch() -> bool:
    return all(map(importlib.util.find_spec, ("torch", "onnx")))
