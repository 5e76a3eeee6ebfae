"""`ekgmorph morph` on folders, here and on a server."""

import json
import shutil
import signal
import subprocess

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pydicom.examples
import pytest
from support.checks import EKGMORPH, assert_same_morphs, run_cli
from support.processes import wait_for
from support.simulation import simulate, write_wfdb

import ekgmorph
from ekgmorph.errors import ForbiddenError

READ_FLAGS = ["--rate", 500, "--unit", "uV", "--leads", ",".join(simulate().leads)]


@pytest.fixture
def root(server, tmp_path):
    """A fresh folder under one of the server's archive roots."""
    folder = server.folder.parent / "root" / tmp_path.name
    folder.mkdir()
    return folder


def fill_mixed(folder):
    write_wfdb(folder / "ward/Quillfeather", simulate())
    write_wfdb(folder / "ward/cut", simulate()).with_suffix(".dat").write_bytes(bytes(100))
    shutil.copy(pydicom.examples.get_path("waveform"), folder / "cart.dcm")
    np.save(folder / "stack.npy", [1000 * simulate(seed=n).signal for n in (1, 2)])
    np.savetxt(folder / "table.csv", 1000 * simulate(seed=3).signal.T, "%.0f", ";")


def test_mixed_formats_give_the_same_folder_by_every_route(server, root, tmp_path, model):
    fill_mixed(root)
    uploaded = shutil.copytree(root, tmp_path / "not-under-a-root")
    flags = ["--outcome", "age,mi", "--to", "p95", *READ_FLAGS]
    printed = run_cli("morph", root, *flags, "--out", tmp_path / "here")
    run_cli("morph", root, *flags, "--out", tmp_path / "listed", "--server", server.address)
    run_cli("morph", uploaded, *flags, "--out", tmp_path / "sent", "--server", server.address)
    assert "'ward/cut.hea' failed" in printed.stderr

    archive = ekgmorph.Archive(root, rate_hz=500, unit="uV", leads=simulate().leads)
    for outcome in ("age", "mi"):
        expected = model.morph(archive, outcome, "p95")
        assert expected.ids == [
            "cart.dcm",
            "stack.npy#0",
            "stack.npy#1",
            "table.csv",
            "ward/Quillfeather.hea",
            "ward/cut.hea",
        ]
        assert [bool(reason) for reason in expected.reasons] == [False] * 5 + [True]
        for name in ("here", "listed", "sent"):
            assert_same_morphs(ekgmorph.open_results(tmp_path / name, outcome), expected)
    assert "Quillfeather" not in server.logs()

    table = tmp_path / "here/table.parquet"
    assert (
        pd.read_parquet(table)["id"].tolist()
        == pl.read_parquet(table)["id"].to_list()
        == expected.ids * 2
    )
    assert duckdb.execute(
        "select count(*) from read_parquet(?) where status = 'failed'", [str(table)]
    ).fetchone() == (2,)


@pytest.mark.parametrize("remote", [False, True])
def test_a_cohort_by_group_under_pseudonyms(server, cohort, mlp_bundle, tmp_path, remote):
    (tmp_path / "key").write_text("a key of more than sixteen bytes\n")
    where = (
        ["--server", server.address, "--model", "three-leads"]
        if remote
        else ["--model", mlp_bundle]
    )
    run_cli(
        *(
            "morph",
            cohort / "records",
            "--outcome",
            "t_wave",
            "--by",
            0.1,
            "--from",
            "p10:p60",
            *where,
        ),
        *("--group-by", "wide", "--table", cohort / "labels.csv"),
        *("--pseudonym-key", tmp_path / "key", "--out", tmp_path / "out"),
    )
    model = ekgmorph.load_model(mlp_bundle)
    labels = pd.read_csv(cohort / "labels.csv").sort_values("recording")
    scores = model.predict(cohort / "records")["t_wave"]
    percentiles = model.outcomes["t_wave"].predictor.reference.percentiles
    inside = (scores >= percentiles[10]) & (scores < percentiles[60])
    table = pd.read_parquet(tmp_path / "out/table.parquet")
    assert table["input"].tolist() == np.flatnonzero(inside).tolist()
    assert table["group"].fillna("").tolist() == labels["wide"][inside].fillna("").tolist()
    assert table["id"].str.fullmatch("[0-9a-f]{32}").all()
    for group in ("yes", "no"):
        stored, morphs = (
            f(tmp_path / "out", group=group) for f in (ekgmorph.open_summary, ekgmorph.open_results)
        )
        assert stored.count == len(morphs) == (table["group"] == group).sum()
        np.testing.assert_allclose(stored.std, morphs.summary.std, atol=1e-6)


