"""Store what this version writes, for every later one to open: `python tests/releases/freeze.py`.

Run it for each release that changes a stored format. The data are simulated.
"""

import base64
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from support.checks import run_cli
from support.processes import Cluster, kill
from support.simulation import write_cohort

import ekgmorph

CONFIG = """
name = "frozen"
data = {labels = "labels.csv", recordings = "records", calibration_share = 0.2}
beat.leads = ["II", "V1"]
outcomes.wide.kind = "binary"
outcomes.t_mv = {kind = "numeric", unit = "mV"}
predictor = {architecture = "mlp", mlp_hidden = [12], conv_channels = 8, judge = false, epochs = 25}
vae = {latents = 6, hidden = [8], epochs = 5}
"""
READERS = {
    b"string": lambda redis, key: [redis.get(key)],
    b"hash": lambda redis, key: [x for pair in redis.hgetall(key).items() for x in pair],
    b"set": lambda redis, key: sorted(redis.smembers(key)),
    b"zset": lambda redis, key: [
        x for name, at in redis.zrange(key, 0, -1, withscores=True) for x in (b"%d" % at, name)
    ],
}
WRITERS = {b"string": b"SET", b"hash": b"HSET", b"set": b"SADD", b"zset": b"ZADD"}


def ledger_commands(redis):
    """As commands, since a dump file opens only in a Redis as new as the one that wrote it."""
    for key in sorted(set(redis.keys("ekgmorph:*")) - {b"ekgmorph:workers"}):
        words = WRITERS[kind := redis.type(key)], key, *READERS[kind](redis, key)
        yield [base64.b64encode(word).decode() for word in words]


def main():
    out = Path(__file__).with_name(ekgmorph.__version__)
    out.mkdir()
    with tempfile.TemporaryDirectory() as name:
        write_cohort(work := Path(name), 240)
        (work / "a.toml").write_text(CONFIG)
        run_cli("train", work / "a.toml", "--out", out / "bundle")
        model = ekgmorph.load_model(out / "bundle")
        beats = model.sample(3)
        morphs = model.morph(beats, "t_mv", by=0.05, frames=3, keep_ms=(-60, 60))
        morphs.save(out / "results")
        with Cluster(work / "cluster", models=out / "bundle") as cluster:
            _, worker = cluster.start()
            course = {"by": 0.05, "frames": 3, "keep_ms": (-60, 60)}
            cluster.client.submit(beats, "t_mv", request_id="done", **course).wait(60)
            kill(worker)
            cluster.client.submit(beats, "t_mv", request_id="waiting", **course)
            (out / "ledger.json").write_text(json.dumps(list(ledger_commands(cluster.redis))))
            shutil.copytree(cluster.store, out / "store")
    expected = {"frames": morphs.frames[:], "scores": morphs.scores, "std": morphs.summary.std}
    np.savez(out / "expected.npz", beats=beats, **expected, **model.predict(beats))


if __name__ == "__main__":
    main()
