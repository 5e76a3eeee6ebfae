"""Shows what an EKG model sees, by morphing beats along its gradient."""

import importlib
import os
from typing import TYPE_CHECKING

from ekgmorph.errors import Error

# ONNX Runtime reports to its makers unless this is set before it is first imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from ekgmorph.api import Model, load_model
    from ekgmorph.archives.archive import Archive
    from ekgmorph.beats.collection import Beats
    from ekgmorph.beats.measurements import Measurements, measure
    from ekgmorph.client.client import Client, connect
    from ekgmorph.client.job import Job
    from ekgmorph.evidence.evidence import Evidence
    from ekgmorph.morph.summary import Summary
    from ekgmorph.recordings.reading import read, read_all
    from ekgmorph.recordings.recording import Recording
    from ekgmorph.report.page import write_report
    from ekgmorph.results.morphs import Morphs
    from ekgmorph.results.opening import open_results, open_summary
    from ekgmorph.results.synthetic import SyntheticRecording
    from ekgmorph.spec import BeatSpec

__version__ = "0.1.0"
__all__ = [
    "Archive",
    "BeatSpec",
    "Beats",
    "Client",
    "Error",
    "Evidence",
    "Job",
    "Measurements",
    "Model",
    "Morphs",
    "Recording",
    "Summary",
    "SyntheticRecording",
    "connect",
    "load_model",
    "measure",
    "open_results",
    "open_summary",
    "read",
    "read_all",
    "write_report",
]

# Imported on first use, so that each route pays only for the libraries that it needs.
_HOMES = {
    "Archive": "archives.archive",
    "BeatSpec": "spec",
    "Beats": "beats.collection",
    "Client": "client.client",
    "Evidence": "evidence.evidence",
    "Job": "client.job",
    "Measurements": "beats.measurements",
    "Model": "api",
    "Morphs": "results.morphs",
    "Recording": "recordings.recording",
    "Summary": "morph.summary",
    "SyntheticRecording": "results.synthetic",
    "connect": "client.client",
    "load_model": "api",
    "measure": "beats.measurements",
    "open_results": "results.opening",
    "open_summary": "results.opening",
    "read": "recordings.reading",
    "read_all": "recordings.reading",
    "write_report": "report.page",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'ekgmorph' has no attribute {name!r}")
    return getattr(importlib.import_module(f"ekgmorph.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
