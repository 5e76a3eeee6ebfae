"""The gRPC service beside LitServe, one beat a call, and a streamed job beside the library.

Clients, servers and workers share this machine's cores. Each side is run in a few set-ups, by
turns, and its best one counts. Everything is on loopback, in processes that this script starts.
"""

import argparse
import asyncio
import contextlib
import itertools
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path

import aiohttp
import grpc
import numpy as np
from timing import median_seconds, print_header, print_row
from twins import OUTCOME, TARGET, check_agreement, twin, unseen_beats

import ekgmorph
from ekgmorph.arrays import Floats
from ekgmorph.model.bundle import SHIPPED, write_bundle
from ekgmorph.parallel import usable_cores
from ekgmorph.v1 import service_pb2, service_pb2_grpc
from ekgmorph.wire.basics import unpack_tensor
from ekgmorph.wire.inputs import pack_beats

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from support.processes import Cluster, fetch, free_port, wait_for

CLIENTS, SECONDS, ROUNDS = 64, 3, 3
# LitServe's batch timeout in seconds, and its number of workers.
PEER_SETUPS = ((0, 1), (0.002, 1), (0.02, 1), (0.01, usable_cores()))

# From a beat to its latent path.
Call = Callable[[Floats], Awaitable[Floats]]
Server = Callable[[], contextlib.AbstractAsyncContextManager[Call]]


@contextlib.asynccontextmanager
async def calling_ours(address: str) -> AsyncIterator[Call]:
    options = service_pb2.MorphOptions(outcomes=[OUTCOME], to_reference=TARGET)

    async def call(beat: Floats) -> Floats:
        request = service_pb2.MorphRequest(
            options=options, inputs=pack_beats(beat[None]), view=service_pb2.VIEW_LATENTS
        )
        return unpack_tensor((await service.MorphOne(request)).latents)[0]

    async with grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        service = service_pb2_grpc.MorphServiceStub(channel)
        yield call


@contextlib.asynccontextmanager
async def calling_peer(port: int, group: int) -> AsyncIterator[Call]:
    async def call(beat: Floats) -> Floats:
        async with session.post(f"http://127.0.0.1:{port}/predict", data=beat.tobytes()) as answer:
            return np.frombuffer(await answer.read(), np.float32)[beat.size : -17].reshape(17, -1)

    # It polls while idle, so it is frozen during the others' turns.
    os.killpg(group, signal.SIGCONT)
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        yield call
    os.killpg(group, signal.SIGSTOP)


@contextlib.contextmanager
def litserve(batch_timeout: float, workers: int) -> Iterator[Server]:
    def is_up() -> bool:
        with contextlib.suppress(OSError):
            return fetch(f"127.0.0.1:{port}", "/health")[0] == 200
        return False

    script, port = Path(__file__).with_name("litserve_peer.py"), free_port()
    command = [sys.executable, *map(str, (script, port, batch_timeout, workers))]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True) as server:
        try:
            wait_for(lambda: time.sleep(0.3) or is_up(), 180)
            os.killpg(server.pid, signal.SIGSTOP)
            yield partial(calling_peer, port, server.pid)
        finally:
            os.killpg(server.pid, signal.SIGKILL)


async def measure(server: Server, beats: Floats) -> tuple[float, float, Floats]:
    """Requests a second from many clients, one client's median in ms, and some answers."""

    async def client(seconds: float) -> list[float]:
        times = [time.perf_counter()]
        while times[-1] - times[0] < seconds:
            await call(next(endless))
            times.append(time.perf_counter())
        return np.diff(times).tolist()

    endless = itertools.cycle(beats)
    async with server() as call:
        paths = np.array(await asyncio.gather(*map(call, beats[:CLIENTS])))
        started = time.perf_counter()
        answered = await asyncio.gather(*(client(SECONDS) for _ in range(CLIENTS)))
        rate = sum(map(len, answered)) / (time.perf_counter() - started)
        return rate, 1000 * statistics.median(await client(SECONDS / 2)), paths


def calls(folder: Path, beats: Floats) -> None:
    with contextlib.ExitStack() as stack:
        servers: dict[str, Server] = {}
        for workers in sorted({1, usable_cores()}):
            cluster = stack.enter_context(Cluster(folder / f"{workers}", models=folder / "mlp"))
            cluster.start(workers)
            servers[f"ekgmorph, {workers} workers"] = partial(calling_ours, cluster.address)
        for timeout, workers in PEER_SETUPS:
            name = f"LitServe, {workers} workers, batch timeout {timeout} s"
            servers[name] = stack.enter_context(litserve(timeout, workers))

        async def take_turns() -> list[list[tuple[float, float, Floats]]]:
            return [[await measure(own, beats) for own in servers.values()] for _ in range(ROUNDS)]

        rounds = asyncio.run(take_turns())
    check_agreement(rounds[0][0][2], rounds[0][-1][2])
    medians = np.median([[turn[:2] for turn in turns] for turns in rounds], axis=0)
    print_header("Server", f"Requests/s, {CLIENTS} clients", "Median ms, one client")
    for name, (rate, latency) in zip(servers, medians, strict=True):
        print_row(name, f"{rate:,.0f}", f"{latency:.1f}")
    ours, theirs = np.split(medians, [-len(PEER_SETUPS)])
    ratios = ours[:, 0].max() / theirs[:, 0].max(), ours[:, 1].min() / theirs[:, 1].min()
    print_row("ekgmorph's best over LitServe's", *(f"{ratio:.2f}" for ratio in ratios))


def streamed_job(folder: Path, bundle: Path, beats: Floats) -> None:
    """From the first byte sent until every morph is back in the caller's memory."""
    model = ekgmorph.load_model(bundle, "cpu")
    with Cluster(folder / f"job-{bundle.name}", models=bundle) as cluster:
        cluster.start(usable_cores())

        def on_server() -> Floats:
            return cluster.client.submit(beats, OUTCOME, TARGET).result().latents[:1024].copy()

        def here() -> Floats:
            return model.morph(beats, OUTCOME, TARGET).latents[:1024].copy()

        rounds = 1 if bundle == SHIPPED else 3
        seconds, paths = median_seconds({"job": on_server, "library": here}, rounds)
    check_agreement(*paths.values())
    job, library = (len(beats) / spent for spent in seconds.values())
    print_row(
        bundle.name, f"{len(beats):,}", f"{job:,.0f}", f"{library:,.0f}", f"{job / library:.0%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["calls", "job"])
    parser.add_argument("--beats", type=int, default=100_000, help="in the streamed job")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        write_bundle(twin("mlp").bundle, (folder := Path(name)) / "mlp")
        if arguments.only != "job":
            calls(folder, unseen_beats(1024))
        if arguments.only != "calls":
            print_header("Predictor", "Beats", "Job, beats/s", "Library, beats/s", "Share")
            for bundle in (folder / "mlp", SHIPPED):
                streamed_job(folder, bundle, unseen_beats(arguments.beats))


if __name__ == "__main__":
    main()
