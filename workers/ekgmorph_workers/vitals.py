"""What a worker tells the fleet and its own liveness probe."""

import os
import socket
import threading
import time
from collections import Counter, deque
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ekgmorph.errors import Error
from ekgmorph.jobs.fleet import REPORT_EVERY_S, Fleet, WorkerReport, observation
from ekgmorph.jobs.ledger import Ledger
from ekgmorph.model.cuda import cuda_memory
from ekgmorph_workers.shelf import Shelf

# Names a file that the child touches for as long as it makes progress, and its parent watches.
PULSE_VARIABLE = "_EKGMORPH_PULSE"

_RATE_REPORTS = 10


class Vitals:
    """A worker is stalled if it has work, in hand or in the queues, and takes no step."""

    def __init__(self, ledger: Ledger, shelf: Shelf, stall_s: float) -> None:
        self.name = f"{socket.gethostname()}-{os.getppid()}"
        self.is_busy = False
        self._ledger, self._shelf, self._stall_s = ledger, shelf, stall_s
        self._stepped_at = time.monotonic()
        self._morphs = 0
        self._recent = deque([(self._stepped_at, 0)], _RATE_REPORTS)
        self._unsent: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._report()
        threading.Thread(target=self._report_forever, daemon=True).start()

    def step(self) -> None:
        self._stepped_at = time.monotonic()

    def observe(self, histogram: str, lane: str, value: float) -> None:
        with self._lock:
            self._unsent.update(observation(histogram, lane, value))

    def count(self, morphs: Mapping[str, int]) -> None:
        """By `outcome:status`."""
        with self._lock:
            for key, count in morphs.items():
                self._unsent[f"morphs:{key.rpartition(':')[2]}"] += count
                self._morphs += count

    def _report_forever(self) -> None:
        while True:
            time.sleep(REPORT_EVERY_S)
            self._report()

    def _report(self) -> None:
        if not self.is_busy and not self._work_waits():
            self.step()
        now, device = time.monotonic(), self._shelf.device
        if is_progressing := now - self._stepped_at < self._stall_s:
            Path(os.environ[PULSE_VARIABLE]).touch()
        self._recent.append((now, self._morphs))
        rate = (self._morphs - self._recent[0][1]) / (now - self._recent[0][0] + 1e-9)
        about = (self.name, device, self._shelf.blocks.threads, self._morphs, rate, is_progressing)
        with self._lock:
            increments, self._unsent = self._unsent, Counter()
        with suppress(Error):
            report = WorkerReport(*about, self._shelf.verdicts, *cuda_memory(device))
            Fleet(self._ledger.redis).report(report, increments)

    def _work_waits(self) -> bool:
        try:
            return self._ledger.work_waits()
        except Error:  # restarting this worker wouldn't bring Redis back
            return False
