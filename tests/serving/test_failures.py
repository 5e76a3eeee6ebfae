"""Processes are killed and frozen mid-job, and the results are still an undisturbed run's."""

import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import sabotage
from support.checks import assert_same_morphs
from support.processes import kill, pool_child, restart, wait_for


@pytest.fixture(scope="module")
def undisturbed(model, beats):
    return model.morph(beats, "mi", "high")


def submit(cluster, beats):
    return cluster.client.submit(beats, "mi", "high")


def mid_job(cluster, job):
    """Return once some of the job is done and more is being worked on."""
    wait_for(lambda: job.status().finished_inputs and cluster.leased())
    assert job.status().state == "running"


def assert_undisturbed(job, undisturbed):
    assert_same_morphs(job.result(timeout=90), undisturbed)
    summary = job.summary()
    assert summary.statuses == undisturbed.summary.statuses
    assert job.status().counts["mi"] == {status: n for status, n in summary.statuses.items() if n}
    np.testing.assert_allclose(summary.mean, undisturbed.summary.mean, atol=1e-5)


def test_kill_9_of_each_process_in_turn(cluster, beats, undisturbed):
    service, worker = cluster.start()

    def kill_and_restart(child):
        kill(child)
        restart(child)

    disasters = [
        lambda: os.kill(pool_child(worker), signal.SIGKILL),
        lambda: kill_and_restart(worker),
        lambda: kill_and_restart(service),
        lambda: kill_and_restart(cluster.redis_server),
    ]
    for disaster in disasters:
        job = submit(cluster, beats)
        with ThreadPoolExecutor(1) as pool:
            streamed_throughout = pool.submit(job.result, 90)
            mid_job(cluster, job)
            disaster()
            assert_same_morphs(streamed_throughout.result(), undisturbed)
        assert_undisturbed(job, undisturbed)
    assert cluster.redis.zcard("ekgmorph:unfinished") == 0


def test_a_waiting_call_rides_out_a_restart_of_the_service(cluster, model, beats):
    service = cluster.service()
    with ThreadPoolExecutor(1) as pool:
        cluster.client.models()
        call = pool.submit(cluster.client.morph, beats[:3], "age", by=4)
        wait_for(lambda: cluster.redis.exists("ekgmorph:queue:interactive"))
        kill(service)
        cluster.start()
        assert_same_morphs(call.result(), model.morph(beats[:3], "age", by=4))
    # The dead service's own copy of the call is due to be cleaned up.
    wait_for(lambda: cluster.redis.zcard("ekgmorph:expiry") == 1)
    (orphan,) = cluster.redis.zrange("ekgmorph:expiry", 0, -1)
    cluster.redis.zadd("ekgmorph:expiry", {orphan: 0})
    wait_for(lambda: not cluster.redis.keys("ekgmorph:job*"))


def test_a_wakeup_lost_with_a_frozen_idle_worker(cluster, beats, undisturbed):
    _, frozen = cluster.start()
    wait_for(lambda: any(client["cmd"] == "brpop" for client in cluster.redis.client_list()))
    os.killpg(frozen.process.pid, signal.SIGSTOP)
    job = submit(cluster, beats)
    kill(frozen)
    cluster.worker()
    assert_undisturbed(job, undisturbed)


def test_a_worker_that_wakes_after_its_lease_changes_nothing(cluster, beats, undisturbed):
    _, sleeper = cluster.start()
    job = submit(cluster, beats)
    child = pool_child(sleeper)

    def frozen_with_a_lease():
        os.kill(child, signal.SIGSTOP)
        if cluster.leased():
            return True
        return os.kill(child, signal.SIGCONT)

    mid_job(cluster, job)
    wait_for(frozen_with_a_lease)
    cluster.worker()
    job.wait(90)
    committed = cluster.redis.hgetall(f"ekgmorph:job:{job.id}:results")
    os.kill(child, signal.SIGCONT)
    wait_for(lambda: "was refused" in cluster.logs() or "handed on" in cluster.logs())
    assert cluster.redis.hgetall(f"ekgmorph:job:{job.id}:results") == committed
    wait_for(lambda: sum("result" in path.name for path in cluster.job_files()) == len(committed))
    assert_undisturbed(job, undisturbed)


def test_sigterm_drains_a_worker_and_jobs_wait_for_the_next(cluster, beats, undisturbed):
    cluster.service()
    jobs = [submit(cluster, beats) for _ in range(4)]
    assert [job.status().finished_inputs for job in jobs] == [0] * 4
    worker = cluster.worker()
    mid_job(cluster, jobs[0])
    worker.process.terminate()
    assert worker.process.wait(60) == 0
    assert cluster.leased() == 0
    assert not cluster.redis.exists("ekgmorph:attempts")
    for job in jobs[1:]:
        job.cancel()
    cluster.worker()
    assert_undisturbed(jobs[0], undisturbed)


@pytest.mark.parametrize("mark", ["CRASH_MV", "BREAK_DEVICE_MV", "RAISE_MV"])
def test_an_input_that_always_breaks_its_worker_fails_alone(cluster, model, beats, tmp_path, mark):
    """The sabotaged worker also runs out of memory on any batch of more than 20 beats."""
    (tmp_path / "site").mkdir()
    shutil.copy(sabotage.__file__, tmp_path / "site/sitecustomize.py")
    cluster.service()
    marked = beats[:60].copy()
    marked[37, 0, 0] = getattr(sabotage, mark)
    guilty, innocent = submit(cluster, marked), submit(cluster, beats[:4])
    cluster.worker(environment={"PYTHONPATH": str(tmp_path / "site")}, lease_seconds=0.5)

    morphs, others = guilty.result(timeout=200), np.arange(60) != 37
    assert (morphs.status[37], morphs.ids[37]) == ("failed", "37")
    assert "crashed or broke a worker" in morphs.reasons[37]
    assert_same_morphs(morphs[others], model.morph(marked, "mi", "high")[others])
    for job in (innocent, submit(cluster, beats[:4])):
        assert_same_morphs(job.result(timeout=60), model.morph(beats[:4], "mi", "high"))
    assert sabotage.PRIVATE_TEXT not in cluster.logs()
