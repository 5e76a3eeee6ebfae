"""The deployment files are validated, and their commands run as local processes.

Only what a container engine would map is changed: mount paths, host names, ports and the GPU.
"""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml
from support.certificates import Authority
from support.checks import assert_same_morphs
from support.processes import fetch, free_port
from support.programs import program

import ekgmorph
from ekgmorph.jobs.local_stack import Child

DEPLOY = Path(__file__).parents[2] / "deploy"
CHART = DEPLOY / "helm/ekgmorph"
REQUIRED = (
    "service.image=service,worker.image=worker,service.tlsSecret=tls,redis.passwordSecret=redis"
)
READY = {
    "redis": "eady to accept connections",
    "service": "listening on",
    "worker": "worker ready on",
}


def image(target):
    """The Dockerfile's settings for one target, each the last value that it is given."""
    text = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")
    stages = dict(
        re.findall(r"FROM \S+ AS (\w+)\n(.*?)(?=^FROM|\Z)", text, re.DOTALL | re.MULTILINE)
    )
    lines = re.findall(r"^([A-Z]+) (.*)", stages["base"] + stages[target], re.MULTILINE)
    variables = [
        word.split("=", 1) for key, rest in lines if key == "ENV" for word in shlex.split(rest)
    ]
    return dict(lines) | {"ENV": dict(variables)}


class Machine:
    def __init__(self, folder):
        self.folder, self.children = folder, []
        self.authority = Authority(folder / "ca")
        self.cert, self.key = self.authority.issue("tls")
        self.ports = {"6379": free_port(), "50051": free_port()}
        redis_programs = Path(program("redis-server")).parent
        self.path = f"{Path(program('ekgmorph')).parent}:{redis_programs}:{os.environ['PATH']}"
        for mount in ("data", "store"):
            (folder / mount).mkdir()

    def local(self, text):
        mounts = {"/data": "data", "/store": "store", "/run/secrets/": "ca/", "/tls/": "ca/"}
        places = {name: f"{self.folder}/{own}" for name, own in mounts.items()}
        places |= {
            "0.0.0.0": "127.0.0.1",
            "//redis:": "//127.0.0.1:",
            "a-redis.default.svc": "127.0.0.1",
        }
        places |= {"cuda": "cpu", **self.ports}
        return re.sub("|".join(map(re.escape, places)), lambda found: str(places[found[0]]), text)

    def start(self, role, command, variables, target=None):
        """Gives the environment that it runs in."""
        built = image(target) if target else {"ENV": {}, "ENTRYPOINT": "[]"}
        command = json.loads(built["ENTRYPOINT"]) + (command or json.loads(built["CMD"]))
        self.ports["9090"] = free_port()
        environment = {
            name: self.local(value) for name, value in (built["ENV"] | variables).items()
        }
        environment["PATH"] = self.path
        log = self.folder / f"{len(self.children)}.log"
        self.children.append(
            Child(role, list(map(self.local, command)), READY[role], environment, log)
        )
        self.children[-1].wait_until_ready()
        return environment

    def run(self, command, environment):
        return subprocess.check_output(list(map(self.local, command)), env=environment, text=True)

    def check_and_drain(self, service, model, beats):
        token = self.run(["ekgmorph", "tokens", "create", "ward"], service).strip()
        with ekgmorph.connect(
            service["EKGMORPH_LISTEN"], token=token, ca=self.authority.path
        ) as client:
            morphs = client.submit(beats[:3], "age", by=2).result(60)
        assert_same_morphs(morphs, model.morph(beats[:3], "age", by=2))
        for child in reversed(self.children):
            child.stop()
            assert child.process.returncode == 0


@pytest.fixture
def machine(tmp_path):
    yield (made := Machine(tmp_path))
    for child in reversed(made.children):
        child.stop()


