"""Priorities, limits, retention, and the refusal to acknowledge what isn't safe."""

import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.checks import assert_same_morphs, run_cli
from support.processes import DURABLE, Cluster, kill, restart, wait_for

import ekgmorph
from ekgmorph import errors
from ekgmorph.model.bundle import SHIPPED


def test_interactive_work_overtakes_batch_work_without_starving_it(cluster, beats):
    cluster.start()
    client = cluster.client
    job = client.submit(np.tile(beats, (30, 1, 1)), "mi", "high")
    client.morph(beats[0], "age", by=3)
    assert client.submit(beats[:3], "age", by=3).wait(60).state == "done"
    assert job.status().state == "running"

    enough = threading.Event()

    def keep_calling():
        while not enough.is_set():
            client.morph(beats[:64], "age", by=3, timeout=60)

    with ThreadPoolExecutor(6) as pool:
        callers = [pool.submit(keep_calling) for _ in range(6)]
        try:
            wait_for(lambda: cluster.redis.zcard("ekgmorph:queue:interactive") >= 3)
            before = job.status().finished_inputs
            wait_for(lambda: job.status().finished_inputs >= before + 3 * 64)
        finally:
            enough.set()
    assert [caller.result() for caller in callers] == [None] * 6

    job.cancel()
    assert job.status().state == "cancelled"
    assert cluster.redis.zcard("ekgmorph:unfinished") == 0
    with pytest.raises(errors.JobStateError, match="cancelled"):
        job.result()


def test_cancelling_stops_a_chunk_between_steps(tmp_path, beats):
    with Cluster(tmp_path, chunk_morphs=4096) as cluster:
        cluster.start()
        job = cluster.client.submit(np.tile(beats, (6, 1, 1)), "mi", "high", frames=65)
        wait_for(cluster.leased)
        job.cancel()
        wait_for(lambda: "dropped work" in cluster.logs())
        assert not any("result" in path.name for path in cluster.job_files())


def test_a_job_keeps_its_model_when_the_service_changes(cluster, mlp_bundle):
    model = ekgmorph.load_model(mlp_bundle)
    beats = model.sample(100)
    service = cluster.service(models=mlp_bundle)
    job = cluster.client.submit(beats, "wide", "high")
    kill(service)
    cluster.start()
    assert_same_morphs(job.result(60), model.morph(beats, "wide", "high"))


def test_retention_deletes_a_finished_job_and_its_files(tmp_path, beats):
    with Cluster(tmp_path, retention_hours=1) as cluster:
        cluster.start()
        job = cluster.client.submit(beats[:3], "age", by=1)
        job.wait(60)
        due_s = cluster.redis.zscore("ekgmorph:expiry", job.id) / 1000
        assert due_s - job.status().created.timestamp() == pytest.approx(3600, abs=120)
        cluster.redis.zadd("ekgmorph:expiry", {job.id: 0})
        wait_for(lambda: not cluster.job_files())
        with pytest.raises(errors.NotFoundError):
            job.status()


def test_outages_and_full_resources_are_retryable_errors_and_never_acknowledged(cluster, beats):
    service = cluster.service(max_queued_chunks=2)
    with ekgmorph.connect(cluster.address, retry_s=0) as impatient:

        def refused(error, cause, count=3):
            with pytest.raises(error, match=cause):
                impatient.submit(beats[:count], "age", by=1)

        # As on a full disk, writes past this size fail.
        unlimited = resource.RLIM_INFINITY
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (20_000, unlimited))
        refused(errors.CapacityError, "store is full", count=60)
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))

        cluster.redis.config_set("maxmemory", 1)
        refused(errors.CapacityError, "out of memory")
        cluster.redis.config_set("maxmemory", 0)

        cluster.redis.config_set("maxmemory-policy", "allkeys-lru")
        refused(errors.UnavailableError, "allkeys-lru")

        cluster.redis_server.process.send_signal(signal.SIGSTOP)
        refused(errors.UnavailableError, "cannot use Redis")
        kill(cluster.redis_server)
        refused(errors.UnavailableError, "cannot use Redis")
        restart(cluster.redis_server)
        assert not list(cluster.client.jobs())

        first = impatient.submit(beats[:128], "age", by=1, request_id="first")
        refused(errors.CapacityError, "queue is full")
        assert impatient.submit(beats[:128], "age", by=1, request_id="first").id == first.id
        assert [status.id for status in impatient.jobs()] == [first.id]

    with ThreadPoolExecutor(1) as pool:
        patient = pool.submit(cluster.client.submit, beats[:3], "age", by=1)
        cluster.worker()
        assert patient.result().wait(60).state == "done"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ((), "appendonly no"),
        ((*DURABLE, "--maxmemory-policy", "volatile-lru"), "volatile-lru"),
        (("--appendonly", "yes", "--appendfsync", "no"), "appendfsync no"),
        ((*DURABLE, "--rename-command", "CONFIG", ""), "refuses CONFIG GET"),
    ],
)
def test_a_redis_that_may_lose_jobs_is_refused(tmp_path, flags, cause):
    with Cluster(tmp_path, flags) as cluster:
        assert cause in run_cli("serve", env=cluster.environment, status=1, timeout=60).stderr


def test_the_operator_can_vouch_for_a_managed_redis(tmp_path, beats):
    with Cluster(tmp_path, ("--rename-command", "CONFIG", ""), trust_redis="true") as cluster:
        cluster.service()
        assert cluster.client.submit(beats[:1], "age", by=1).status().inputs == 1


def test_with_fsync_every_second_each_job_waits_for_the_disk(tmp_path, beats):
    with Cluster(tmp_path, ("--appendonly", "yes")) as cluster:
        if tuple(map(int, cluster.redis.info()["redis_version"].split("."))) < (7, 2):
            assert "everysec" in run_cli("serve", env=cluster.environment, status=1).stderr
            return
        cluster.service()
        cluster.client.submit(beats[:1], "age", by=1)
        assert cluster.redis.info("commandstats")["cmdstat_waitaof"]["calls"] == 1


def test_a_job_whose_model_is_missing_waits_behind_others_and_then_finishes(
    cluster, mlp_bundle, beats
):
    cluster.service(models=f"{SHIPPED},{mlp_bundle}")
    other = ekgmorph.load_model(mlp_bundle)
    stuck = cluster.client.submit(other.sample(200), "wide", "high", model=other.name)
    stored = cluster.store / "models" / other.digest
    hidden = stored.rename(cluster.folder / "hidden")
    later = cluster.client.submit(beats[:200], "age", by=2)
    cluster.worker()
    assert later.wait(60).state == "done"
    assert stuck.status().finished_inputs == 0
    hidden.rename(stored)
    assert len(stuck.result(60)) == 200
