"""A private Redis, the service and workers, as child processes of this one."""

import contextlib
import ctypes
import fcntl
import json
import logging
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from ekgmorph.errors import ConflictError, Error, UnavailableError
from ekgmorph.files import make_private_folder, write_durably

_START_S = 120
_STOP_S = 20
_PR_SET_PDEATHSIG = 1
_RUNNING = "running.json"
_OPERATORS_VARIABLES = ("EKGMORPH_REDIS_URL", "EKGMORPH_STORE", "EKGMORPH_AUDIT_LOG")

log = logging.getLogger(__name__)


def find_redis() -> str | None:
    """`redis-server` on PATH, or the one that `make` put in this environment."""
    installed = Path(sys.prefix, "programs", "redis-server", "bin")
    return shutil.which("redis-server") or shutil.which("redis-server", path=installed)


def running_stack(folder: Path) -> dict[str, str]:
    """The variables that reach the stack with its data in `folder`; none if it isn't running."""
    try:
        return dict(json.loads((folder / _RUNNING).read_bytes()))
    except FileNotFoundError:
        return {}


class Child:
    """A process that says on its standard output when it is ready."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        ready: str,
        environment: Mapping[str, str],
        log_file: Path | None = None,
        inherited: Sequence[int] = (),
    ) -> None:
        self.name, self.command, self.environment = name, list(command), dict(environment)
        self._ready, self._log_file, self._inherited = ready, log_file, inherited
        self.start()

    def start(self) -> None:
        with self._log_file.open("ab") if self._log_file else contextlib.nullcontext() as errors:
            self.process = subprocess.Popen(
                self.command,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                pass_fds=self._inherited,
                # Its own group, so that Ctrl-C reaches only us, and we stop things in order.
                start_new_session=True,
                umask=0o077,
                preexec_fn=_die_with_parent(),
            )
        self._announced: queue.SimpleQueue[str] = queue.SimpleQueue()
        threading.Thread(
            target=self._follow, args=(self.process, self._announced), daemon=True
        ).start()

    def wait_until_ready(self) -> str:
        """What follows the ready phrase on its line."""
        try:
            line = self._announced.get(timeout=_START_S)
        except queue.Empty:
            line = "it took too long"
        if self._ready not in line:
            said = self._log_file.read_text()[-2000:] if self._log_file else ""
            raise UnavailableError(f"the {self.name} did not start. {line.strip()} {said}".strip())
        return line.partition(self._ready)[2].strip()

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(_STOP_S)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def _follow(
        self, process: "subprocess.Popen[str]", announced: "queue.SimpleQueue[str]"
    ) -> None:
        line = ""
        assert process.stdout
        with process.stdout as lines:
            for line in lines:
                if self._ready in line:
                    announced.put(line)
        announced.put("" if self._ready in line else line)


class LocalStack:
    """Get one from `local_stack`. `environment` lets another service or worker join it."""

    def __init__(self, environment: dict[str, str], logs: Path | None) -> None:
        self.environment = environment
        self.children: list[Child] = []
        self.address = ""
        self._logs = logs

    def launch(
        self, name: str, command: Sequence[str], ready: str, inherited: Sequence[int] = ()
    ) -> Child:
        log_file = self._logs / f"{name}-{len(self.children)}.log" if self._logs else None
        self.children.append(Child(name, command, ready, self.environment, log_file, inherited))
        return self.children[-1]

    def launch_worker(self, *flags: str) -> Child:
        # The monitor port, if there is one, is the service's.
        command = [sys.executable, "-m", "ekgmorph", "worker", "--monitor-listen=", *flags]
        return self.launch("worker", command, "worker ready on")

    def supervise(self) -> None:
        """Restart whatever dies, until interrupted."""
        while True:
            time.sleep(1)
            for child in self.children:
                if (code := child.process.poll()) is not None:
                    log.warning("the %s ended with status %d; restarting it", child.name, code)
                    child.start()
                    with contextlib.suppress(Error):
                        child.wait_until_ready()


@contextlib.contextmanager
def local_stack(
    folder: Path,
    workers: Sequence[Sequence[str]],
    variables: Mapping[str, str],
    *,
    log_to_files: bool = False,
) -> Iterator[LocalStack]:
    """Run with the data in `folder`, and one worker for each list of flags."""
    redis_server = find_redis()
    if not redis_server:
        raise UnavailableError(
            "redis-server is not on PATH; install it from your system's packages or conda-forge"
        )
    make_private_folder(folder / "redis")
    with contextlib.ExitStack() as stack:
        lock = stack.enter_context((folder / "lock").open("w"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConflictError(f"another `ekgmorph up` is using {folder}; stop it first") from None
        # A socket in a private folder closes Redis to other users. Its path must be short.
        socket = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")), "redis.sock")
        ours = {
            "EKGMORPH_REDIS_URL": f"unix://{socket}",
            "EKGMORPH_REDIS_PASSWORD": "",
            "EKGMORPH_REDIS_CA": "",
            "EKGMORPH_STORE": str(folder.resolve() / "store"),
        }
        running = LocalStack({**os.environ, **ours, **variables}, folder if log_to_files else None)

        told = {name: running.environment.get(name, "") for name in _OPERATORS_VARIABLES}
        write_durably(folder / _RUNNING, json.dumps(told).encode())
        stack.callback((folder / _RUNNING).unlink, missing_ok=True)

        @stack.callback
        def stop_all() -> None:
            for child in running.children[1:]:
                child.process.terminate()
            for child in reversed(running.children):
                child.stop()

        settings = {
            "port": "0",
            "unixsocket": str(socket),
            "dir": str(folder.resolve() / "redis"),
            "appendonly": "yes",
            "appendfsync": "always",
            "maxmemory-policy": "noeviction",
            "save": "",
        }
        flags = [part for name, value in settings.items() for part in (f"--{name}", value)]
        # Redis holds the lock too, so no second one can open its files even if we are killed.
        running.launch(
            "redis", [redis_server, *flags], "eady to accept connections", [lock.fileno()]
        ).wait_until_ready()
        service = running.launch(
            "service", [sys.executable, "-m", "ekgmorph", "serve"], "listening on"
        )
        started = [running.launch_worker(*own_flags) for own_flags in workers]
        running.address = service.environment["EKGMORPH_LISTEN"] = service.wait_until_ready()
        for worker in started:
            worker.wait_until_ready()
        yield running


def _die_with_parent() -> Callable[[], None] | None:
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
