"""Who gets in, with real certificates and a Redis that itself needs TLS and a password."""

import json
import shutil
import subprocess
from pathlib import Path

import grpc
import pydicom.examples
import pytest
from google.protobuf import descriptor_pool, message_factory
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from support.certificates import Authority
from support.checks import assert_same_morphs, run_cli
from support.processes import Cluster, free_port, wait_for
from support.programs import program
from support.simulation import simulate, write_wfdb

import ekgmorph
from ekgmorph import errors
from ekgmorph.jobs.callers import Callers
from ekgmorph.jobs.connections import connect_redis
from ekgmorph.jobs.settings import read_settings
from ekgmorph.jobs.wakeups import make_celery

ROOT = Path(__file__).parents[2]
PASSWORD = "p@ss:w/rd#1"


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    """A service that takes tokens, another that takes certificates, and a worker."""
    folder = tmp_path_factory.mktemp("secure")
    authority = Authority(folder / "ca")
    cert, key = authority.issue("server")
    for ward in ("ours", "theirs"):
        write_wfdb(folder / f"archive/{ward}/r", simulate())
    settings = {"tls_cert": cert, "tls_key": key, "archive_roots": folder / "archive"}
    redis_tls = {"cert": cert, "key": key, "ca": authority.path, "password": PASSWORD}
    with Cluster(folder, redis_tls=redis_tls, audit_log=folder / "audit", **settings) as cluster:
        cluster.authority, cluster.by_certificate = authority, f"127.0.0.1:{free_port()}"
        mutual = {"auth": "certificate", "client_ca": authority.path}
        for child in [
            cluster.service(wait=False, auth="token"),
            cluster.service(wait=False, listen=cluster.by_certificate, **mutual),
            cluster.worker(wait=False),
        ]:
            child.wait_until_ready()
        yield cluster


def operate(secure, *arguments, **keywords):
    return run_cli(*arguments, env=secure.environment, **keywords)


def new_token(secure, caller):
    return Callers(secure.redis).create_token(caller)[1]


def connect(secure, caller, **grant):
    Callers(secure.redis).change_grant(caller, **grant)
    token = new_token(secure, caller)
    return ekgmorph.connect(secure.address, token=token, ca=secure.authority.path, retry_s=0)


def channel(secure, address, cert=None, key=None):
    files = (
        Path(path).read_bytes() if path else None for path in (secure.authority.path, key, cert)
    )
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(*files))


@pytest.fixture(scope="module")
def methods(secure):
    """Every RPC that the server itself says it has."""
    with channel(secure, secure.by_certificate, *secure.authority.issue("lister")) as opened:
        database = ProtoReflectionDescriptorDatabase(opened)
        pool = descriptor_pool.DescriptorPool(database)
        found = [
            m for name in database.get_services() for m in pool.FindServiceByName(name).methods
        ]
    assert {"SubmitJob", "DeleteOperation", "Check", "ServerReflectionInfo"} <= {
        m.name for m in found
    }
    return found


def status_of(opened, method, token="", **fields):
    request = message_factory.GetMessageClass(method.input_type)(**fields).SerializeToString()
    call = opened.stream_stream(f"/{method.containing_service.full_name}/{method.name}")
    headers = [("authorization", f"Bearer {token}")] * bool(token)
    try:
        next(call(iter([request]), metadata=headers, timeout=20), None)
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


def test_no_token_and_a_revoked_token_are_refused_on_every_rpc(secure, methods):
    token = operate(secure, "tokens", "create", "ward 7").stdout.strip()
    with channel(secure, secure.address) as opened:
        assert "UNAUTHENTICATED" not in {status_of(opened, method, token) for method in methods}
        listed = operate(secure, "tokens", "list").stdout
        (id_,) = [line.split()[0] for line in listed.splitlines() if line.endswith("ward 7")]
        operate(secure, "tokens", "revoke", id_)
        for sent in ("", token, "ekg_guess", id_):
            assert {status_of(opened, method, sent) for method in methods} == {"UNAUTHENTICATED"}
    stored = b"".join(p.read_bytes() for p in (secure.folder / "redis").rglob("*") if p.is_file())
    assert b"ward 7" in stored
    assert token.encode() not in stored + (listed + secure.logs()).encode()


