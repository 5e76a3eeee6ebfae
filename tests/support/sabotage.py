"""Makes a worker misbehave on marked inputs. Loaded into its processes as `sitecustomize`."""

import os
import signal

from ekgmorph.errors import DeviceError
from ekgmorph.model import executor, networks

# A beat is marked by its very first sample.
CRASH_MV, BREAK_DEVICE_MV, RAISE_MV = 0.125, 0.25, 0.375
MOST_ROWS = 20
PRIVATE_TEXT = "Quillfeather"

UNFIT_NOTE = "unfit"

_real_exercise = networks.Networks.exercise
_real_call = executor.Graph.__call__
_broken = False


def _call(graph, **inputs):
    global _broken
    marks = inputs["beat"][:, 0, 0] if "beat" in inputs else ()
    if len(next(iter(inputs.values()))) > MOST_ROWS:
        raise MemoryError
    if CRASH_MV in marks:
        os.kill(os.getpid(), signal.SIGKILL)
    if RAISE_MV in marks:
        raise ValueError(PRIVATE_TEXT)
    _broken |= BREAK_DEVICE_MV in marks
    if _broken:
        raise DeviceError("an illegal memory access was encountered")
    return _real_call(graph, **inputs)


def _exercise(self):
    if self.manifest.provenance.get("note") == UNFIT_NOTE:
        raise DeviceError("this device has no kernel for an operator")
    return _real_exercise(self)


if __name__ == "sitecustomize":
    executor.Graph.__call__ = _call
    networks.Networks.exercise = _exercise
