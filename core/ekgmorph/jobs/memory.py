"""Tuning a server process, which makes and frees many objects and megabytes for every chunk."""

import ctypes
import gc
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_memory() -> None:
    # By default the collector would visit every call in flight, many times over.
    gc.set_threshold(10_000)
    # glibc would hand each block back to the kernel, and then fault its pages in again.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 16 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)
