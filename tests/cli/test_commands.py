import csv
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.checks import EKGMORPH, assert_same_morphs, run_cli
from support.processes import descendants, wait_for
from support.simulation import simulate, write_wfdb

import ekgmorph
from ekgmorph.cli.main import main
from ekgmorph.jobs.local_stack import Child


def is_running(pid):
    state = subprocess.run(
        ["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True
    ).stdout
    return state.strip()[:1] not in ("", "Z")


def test_the_demo_goes_through_real_processes_and_stops_them(tmp_path):
    started = set()
    with subprocess.Popen(
        [*EKGMORPH, "demo"], cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as demo:
        for line in demo.stdout:
            if line.startswith("morphing"):
                started = set(descendants(demo.pid))
    assert demo.returncode == 0
    assert len(started) == 3
    assert not any(map(is_running, started))
    morphs = ekgmorph.open_results(tmp_path / "ekgmorph-demo")
    assert (morphs.ids[0], morphs.status[0], morphs.flags[0]) == ("pydicom-example", "reached", ())
    assert all("synthetic" in flags for flags in morphs.flags[1:])
    assert (tmp_path / "ekgmorph-demo/morph.png").read_bytes().startswith(b"\x89PNG")
    assert "QRS widens from" in (tmp_path / "ekgmorph-demo/report.html").read_text()


def test_without_redis_the_demo_says_so_and_still_works(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setattr("ekgmorph.cli.main.start_logging", lambda **_: None)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    main(["demo", "--out", str(tmp_path / "out")])
    assert "morphs in-process" in capsys.readouterr().out
    assert len(ekgmorph.open_results(tmp_path / "out")) == 201


def test_up_restarts_what_dies_and_keeps_jobs_between_runs(tmp_path, beats, model):
    command = [
        *EKGMORPH,
        "up",
        "--data",
        str(tmp_path / "data"),
        "--listen",
        "127.0.0.1:0",
        "--workers",
        "1",
    ]
    up = Child("stack", command, "listening on", os.environ, tmp_path / "log")
    try:
        with ekgmorph.connect(up.wait_until_ready()) as client:
            client.models()
            assert "another `ekgmorph up`" in run_cli(*command[3:], status=1).stderr
            for pid in descendants(up.process.pid):
                os.kill(pid, signal.SIGKILL)
            job = client.submit(beats[:5], "age", by=2)
            job.wait(60)
        assert "1 stored" in run_cli("status", "--data", tmp_path / "data").stdout
        socket = json.loads((tmp_path / "data/running.json").read_text())["EKGMORPH_REDIS_URL"]
        private = [Path(socket.removeprefix("unix://")).parent, *(tmp_path / "data").rglob("*.aof")]
        assert not [path for path in (*private, tmp_path / "data") if path.stat().st_mode & 0o077]
        children = descendants(up.process.pid)
        up.stop()
        assert up.process.returncode == 0
        assert not any(map(is_running, children))

        up.start()
        with ekgmorph.connect(up.wait_until_ready()) as client:
            assert_same_morphs(client.job(job.id).result(60), model.morph(beats[:5], "age", by=2))
        children = descendants(up.process.pid)
        up.process.kill()
        wait_for(lambda: not any(map(is_running, children)))
    finally:
        up.stop()


def test_predict_prints_csv_in_which_ids_stay_text(tmp_path, model, server):
    header = write_wfdb(tmp_path / "=cmd", simulate())
    (tmp_path / "b.scp").write_bytes(bytes(100))
    for where in ([], ["--server", server.address]):
        scored, failed = csv.DictReader(run_cli("predict", tmp_path, *where).stdout.splitlines())
        assert scored["id"] == "'=cmd.hea"
        assert float(scored["age"]) == pytest.approx(model.predict(header)["age"][0], rel=1e-4)
        assert (failed["age"], "SCP-ECG" in failed["reason"]) == ("", True)


def test_a_run_in_which_every_input_fails_is_an_error(tmp_path):
    (tmp_path / "a.dcm").write_bytes(b"nothing")
    flags = ["--outcome", "age", "--to", "high", "--out", tmp_path / "out"]
    assert "every input failed" in run_cli("morph", tmp_path / "a.dcm", *flags, status=1).stderr


def test_jobs_and_models(server, beats, model, tmp_path):
    job, where = server.client.submit(beats[:5], "age", by=2), ["--server", server.address]
    assert "done" in run_cli("jobs", "watch", job.id, *where).stdout
    assert run_cli("jobs", "list", *where).stdout.startswith(job.id)
    run_cli("jobs", "fetch", job.id, "--out", tmp_path, *where)
    assert_same_morphs(ekgmorph.open_results(tmp_path), job.result())
    run_cli("jobs", "delete", job.id, *where)
    assert "no job" in run_cli("jobs", "cancel", job.id, *where, status=1).stderr
    assert model.digest in run_cli("models").stdout
    assert "three-leads" in run_cli("models", "list", *where).stdout