def test_no_certificate_and_an_untrusted_one_are_refused_on_every_rpc(secure, methods, tmp_path):
    for files in ((), Authority(tmp_path / "other").issue("lister")):
        with channel(secure, secure.by_certificate, *files) as opened:
            assert {status_of(opened, method) for method in methods} == {"UNAVAILABLE"}
    operate(secure, "callers", "set", "left", "--blocked")
    with channel(secure, secure.by_certificate, *secure.authority.issue("left")) as opened:
        assert {status_of(opened, method) for method in methods} == {"PERMISSION_DENIED"}


def test_a_client_refuses_a_server_that_it_cannot_trust(secure, tmp_path):
    for ca in (Authority(tmp_path / "other").path, ""):
        with (
            ekgmorph.connect(
                secure.address, token=new_token(secure, "a"), ca=ca, retry_s=0
            ) as client,
            pytest.raises(errors.UnavailableError, match="check EKGMORPH_CA"),
        ):
            client.models()


def test_another_callers_job_is_absent_on_every_rpc(secure, methods, model, beats):
    cert, key = secure.authority.issue("owner")
    with (
        ekgmorph.connect(
            secure.by_certificate, ca=secure.authority.path, cert=cert, key=key
        ) as owner,
        connect(secure, "other") as other,
        channel(secure, secure.address) as opened,
    ):
        job = owner.submit(beats[:3], "age", by=2, request_id="same")
        naming = [
            m
            for m in methods
            if "name" in m.input_type.fields_by_name and m.name != "ListOperations"
        ]
        assert len(naming) >= 7
        token, name = new_token(secure, "other"), f"operations/{job.id}"
        assert {status_of(opened, method, token, name=name) for method in naming} == {"NOT_FOUND"}
        assert (list(other.jobs()), other.overview().jobs) == ([], 0)
        assert other.submit(beats[:3], "age", by=2, request_id="same").id != job.id
        assert_same_morphs(job.result(60), model.morph(beats[:3], "age", by=2))
        assert [status.id for status in owner.jobs()] == [job.id]

    records = [json.loads(line) for line in (secure.folder / "audit").read_text().splitlines()]
    done = {(r["caller"], r["message"], r["status"]) for r in records if r.get("job") == job.id}
    assert {("owner", "SubmitJob", "OK"), ("other", "DeleteOperation", "NOT_FOUND")} <= done
    lines = [json.loads(line) for line in secure.logs().splitlines() if job.id in line]
    assert {"accepted a job", "committed a chunk"} <= {line["message"] for line in lines}
    private = [secure.folder / "audit", secure.store, *secure.store.rglob("*")]
    assert not [path for path in private if path.stat().st_mode & 0o077]


def test_a_caller_reads_only_under_the_roots_granted(secure):
    archive = secure.folder / "archive"
    (archive / "ours/link").symlink_to(archive / "theirs")
    operate(secure, "callers", "set", "reader", "--roots", f"{archive / 'ours'},{secure.store}")
    with connect(secure, "reader") as client, connect(secure, "nobody") as rootless:
        assert (client.archive_roots, rootless.archive_roots) == ((str(archive / "ours"),), ())
        assert client.submit(archive / "ours", "age", by=1).result(60).ids == ["r.hea"]
        for path in ("theirs/r.hea", "ours/../theirs/r.hea", "ours/link/r.hea"):
            request = ekgmorph.v1.service_pb2.PredictRequest(
                inputs={"recordings": [{"location": f"{archive}/{path}"}]}
            )
            with pytest.raises(errors.ForbiddenError, match="archive roots"):
                client._connection.ask(client._service.Predict, request)


