"""The API as a caller in another language meets it: stubs alone, and gRPC's default limits."""

import queue

import grpc
import numpy as np
import pytest
from google.longrunning import operations_pb2, operations_pb2_grpc
from google.protobuf import descriptor_pool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from support.checks import run_cli
from support.processes import wait_for

from ekgmorph.v1 import data_pb2, service_pb2, service_pb2_grpc

Part = service_pb2.SubmitJobRequest
OPTIONS = service_pb2.MorphOptions(outcomes=["age"], by=5)
START, FINISH = Part(start={"options": OPTIONS}), Part(finish={})


@pytest.fixture
def channel(server):
    with grpc.insecure_channel(server.address) as opened:
        yield opened


@pytest.fixture
def service(channel):
    return service_pb2_grpc.MorphServiceStub(channel)


def inputs(beats):
    return data_pb2.Inputs(beats={"signal": {"shape": beats.shape, "data": beats.tobytes()}})


def frames(messages):
    return np.concatenate(
        [np.frombuffer(m.frames.data, "<f4").reshape(m.frames.shape) for m in messages]
    )


def refusal(call):
    with pytest.raises(grpc.RpcError) as raised:
        call()
    return raised.value.code().name, raised.value.details()


def test_health_and_reflection(channel):
    answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert answer.status == answer.SERVING
    database = ProtoReflectionDescriptorDatabase(channel)
    pool = descriptor_pool.DescriptorPool(database)
    described = {name: pool.FindServiceByName(name) for name in database.get_services()}
    assert "SubmitJob" in described["ekgmorph.v1.MorphService"].methods_by_name
    assert "GetOperation" in described["google.longrunning.Operations"].methods_by_name


def test_a_job_from_submission_to_frames(channel, service, model, beats):
    parts = [Part(inputs=inputs(beats[n : n + 7])) for n in range(0, 280, 7)]
    operation = service.SubmitJob(iter([START, *parts, FINISH]))
    *_, last = service.WatchJob(service_pb2.WatchJobRequest(name=operation.name))
    job = service_pb2.Job()
    assert last.done
    assert last.response.Unpack(job)
    assert (job.finished_inputs, job.options.model) == (280, model.digest)
    wait = operations_pb2.WaitOperationRequest(name=operation.name)
    assert operations_pb2_grpc.OperationsStub(channel).WaitOperation(wait).done

    messages = list(
        service.StreamTrajectories(service_pb2.StreamTrajectoriesRequest(name=operation.name))
    )
    np.testing.assert_allclose(
        frames(messages), model.morph(beats[:280], "age", by=5).frames, atol=3e-3
    )
    assert [row.id for message in messages for row in message.rows] == [str(n) for n in range(280)]
    assert len(messages) > 3
    for sent, message in enumerate(messages, 1):
        rest = service_pb2.StreamTrajectoriesRequest(name=operation.name, cursor=message.cursor)
        assert list(service.StreamTrajectories(rest)) == messages[sent:]


@pytest.mark.parametrize("frame_count", [2, 17])
def test_lines_give_the_latents_in_fewer_bytes(service, beats, frame_count):
    def array(tensor):
        return np.frombuffer(tensor.data, "<f8" if tensor.type == 2 else "<f4").reshape(
            tensor.shape
        )

    options = service_pb2.MorphOptions(outcomes=["age"], by=15, frames=frame_count)
    parts = [Part(start={"options": options}), Part(inputs=inputs(beats[:40])), FINISH]
    name = service.SubmitJob(iter(parts)).name
    (whole,), (lines,) = (
        service.StreamTrajectories(service_pb2.StreamTrajectoriesRequest(name=name, view=view))
        for view in (service_pb2.VIEW_LATENTS, service_pb2.VIEW_LINES)
    )
    assert not whole.HasField("points")
    if frame_count == 2:
        assert lines == whole
        return
    points = array(lines.points)
    columns = [np.interp(array(lines.places), np.arange(len(points)), own) for own in points.T]
    np.testing.assert_allclose(np.stack(columns, axis=2), array(whole.latents), atol=1e-5)
    assert lines.ByteSize() < 0.6 * whole.ByteSize()


