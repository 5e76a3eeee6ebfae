"""Archives and the store in a real S3-compatible server on loopback."""

import os

import pytest
from support.checks import assert_same_morphs, run_cli
from support.processes import Cluster, free_port, kill, wait_for
from support.programs import program
from support.simulation import simulate, write_wfdb

import ekgmorph
from ekgmorph.errors import UnavailableError
from ekgmorph.jobs.local_stack import Child


@pytest.fixture
def s3(tmp_path):
    """The folder behind the bucket `hospital`, the server, and the variables that reach it."""
    rclone = program("rclone")
    (tmp_path / "s3/hospital").mkdir(parents=True)
    address = f"127.0.0.1:{free_port()}"
    command = [
        rclone,
        "serve",
        "s3",
        str(tmp_path / "s3"),
        "--addr",
        address,
        "--auth-key",
        "test-id,test-secret",
    ]
    command += ["--config", os.devnull, "--dir-cache-time", "0", "--log-file", "/dev/stdout"]
    server = Child("S3 server", command, "Starting s3 server", os.environ)
    try:
        server.wait_until_ready()
        yield (
            tmp_path / "s3/hospital",
            server,
            {
                "AWS_ENDPOINT_URL": f"http://{address}",
                "AWS_ALLOW_HTTP": "true",
                "AWS_ACCESS_KEY_ID": "test-id",
                "AWS_SECRET_ACCESS_KEY": "test-secret",
                "AWS_REGION": "us-east-1",
            },
        )
    finally:
        kill(server)


def test_an_archive_and_a_store_in_s3(s3, tmp_path, model, beats):
    bucket, s3_server, variables = s3
    for number in range(4):
        write_wfdb(bucket / f"ekgs/ward {number % 2}/r{number}", simulate(seed=number))
    (bucket / "ekgs/ward 1/r3.dat").unlink()
    write_wfdb(bucket / "ekgs-private/r", simulate())
    expected = model.morph(bucket / "ekgs", "age", by=5)
    assert expected.status.tolist() == ["reached"] * 3 + ["failed"]

    settings = {"store": "s3://hospital/store", "archive_roots": "s3://hospital/ekgs"}
    with Cluster(tmp_path / "cluster", environment=variables, **settings) as cluster:
        cluster.start()
        for name, flags in {
            "here": ["s3://hospital/ekgs/"],
            "glob": ["s3://hospital/ekgs/*/r?.hea"],
            "there": ["s3://hospital/ekgs", "--server", cluster.address],
        }.items():
            run_cli(
                "morph",
                *flags,
                "--outcome",
                "age",
                "--by",
                5,
                "--out",
                tmp_path / name,
                env=cluster.environment,
            )
            assert_same_morphs(ekgmorph.open_results(tmp_path / name), expected)

        job = cluster.client.submit(beats[:300], "age", by=5)
        assert_same_morphs(job.result(60), model.morph(beats[:300], "age", by=5))
        assert len(list((bucket / "store/jobs" / job.id).iterdir())) == 4
        job.delete()
        wait_for(lambda: not list((bucket / "store/jobs").glob(f"{job.id}/*")))

        kill(s3_server)
        with (
            ekgmorph.connect(cluster.address, retry_s=0) as client,
            pytest.raises(UnavailableError, match="S3"),
        ):
            client.submit(beats[:1], "age", by=5)