@pytest.mark.parametrize("remote", [False, True])
def test_a_killed_run_resumes_and_is_never_mixed_with_another(
    server, cohort, model, tmp_path, remote
):
    files = sorted((cohort / "records").rglob("*.hea")) * 5
    (tmp_path / "list.txt").write_text("\n".join(map(str, files)))
    out = tmp_path / "out"
    command = [
        "morph",
        "--list",
        tmp_path / "list.txt",
        "--outcome",
        "mi",
        "--out",
        out,
        "--to",
        "high",
    ]
    command += ["--server", server.address] if remote else []

    def saved_rows():
        saved = out / "unfinished.json"
        return saved.exists() and json.loads(saved.read_text())["extents"]["mi"]["rows"]

    jobs = len(list(server.client.jobs()))
    with subprocess.Popen([*EKGMORPH, *map(str, command)], stderr=subprocess.DEVNULL) as run:
        wait_for(saved_rows)
        run.send_signal(signal.SIGSTOP)
        assert "another run is writing" in run_cli(*command, status=1).stderr
        run.kill()
    assert "unfinished run with another" in run_cli(*command, "--frames", 5, status=1).stderr

    # Work that is already saved is not done again, so this mark survives.
    with (out / "outcomes/mi/beats.npy").open("r+b") as beats:
        beats.seek(128)
        beats.write(np.float32(7).tobytes())
    run_cli(*command)
    morphs = ekgmorph.open_results(out)
    assert morphs.starts[0, 0, 0] == 7
    assert morphs.ids == [str(path) for path in files]
    expected = model.morph(files[:240], "mi", "high")
    assert_same_morphs(morphs[1:240], expected[1:])
    np.testing.assert_allclose(morphs.scores, np.tile(expected.scores, (5, 1)), rtol=5e-3)
    assert len(list(server.client.jobs())) == jobs + remote
    assert "never overwritten" in run_cli(*command, status=1).stderr


def test_a_mistyped_command_does_not_take_the_folder(server, cohort, tmp_path):
    command = [
        "morph",
        cohort / "records/site0/r0000.hea",
        "--to",
        "high",
        "--out",
        tmp_path,
        "--server",
        server.address,
    ]
    assert "unknown outcome 'bb'" in run_cli(*command, "--outcome", "bb", status=1).stderr
    run_cli(*command, "--outcome", "bbb")


def test_the_server_reads_only_under_its_roots(server, root, tmp_path):
    outside = write_wfdb(tmp_path / "outside/r", simulate())
    write_wfdb(root / "inside", simulate())
    (root / "folder").symlink_to(outside.parent)
    (root / "link.hea").symlink_to(outside)
    write_wfdb(root / "r", simulate()).with_suffix(".dat").unlink()
    (root / "r.dat").symlink_to(outside.with_suffix(".dat"))
    morphs = server.client.submit(root, "age", by=3).result(60)
    assert morphs.ids == ["inside.hea", "link.hea", "r.hea"]
    assert ["outside the server's archive roots" in reason for reason in morphs.reasons] == [
        False,
        True,
        True,
    ]

    with ekgmorph.connect(server.address) as client:
        client.archive_roots = ("/",)  # a client that doesn't keep to the roots
        for named in (outside.parent, root / "folder", f"{root}/*/../../..", [outside]):
            with pytest.raises(ForbiddenError, match="archive roots"):
                client.submit(named, "age", by=3)