def test_jobs_are_listed_newest_first_in_pages(channel, service, beats):
    names = [
        service.SubmitJob(iter([START, Part(inputs=inputs(beats[:1])), FINISH])).name
        for _ in range(5)
    ]
    request, listed = operations_pb2.ListOperationsRequest(page_size=2), []
    for _ in range(3):
        page = operations_pb2_grpc.OperationsStub(channel).ListOperations(request)
        listed += [operation.name for operation in page.operations]
        request.page_token = page.next_page_token
    assert listed[:5] == names[::-1]


BEAT = np.zeros((1, 8, 80), np.float32)
MALFORMED = {
    "either beats or": data_pb2.Inputs(),
    "needs 2,560 bytes but has 3": data_pb2.Inputs(
        beats={"signal": {"shape": [1, 8, 80], "data": b"abc"}}
    ),
    "at most 2^28 values": data_pb2.Inputs(beats={"signal": {"shape": [0, *[2**28] * 3]}}),
    "shape [1, 80, 8]": inputs(BEAT.reshape(1, 80, 8)),
    "beat 0 holds NaN": inputs(BEAT * np.nan),
    "more than 1,024 inputs": inputs(BEAT.repeat(1025, axis=0)),
    "input 0: a recording is empty": data_pb2.Inputs(recordings=[{}]),
    "input 0: the signal has shape": data_pb2.Inputs(
        recordings=[
            {
                "samples": {
                    "signal": {"shape": [1, 1], "data": bytes(4)},
                    "leads": ["I", "II"],
                    "rate_hz": 500,
                }
            }
        ]
    ),
}


@pytest.mark.parametrize("cause", MALFORMED)
def test_malformed_inputs_are_invalid_arguments(service, cause):
    for call in (
        lambda: service.Predict(service_pb2.PredictRequest(inputs=MALFORMED[cause])),
        lambda: list(
            service.Morph(service_pb2.MorphRequest(options=OPTIONS, inputs=MALFORMED[cause]))
        ),
    ):
        status, details = refusal(call)
        assert status == "INVALID_ARGUMENT"
        assert cause in details


def test_an_upload_that_is_cut_short_makes_no_job_and_leaves_no_file(server, service, beats):
    jobs, folders = len(list(server.client.jobs())), {path.parent for path in server.job_files()}
    chunk = Part(inputs=inputs(beats[:300]))
    assert "ended early" in refusal(lambda: service.SubmitJob(iter([START, chunk])))[1]
    assert "no `start`" in refusal(lambda: service.SubmitJob(iter([chunk])))[1]
    assert "no inputs" in refusal(lambda: service.SubmitJob(iter([START, FINISH])))[1]
    wait_for(lambda: {path.parent for path in server.job_files()} <= folders)

    parts = queue.SimpleQueue()
    call = service.SubmitJob.future(iter(parts.get, None))
    parts.put(START)
    parts.put(chunk)
    wait_for(lambda: {path.parent for path in server.job_files()} - folders)
    call.cancel()
    parts.put(None)
    wait_for(lambda: {path.parent for path in server.job_files()} <= folders)
    assert len(list(server.client.jobs())) == jobs


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["serve", "--listen", "0.0.0.0:50051"], "not a loopback address"),
        (["serve", "--listen", "50051"], "write HOST:PORT"),
        (["serve"], "choose a free port"),
        (["worker", "--device", "cuda:99"], "CUDA devices"),
        (["worker", "--threads", "many"], "EKGMORPH_THREADS is 'many'"),
        (["worker", "--store", "elsewhere"], "keeps its jobs in another store"),
    ],
)
def test_processes_refuse_to_start_wrongly(server, tmp_path, flags, cause):
    assert (
        cause in run_cli(*flags, env=server.environment, cwd=tmp_path, status=1, timeout=60).stderr
    )