def test_the_compose_file_runs(machine, model, beats):
    secrets = {"REDIS_PASSWORD": "a secret", "TLS_CERT": machine.cert, "TLS_KEY": machine.key}
    command = [
        program("docker-compose"),
        "-f",
        DEPLOY / "compose.yaml",
        "--profile",
        "gpu",
        "config",
    ]
    config = subprocess.check_output(command, env=os.environ | secrets, text=True)
    services = yaml.safe_load(config.replace("$$", "$"))["services"]

    redis = machine.start("redis", services["redis"]["command"], services["redis"]["environment"])
    machine.run(services["redis"]["healthcheck"]["test"][1:], redis)
    started = {}
    for name in ("service", "worker", "gpu-worker"):
        own, role = services[name], name.removeprefix("gpu-")
        built = image(own["build"]["target"])
        assert built["USER"] == "10001"
        started[name] = machine.start(
            role, own.get("command"), own["environment"], own["build"]["target"]
        )
        machine.run(json.loads(built["HEALTHCHECK"].partition("CMD ")[2]), started[name])
    machine.check_and_drain(started["service"], model, beats)


def rendered(tmp_path, *values):
    flags = [f"--set={value}" for value in (REQUIRED, *values)]
    subprocess.run([program("helm"), "lint", "--strict", CHART, *flags], check=True)
    command = [
        program("helm"),
        "template",
        "a",
        CHART,
        "--namespace",
        "default",
        "--kube-version",
        "1.33.0",
    ]
    objects = list(filter(None, yaml.safe_load_all(subprocess.check_output([*command, *flags]))))
    standard = [own for own in objects if not own["apiVersion"].startswith("keda")]
    (tmp_path / "objects.yaml").write_text(yaml.safe_dump_all(standard))
    subprocess.run(
        [program("kubernetes-validate"), "--strict", tmp_path / "objects.yaml"], check=True
    )
    return {(own["kind"], own["metadata"]["name"]): own["spec"] for own in objects}


def container(spec):
    (only,) = spec["template"]["spec"]["containers"]
    given = {"secretKeyRef": "a secret", "resourceFieldRef": "1"}
    values = {
        v["name"]: v["value"] if "value" in v else given[next(iter(v["valueFrom"]))]
        for v in only["env"]
    }
    return only, values


def test_the_helm_chart_runs(machine, model, beats, tmp_path):
    objects = rendered(tmp_path, "settings.EKGMORPH_MAX_JOB_INPUTS=2000000")
    redis, variables = container(objects["StatefulSet", "a-redis"])
    at_redis = machine.start("redis", redis["command"], variables)
    machine.run(redis["readinessProbe"]["exec"]["command"], at_redis)

    def start(role):
        own, variables = container(objects["Deployment", f"a-{role}"])
        environment = machine.start(role, own["args"], variables, own["image"])
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            assert (
                fetch(environment["EKGMORPH_MONITOR_LISTEN"], own[probe]["httpGet"]["path"])[0]
                == 200
            )
        return environment

    scaler = objects["ScaledObject", "a-worker"]
    count = ["redis-cli", "-p", "6379", "ZCARD", scaler["triggers"][0]["metadata"]["listName"]]
    service = start("service")
    token = machine.run(["ekgmorph", "tokens", "create", "ward"], service).strip()
    with ekgmorph.connect(
        service["EKGMORPH_LISTEN"], token=token, ca=machine.authority.path
    ) as client:
        job = client.submit(beats[:3], "age", by=2)
        assert (scaler["minReplicaCount"], machine.run(count, at_redis).strip()) == (0, "1")
        start("worker")
        job.wait(60)
        assert machine.run(count, at_redis).strip() == "0"
    assert container(objects["Deployment", "a-worker"])[0]["resources"]["limits"] == {
        "nvidia.com/gpu": 1
    }
    machine.check_and_drain(service, model, beats)


def test_the_chart_with_an_external_redis_s3_and_certificates(tmp_path):
    objects = rendered(
        tmp_path,
        "redis.external.address=cache:6380,redis.external.caSecret=ca,service.auth=certificate",
        "store.s3=s3://bucket/jobs,store.s3Secret=aws,archivesClaim=ekgs,worker.gpu=false",
        "networkPolicy.egress[0].ports[0].port=443",
    )
    assert not {"StatefulSet", "PersistentVolumeClaim"} & {kind for kind, _ in objects}
    variables = container(objects["Deployment", "a-service"])[1]
    assert variables["EKGMORPH_REDIS_URL"] == "rediss://cache:6380/0"
    assert variables["EKGMORPH_CLIENT_CA"] == "/tls/ca.crt"
