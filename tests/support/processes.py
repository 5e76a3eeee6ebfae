"""Real Redis, service and worker processes on loopback, for tests and for the soak run."""

import contextlib
import http.client
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

from support.checks import EKGMORPH

import ekgmorph
from ekgmorph.jobs.connections import connect_redis
from ekgmorph.jobs.local_stack import Child, find_redis
from ekgmorph.jobs.settings import read_settings

# gRPC would restart its threads in each child, between fork and exec, and can abort there.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

DURABLE = ("--appendonly", "yes", "--appendfsync", "always")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the awaited condition never came true"
        time.sleep(0.01)
    return value


def fetch(address, path):
    """The status and text of a page on a monitor port."""
    with contextlib.closing(http.client.HTTPConnection(address, timeout=30)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def descendants(pid):
    listing = subprocess.check_output(["ps", "-A", "-ww", "-o", "pid=,ppid=,args="], text=True)
    rows = [line.split(None, 2) for line in listing.splitlines()]
    return {int(row[0]): row[2] for row in rows if int(row[1]) == pid}


def pool_child(worker):
    """The process in which a worker morphs."""
    children = descendants(worker.process.pid)
    return next((pid for pid, command in children.items() if "spawn_main" in command), None)


def kill(child):
    child.process.kill()
    child.process.wait()


def restart(child):
    child.start()
    child.wait_until_ready()


class Cluster:
    """Settings are given as keywords: `lease_seconds=1` sets EKGMORPH_LEASE_SECONDS."""

    def __init__(self, folder, redis_flags=DURABLE, environment=None, redis_tls=None, **settings):
        self.folder = Path(folder)
        self.store = self.folder / "store"
        self.address = f"127.0.0.1:{free_port()}"
        self._children = []
        port = free_port()
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("EKGMORPH_", "AWS_"))}
        settings = {
            "redis_url": f"redis://127.0.0.1:{port}/0",
            "store": self.store,
            "listen": self.address,
            "device": "cpu",
            "threads": 1,
        } | settings
        listening = ["--port", str(port)]
        if redis_tls:
            settings["redis_url"] = f"rediss://127.0.0.1:{port}/0"
            settings |= {"redis_ca": redis_tls["ca"], "redis_password": redis_tls["password"]}
            listening = ["--port", "0", "--tls-port", str(port), "--tls-auth-clients", "no"]
            listening += ["--tls-cert-file", redis_tls["cert"], "--tls-key-file", redis_tls["key"]]
            listening += ["--requirepass", redis_tls["password"]]
        self.environment = inherited | _variables(settings) | (environment or {})
        (self.folder / "redis").mkdir(parents=True)
        assert find_redis(), "redis-server is needed; `make test` installs it"
        command = [find_redis(), "--bind", "127.0.0.1", *listening, "--save", ""]
        command += ["--dir", str(self.folder / "redis"), *redis_flags]
        self.redis_server = self._launch("redis", command, "eady to accept connections", {})
        self.redis_server.wait_until_ready()
        self.redis = connect_redis(read_settings(self.environment))
        self.client = ekgmorph.connect(self.address)

    def service(self, *, wait=True, **settings):
        child = self._launch("service", [*EKGMORPH, "serve"], "listening on", _variables(settings))
        if wait:
            child.wait_until_ready()
        return child

    def worker(self, *, wait=True, environment=None, **settings):
        variables = _variables(settings) | (environment or {})
        child = self._launch("worker", [*EKGMORPH, "worker"], "worker ready on", variables)
        if wait:
            child.wait_until_ready()
        return child

    def start(self, workers=1):
        """A service and workers, side by side."""
        children = [self.service(wait=False), *(self.worker(wait=False) for _ in range(workers))]
        for child in children:
            child.wait_until_ready()
        return children

    def logs(self):
        return "".join(path.read_text() for path in sorted(self.folder.glob("*.log")))

    def job_files(self):
        walked = os.walk(self.store / "jobs")  # unlike rglob, it survives a folder being deleted
        return [Path(folder, name) for folder, _, names in walked for name in names]

    def leased(self):
        return self.redis.zcard("ekgmorph:leases")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        self.redis.close()
        for child in reversed(self._children):
            if child.process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.process.pid, signal.SIGKILL)  # its own group, made at its start
            child.process.wait()

    def _launch(self, name, command, ready, variables):
        log = self.folder / f"{len(self._children)}-{name}.log"
        self._children.append(Child(name, command, ready, self.environment | variables, log))
        return self._children[-1]


def _variables(settings):
    return {f"EKGMORPH_{name.upper()}": str(value) for name, value in settings.items()}
