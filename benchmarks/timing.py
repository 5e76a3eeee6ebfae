"""Timing rivals fairly on a machine whose speed drifts, and printing the result."""

import os
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any


def median_seconds(
    rivals: Mapping[str, Callable[[], Any]], rounds: int, *, warm_up: bool = True
) -> tuple[dict[str, float], dict[str, Any]]:
    """Each rival's time, and its last result.

    The rivals take turns, so that a slow spell falls on all of them.
    """
    results = {name: run() for name, run in rivals.items() if warm_up}
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, run in rivals.items():
            started = time.perf_counter()
            results[name] = run()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(spent) for name, spent in times.items()}, results


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print("|---" * len(names) + "|")


def public_data() -> Path:
    if "EKGMORPH_TEST_DATA" not in os.environ:
        raise SystemExit("set EKGMORPH_TEST_DATA to the folder of public data sets")
    return Path(os.environ["EKGMORPH_TEST_DATA"])
