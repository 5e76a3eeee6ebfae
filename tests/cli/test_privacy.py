import subprocess
import sys

import pytest

WATCH_THE_FIRST_IMPORT = """
import importlib, os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY", None)

class Watcher:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
            os._exit(0)

sys.meta_path.insert(0, Watcher())
importlib.import_module(sys.argv[1])
"""


@pytest.mark.parametrize(
    "module",
    [
        "ekgmorph.api",
        "ekgmorph.cli.morphing",
        "ekgmorph.client.client",
        "ekgmorph_services.server",
        "ekgmorph_workers.runner",
        "ekgmorph_trainer.gradients.building",
    ],
)
def test_telemetry_is_off_before_onnx_runtime_is_first_imported(module):
    command = [sys.executable, "-c", WATCH_THE_FIRST_IMPORT, module]
    assert subprocess.check_output(command, text=True).strip() == "1"
