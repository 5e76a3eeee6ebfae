"""Keeping a lease alive while its chunks are being morphed."""

import contextlib
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ekgmorph.errors import Error
from ekgmorph.jobs.ledger import Ledger
from ekgmorph.jobs.records import Chunk

# Renewing is also how a worker hears that its job was cancelled, so it does so often.
_LONGEST_PAUSE_S = 0.5


class LeaseLostError(Exception):
    """None of the chunks is ours any more: their jobs were cancelled, or the lease lapsed."""


@dataclass
class Lease:
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    chunks: Sequence[Chunk] = ()
    lost: bool = False

    def check(self) -> None:
        if self.lost:
            raise LeaseLostError


class LeaseKeeper:
    def __init__(self, ledger: Ledger, lease_s: float) -> None:
        self._ledger = ledger
        self._lease_s = lease_s
        self._current: Lease | None = None
        threading.Thread(target=self._renew_forever, daemon=True).start()

    @contextlib.contextmanager
    def keeping(self, lease: Lease) -> Iterator[None]:
        self._current = lease
        try:
            yield
        finally:
            self._current = None

    def _renew_forever(self) -> None:
        while True:
            time.sleep(min(_LONGEST_PAUSE_S, self._lease_s / 4))
            if lease := self._current:
                with contextlib.suppress(Error):
                    lease.lost = not self._ledger.renew(lease.token, self._lease_s, lease.chunks)
