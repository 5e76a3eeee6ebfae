"""Changing models, watching the deployment, and restoring it from a backup."""

import json
import os
import re
import shutil
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families
from support import sabotage
from support.checks import assert_same_morphs, run_cli
from support.processes import Cluster, fetch, free_port, kill, pool_child, restart, wait_for
from support.programs import program

import ekgmorph
from ekgmorph import errors
from ekgmorph.model.bundle import make_bundle, read_bundle, write_bundle

ROOT = Path(__file__).parents[2]


def version(folder, note, **files):
    """The shipped model under another digest."""
    bundle = read_bundle()
    graphs = {name: bundle.files[name] for name in bundle.manifest.files} | files
    made = make_bundle(msgspec.structs.replace(bundle.manifest, provenance={"note": note}), graphs)
    write_bundle(made, folder / note)
    return folder / note, made.digest


def test_a_model_swap_under_load_fails_no_request(cluster, model, beats, tmp_path):
    (tmp_path / "site").mkdir()
    shutil.copy(sabotage.__file__, tmp_path / "site/sitecustomize.py")
    cluster.service()
    cluster.worker(environment={"PYTHONPATH": str(tmp_path / "site")})
    good, new_digest = version(tmp_path, "good")
    broken, _ = version(tmp_path, "broken", **{"predictor_gradient.onnx": b"not a graph"})
    unfit, unfit_digest = version(tmp_path, sabotage.UNFIT_NOTE)
    seen, enough = [], threading.Event()

    def keep_calling():
        while not enough.wait(0.05):
            morphs = impatient.morph(beats[:2], "age", by=3, timeout=60)
            assert set(morphs.status) == {"reached"}
            seen.append(morphs.origin.model_digest)

    def operate(*arguments, status=0):
        return run_cli("models", *arguments, env=cluster.environment, status=status).stderr

    with ekgmorph.connect(cluster.address, retry_s=0) as impatient, ThreadPoolExecutor(3) as pool:
        callers = [pool.submit(keep_calling) for _ in range(3)]
        try:
            assert "1 workers warmed it up" in operate("add", good)
            wait_for(lambda: seen[-1:] == [new_digest])
            assert "cannot be run" in operate("add", broken, status=1)
            assert "cannot run the bundle" in operate("add", unfit, status=1)
            assert [served.digest for served in impatient.models()] == [new_digest]
            with pytest.raises(errors.NotFoundError):
                impatient.predict(beats[:1], model=unfit_digest)
            assert impatient.morph(beats[0], "age", by=1, model=model.digest).devices == ("cpu",)
            operate("rollback", "ptbxl")
            wait_for(lambda: seen[-1] == model.digest)
        finally:
            enough.set()
        assert [caller.result() for caller in callers] == [None] * 3
    assert seen[0] == model.digest
    assert "none to roll back" in operate("rollback", "ptbxl", status=1)


def test_status_metrics_and_probes_tell_the_truth(cluster, beats):
    at_service, at_worker = (f"127.0.0.1:{free_port()}" for _ in range(2))
    cluster.service(monitor_listen=at_service)

    def metrics():
        families = text_string_to_metric_families(fetch(at_service, "/metrics")[1])
        return {
            (s.name, *s.labels.values()): s.value for family in families for s in family.samples
        }

    job = cluster.client.submit(beats[:100], "age", by=2)
    assert fetch(at_service, "/readyz")[0] == 200
    assert (metrics()["ekgmorph_unfinished_chunks",], metrics()["ekgmorph_workers",]) == (2, 0)
    assert "2 batch chunks wait" in run_cli("status", env=cluster.environment).stdout
    worker = cluster.worker(monitor_listen=at_worker, stall_seconds=2)
    job.wait(60)
    wait_for(lambda: metrics()["ekgmorph_morphs_total", "reached"] == 100)
    found = metrics()
    assert found["ekgmorph_batch_morphs_sum", "batch"] == 100
    assert found["ekgmorph_queued_seconds_count", "batch"] == 2
    assert (
        found["ekgmorph_queued_seconds_sum", "batch"]
        > found["ekgmorph_compute_seconds_sum", "batch"]
        > 0
    )
    assert found["ekgmorph_calls_total", "SubmitJob", "OK"] == 1
    status = json.loads(run_cli("status", "--server", cluster.address, "--json").stdout)
    assert [(own["device"], own["morphs"]) for own in status["workers"]] == [("cpu", "100")]

    monitoring = "".join(path.read_text() for path in (ROOT / "deploy/monitoring").iterdir())
    assert set(re.findall(r"ekgmorph_\w+", monitoring)) <= {key[0] for key in found}

    assert fetch(at_worker, "/readyz")[0] == 200
    os.kill(child := pool_child(worker), signal.SIGSTOP)
    wait_for(lambda: fetch(at_worker, "/livez")[0] == 503)
    os.kill(child, signal.SIGCONT)
    wait_for(lambda: fetch(at_worker, "/livez")[0] == 200)

    kill(cluster.redis_server)
    wait_for(lambda: fetch(at_service, "/readyz")[0] == 503)
    assert [fetch(at, "/livez")[0] for at in (at_service, at_worker)] == [200, 200]
    assert (metrics()["ekgmorph_ledger_up",], fetch(at_worker, "/readyz")[0]) == (0, 503)
    restart(cluster.redis_server)
    wait_for(lambda: fetch(at_service, "/readyz")[0] == 200)
    cluster.store.rename(cluster.folder / "unmounted")
    wait_for(lambda: "store" in fetch(at_service, "/readyz")[1])


def test_alert_rules_and_dashboard_queries_are_valid_and_documented(tmp_path):
    panels = json.loads((ROOT / "deploy/monitoring/dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    rules = [{"record": f"panel{number}", "expr": expr} for number, expr in enumerate(queries)]
    (tmp_path / "panels.yaml").write_text(yaml.dump({"groups": [{"name": "a", "rules": rules}]}))
    alerts = ROOT / "deploy/monitoring/alerts.yaml"
    subprocess.run(
        [program("promtool"), "check", "rules", alerts, tmp_path / "panels.yaml"], check=True
    )
    manual = (ROOT / "docs/operations.md").read_text()
    assert [
        name for name in re.findall(r"alert: (\w+)", alerts.read_text()) if name not in manual
    ] == []


def test_a_backup_taken_mid_job_restores_and_finishes(cluster, model, beats, tmp_path):
    """The steps are those of docs/operations.md."""
    redis_cli, backup = program("redis-cli", "redis-server"), tmp_path / "backup"
    _, worker = cluster.start()
    job = cluster.client.submit(beats, "age", by=2)
    wait_for(lambda: job.status().finished_inputs and cluster.leased())
    backup.mkdir()
    url = cluster.environment["EKGMORPH_REDIS_URL"]
    subprocess.run([redis_cli, "-u", url, "--rdb", backup / "dump.rdb"], check=True)
    job.wait(60)
    kill(worker)
    shutil.copytree(cluster.store, backup / "store")

    with Cluster(tmp_path / "new", ("--dir", str(backup)), store=backup / "store") as restored:
        restored.redis.config_set("appendonly", "yes")
        restored.redis.config_set("appendfsync", "always")
        restored.start()
        morphs = restored.client.job(job.id).result(60)
        assert_same_morphs(morphs, model.morph(beats, "age", by=2))
