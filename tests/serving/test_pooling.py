"""Small calls that share a job."""

import json
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from support.checks import assert_same_morphs
from support.processes import wait_for
from support.simulation import edited, simulate

from ekgmorph.errors import DeadlineError, InputError
from ekgmorph.v1 import service_pb2, service_pb2_grpc
from ekgmorph.wire.basics import unpack_tensor
from ekgmorph.wire.inputs import pack_beats


def test_calls_that_come_together_share_jobs_and_each_gets_its_own(cluster, model, beats):
    def call(number):
        own = beats[number : number + 1 + number % 3].copy()
        if number == 17:
            own[0] *= 0.05
        course = {"by": 5 if number % 2 else -5}
        assert_same_morphs(
            cluster.client.morph(own, "age", **course), model.morph(own, "age", **course)
        )

    cluster.start()
    with ThreadPoolExecutor(24) as threads:
        list(threads.map(call, range(96)))
    audited = [json.loads(line) for line in cluster.logs().splitlines() if '"Morph' in line]
    assert len(audited) == 96 > len({record["job"] for record in audited})
    wait_for(lambda: not cluster.redis.keys("ekgmorph:job:*"))


def test_a_call_that_gives_up_takes_only_its_own_work_away(cluster, model, beats):
    cluster.service()
    cluster.client.models()
    with ThreadPoolExecutor(8) as threads:
        calls = [
            threads.submit(cluster.client.morph, beats[n], "age", by=5, timeout=60 if n % 2 else 1)
            for n in range(8)
        ]
        assert all(isinstance(call.exception(), DeadlineError) for call in calls[::2])
        cluster.worker()
        for n in range(1, 8, 2):
            assert_same_morphs(calls[n].result(), model.morph(beats[n], "age", by=5))
    wait_for(lambda: not cluster.redis.keys("ekgmorph:job:*"))


def test_a_bad_beat_fails_only_its_own_call(server, beats):
    with ThreadPoolExecutor(8) as threads:
        sent = [beats[n, : 7 if n == 3 else 8] for n in range(8)]
        calls = [threads.submit(server.client.morph, own, "age", by=5) for own in sent]
    assert isinstance(calls.pop(3).exception(), InputError)
    assert {call.result().status[0] for call in calls} == {"reached"}


def test_a_job_holds_nothing_of_one_that_shared_its_batch(cluster, beats):
    cluster.service()
    first = cluster.client.submit(beats[:5], "age", by=10)
    good, bad = simulate(), edited(simulate(), lambda signal: signal[7].fill(0))
    second = cluster.client.submit([good, bad, good], "age", by=10)
    third = cluster.client.submit(beats[5:9], "age", by=10)
    cluster.worker()
    assert second.result(60).status.tolist() == ["reached", "failed", "reached"]
    request = service_pb2.StreamTrajectoriesRequest(name=second.id, view=service_pb2.VIEW_LINES)
    with grpc.insecure_channel(cluster.address) as channel:
        (lines,) = service_pb2_grpc.MorphServiceStub(channel).StreamTrajectories(request)
    points = unpack_tensor(lines.points)
    for job in (first, third):
        others = job.result(60).latents[:, [0, -1]].reshape(-1, 1, points.shape[1])
        assert not (others == points).all(axis=2).any()


def test_morph_one_refuses_more_than_one(server, beats):
    request = service_pb2.MorphRequest(
        options={"outcomes": ["age"], "by": 5}, inputs=pack_beats(beats[:2])
    )
    with grpc.insecure_channel(server.address) as channel, pytest.raises(grpc.RpcError) as raised:
        service_pb2_grpc.MorphServiceStub(channel).MorphOne(request)
    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert "call Morph" in raised.value.details()