def test_limits_refuse_one_caller_and_leave_the_others_alone(secure, beats):
    with connect(secure, "hasty", max_calls_per_second=1) as hasty, connect(secure, "calm") as calm:
        with pytest.raises(errors.CapacityError, match="1 calls a second"):
            [hasty.models() for _ in range(50)]
        assert [len(calm.models()) for _ in range(20)] == [1] * 20
    with connect(secure, "small", max_job_inputs=3000, max_queued_inputs=3001) as small:
        many = beats[[0] * 3001]
        with pytest.raises(errors.LimitError, match="limit of 3,000 inputs") as raised:
            small.submit(many, "age", by=1)
        assert raised.value.status == "RESOURCE_EXHAUSTED"
        job = small.submit(many[1:], "age", by=1, frames=65)
        with pytest.raises(errors.CapacityError, match="3,001 unfinished inputs"):
            small.submit(many[1:], "age", by=1)
        job.cancel()
        assert small.overview().unfinished_inputs == 0
        small.submit(many[1:], "age", by=1).delete()
    wait_for(lambda: not secure.redis.exists("ekgmorph:owed"))


def test_redis_is_checked_by_the_ledger_and_by_celery(secure, tmp_path):
    for name, value in {
        "REDIS_CA": Authority(tmp_path / "other").path,
        "REDIS_PASSWORD": "no",
    }.items():
        settings = read_settings(secure.environment | {f"EKGMORPH_{name}": value})
        with (
            connect_redis(settings) as client,
            pytest.raises(Exception, match=r"CERTIFICATE|password"),
        ):
            client.ping()
        with (
            make_celery(settings).connection() as broker,
            pytest.raises(Exception, match=r"CERTIFICATE|password"),
        ):
            broker.ensure_connection(max_retries=0)
    assert make_celery(settings).conf.accept_content == ["json"]
    assert PASSWORD not in secure.logs()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--listen", "0.0.0.0:1"], "needs both encryption and authentication"),
        (["--listen", "[::]:1", "--auth", "token", "--tls-cert=", "--tls-key="], "needs both"),
        (["--auth", "certificate"], "--client-ca go together"),
        (["--tls-key", __file__], "not a PEM file"),
    ],
)
def test_an_unsafe_service_does_not_start(secure, flags, cause):
    assert cause in operate(secure, "serve", *flags, status=1, timeout=60).stderr


@pytest.fixture
def run_example(secure):
    variables = {
        "SERVER": secure.address,
        "TOKEN": new_token(secure, "it"),
        "CA": secure.authority.path,
    }
    environment = secure.environment | {f"EKGMORPH_{name}": x for name, x in variables.items()}

    def run(*command, tool):
        path = {"PATH": f"{Path(tool).parent}:{environment['PATH']}"}
        command = [*command, pydicom.examples.get_path("waveform")]
        return subprocess.check_output(command, env=environment | path, text=True, timeout=120)

    return run


def test_the_python_and_grpcurl_examples(run_example):
    said = run_example("python", ROOT / "examples/client.py", tool=program("python"))
    assert "reached: QRS from" in said
    said = run_example("sh", ROOT / "examples/grpcurl.sh", tool=program("grpcurl"))
    assert "ekgmorph.v1.MorphService" in said
    assert "STATUS_REACHED" in said


def test_the_node_example(run_example, model, tmp_path):
    folder = shutil.copytree(ROOT / "examples/node", tmp_path / "node")
    install = [program("npm", "node"), "install", "--no-audit", "--no-fund", "--ignore-scripts"]
    subprocess.run(install, cwd=folder, check=True, capture_output=True)
    said = run_example("node", folder / "client.mjs", ROOT / "proto", tool=program("node"))
    age = model.morph(pydicom.examples.get_path("waveform"), "age", by=10).scores[0, -1]
    assert said.strip() == f"STATUS_REACHED: age {age:.1f}, in frames of shape 1,17,8,80"
