"""All of PTB-XL as one job, on one worker and on two, then ten times as many records.

Reads PTB-XL in the folder that EKGMORPH_TEST_DATA names. Linux only, since it reads peak memory
from /proc. Everything runs on loopback, in processes that this script starts and stops.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import print_row, public_data

import ekgmorph
from ekgmorph.results.opening import read_manifest

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from support.checks import EKGMORPH
from support.processes import Cluster, pool_child

LONGEST_RUN_S = 3000
PROBE_EVERY_S = 0.3


def peak_mib(pid: int) -> float:
    """0 once the process has ended."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def run(records: Path, copies: int, workers: int, folder: Path) -> dict[str, float]:
    archive = folder / "archive"
    archive.mkdir()
    for copy in range(copies):
        (archive / f"copy{copy}").symlink_to(records)
    beat = ekgmorph.load_model(device="cpu").sample(1)

    with Cluster(folder / "cluster", archive_roots=f"{archive},{records}") as cluster:
        service, *pool = cluster.start(workers)
        cluster.client.morph(beat, "age", by=5)
        command = [
            "morph",
            str(archive),
            "--outcome",
            "mi",
            "--to",
            "high",
            "--server",
            cluster.address,
        ]
        started, latencies, command_mib = time.monotonic(), [], 0.0
        with subprocess.Popen(
            [*EKGMORPH, *command, "--out", str(folder / "out")], stderr=subprocess.DEVNULL
        ) as cli:
            while cli.poll() is None:
                if time.monotonic() - started > LONGEST_RUN_S:
                    cli.kill()
                command_mib = max(command_mib, peak_mib(cli.pid))
                if cluster.redis.exists("ekgmorph:queue:batch"):
                    asked = time.monotonic()
                    cluster.client.morph(beat, "age", by=5, timeout=60)
                    latencies.append(time.monotonic() - asked)
                time.sleep(np.random.default_rng(len(latencies)).uniform(0, 2 * PROBE_EVERY_S))
        seconds = time.monotonic() - started
        (job,) = cluster.client.jobs()
        chunks = cluster.redis.hlen(f"ekgmorph:job:{job.id}:results")
        manifest = read_manifest(folder / "out")
        counts = manifest.outcomes["mi"].summary.statuses
        if sum(counts.values()) != job.inputs:
            raise SystemExit(f"{job.inputs} inputs gave {counts}")
        return {
            "records": job.inputs,
            "workers": workers,
            "failed": counts["failed"],
            "seconds": seconds,
            "records/s": job.inputs / seconds,
            "mean chunk, ms": 1000 * seconds * workers / chunks,
            "interactive p50, ms": 1000 * float(np.median(latencies)),
            "interactive p99, ms": 1000 * float(np.percentile(latencies, 99)),
            "command, MiB": command_mib,
            "service, MiB": peak_mib(service.process.pid),
            "worker, MiB": max(peak_mib(pool_child(worker)) for worker in pool),
            "Redis, MiB": peak_mib(cluster.redis_server.process.pid),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=10, help="how large the large job is")
    arguments = parser.parse_args()
    records = (public_data() / "ptbxl/records100").resolve()
    runs = []
    for copies, workers in ((1, 1), (1, 2), (arguments.copies, 2)):
        with tempfile.TemporaryDirectory() as folder:
            runs.append(run(records, copies, workers, Path(folder)))
    for measure in runs[0]:
        print_row(measure, *(f"{found[measure]:,.0f}" for found in runs))


if __name__ == "__main__":
    main()
