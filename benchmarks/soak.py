"""Many small jobs through random `kill -9` of every kind of process. None may be lost or doubled.

Everything runs on loopback, in processes that this script starts and stops.
"""

import argparse
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import ekgmorph
from ekgmorph.jobs.local_stack import Child

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from support.processes import Cluster, kill, pool_child

LONGEST_RUN_S = 3000
BEATS = 64


class Killer:
    """Kills a process chosen at random, and starts it again as a supervisor would."""

    def __init__(self, cluster: Cluster, children: list[Child], seed: int) -> None:
        service, *workers = children
        self.kills: Counter[str] = Counter()
        self._victims = {"redis": [cluster.redis_server], "service": [service], "worker": workers}
        self._rng = random.Random(seed)

    def strike(self) -> None:
        kind = self._rng.choice(["redis", "service", "worker", "worker's child"])
        victim = self._rng.choice(self._victims[kind.removesuffix("'s child")])
        if kind in self._victims:
            kill(victim)
            victim.start()
            victim.wait_until_ready()
        elif child := pool_child(victim):
            os.kill(child, signal.SIGKILL)
        else:
            return
        self.kills[kind] += 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=10_000)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    model = ekgmorph.load_model(device="cpu")
    beats = model.sample(BEATS, seed=arguments.seed)
    expected = model.morph(beats, "age", by=5)
    rng = np.random.default_rng(arguments.seed)
    choices = [rng.integers(BEATS, size=rng.integers(1, 5)) for _ in range(arguments.jobs)]
    started = time.monotonic()

    with tempfile.TemporaryDirectory() as folder, Cluster(folder) as cluster:
        killer = Killer(cluster, cluster.start(workers=2), arguments.seed)
        client = ekgmorph.connect(cluster.address, retry_s=120)
        client.models()
        per_kill = -(-arguments.jobs // arguments.kills)
        pacing = random.Random(arguments.seed)

        def submit(number: int) -> str:
            if time.monotonic() - started > LONGEST_RUN_S:
                raise TimeoutError("the soak run took too long")
            return client.submit(beats[choices[number]], "age", by=5, request_id=str(number)).id

        ids = []
        with ThreadPoolExecutor(4) as pool:
            for first in range(0, arguments.jobs, per_kill):
                numbers = range(first, min(first + per_kill, arguments.jobs))
                batch = [pool.submit(submit, number) for number in numbers]
                # The kill falls among submissions, with acknowledged jobs still being morphed.
                batch[pacing.randrange(len(batch))].result()
                before = killer.kills.total()
                while killer.kills.total() == before:
                    killer.strike()
                ids += [future.result() for future in batch]

            def is_right(number: int) -> bool:
                job, wanted = client.job(ids[number]), choices[number]
                morphs = job.result(timeout=300)
                return (
                    morphs.status.tolist() == expected.status[wanted].tolist()
                    and np.allclose(morphs.scores, expected.scores[wanted], rtol=1e-3)
                    and sum(job.status().counts["age"].values()) == len(wanted)
                )

            wrong = arguments.jobs - sum(pool.map(is_right, range(arguments.jobs)))
        listed = sorted(status.id for status in client.jobs())
        client.close()
        lapses = cluster.logs().count("leases lapsed")

    seconds = time.monotonic() - started
    print(f"{len(ids):,} jobs with {sum(map(len, choices)):,} beats in {seconds:.0f} s")
    print(
        f"{killer.kills.total()} kills: {dict(killer.kills)}; {lapses} recoveries of lapsed leases"
    )
    print(f"{wrong} jobs lost, wrong or miscounted; {len(listed) - len(set(ids))} duplicate jobs")
    sys.exit(bool(wrong) or listed != sorted(ids))


if __name__ == "__main__":
    main()
