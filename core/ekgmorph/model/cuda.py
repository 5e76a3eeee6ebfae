"""Asking the NVIDIA driver directly. ONNX Runtime lists its CUDA provider even with no GPU."""

import ctypes
import functools
import sys


@functools.cache
def _driver() -> ctypes.CDLL | None:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    return None if driver.cuInit(0) else driver


def cuda_device_count() -> int:
    count, driver = ctypes.c_int(0), _driver()
    return 0 if not driver or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value


def cuda_memory(device: str) -> tuple[int, int]:
    """The bytes in use on `cuda:N`, by any process, and its total. Zeros if it cannot be told."""
    if "cuda" not in device or not (driver := _driver()):
        return 0, 0
    handle, context = ctypes.c_int(), ctypes.c_void_p()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    if driver.cuDeviceGet(ctypes.byref(handle), int(device.rpartition(":")[2])):
        return 0, 0
    if driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), handle):
        return 0, 0
    if not driver.cuCtxSetCurrent(context):
        driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
    driver.cuDevicePrimaryCtxRelease_v2(handle)
    return total.value - free.value, total.value
