"""`ekgmorph serve`, `worker` and `up`."""

import contextlib
import importlib
import os
from argparse import Namespace

from ekgmorph.jobs.settings import Settings, read_settings


def serve(arguments: Namespace) -> None:
    settings = _settings(arguments)
    importlib.import_module("ekgmorph_services.server").serve(settings)


def worker(arguments: Namespace) -> None:
    settings = _settings(arguments)
    importlib.import_module("ekgmorph_workers.main").run_worker(settings)


def up(arguments: Namespace) -> None:
    from ekgmorph.jobs.local_stack import local_stack

    variables = flagged_variables(arguments)
    if "EKGMORPH_STORE" in os.environ:
        variables.setdefault("EKGMORPH_STORE", os.environ["EKGMORPH_STORE"])
    device = (os.environ | variables).get("EKGMORPH_DEVICE", "auto")
    workers = _worker_flags(device, arguments.workers)
    with (
        contextlib.suppress(KeyboardInterrupt),
        local_stack(arguments.data, workers, variables) as stack,
    ):
        print(f"listening on {stack.address}", flush=True)
        print(
            f"{len(workers)} workers; jobs are kept in {arguments.data}; Ctrl-C stops it all",
            flush=True,
        )
        stack.supervise()


def _worker_flags(device: str, count: int | None) -> list[list[str]]:
    from ekgmorph.model.cuda import cuda_device_count
    from ekgmorph.model.devices import resolve_hardware
    from ekgmorph.parallel import usable_cores

    if resolve_hardware(device) == "cpu":
        count = count or usable_cores()
        return [["--device", device, "--threads", str(max(1, usable_cores() // count))]] * count
    kind = device.replace("auto", "cuda")
    gpus = [device] if device[-1].isdigit() else [f"{kind}:{n}" for n in range(cuda_device_count())]
    return [["--device", gpus[index % len(gpus)]] for index in range(count or len(gpus))]


def flagged_variables(arguments: Namespace) -> dict[str, str]:
    return {
        name: value
        for name, value in vars(arguments).items()
        if name.startswith("EKGMORPH_") and value is not None
    }


def _settings(arguments: Namespace) -> Settings:
    # Through the environment, which is how a worker's child process gets them too.
    os.environ.update(flagged_variables(arguments))
    # Our own threads already use the cores, and NumPy's would spin against other processes'.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    return read_settings()
