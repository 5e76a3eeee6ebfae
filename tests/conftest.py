import csv
import os
from pathlib import Path

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("support")

from support.checks import run_cli  # noqa: E402
from support.processes import Cluster  # noqa: E402
from support.simulation import simulated_beats, write_cohort  # noqa: E402

import ekgmorph  # noqa: E402
from ekgmorph.model.bundle import SHIPPED  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

SMALL_CONFIG = """
[data]
labels = "labels.csv"
recordings = "records"
calibration_share = 0.2
validation_share = 0.1

[outcomes.wide]
kind = "binary"

[outcomes.t_wave]
kind = "numeric"
column = "t_mv"
unit = "mV"

[vae]
latents = 10
hidden = [32]
epochs = 5
"""


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets. Once it is named, a missing file fails rather than skips."""
    folder = os.environ.get("EKGMORPH_TEST_DATA")
    if not folder:
        pytest.skip("set EKGMORPH_TEST_DATA to run the tests on real EKGs")
    return Path(folder)


@pytest.fixture(scope="session")
def model():
    return ekgmorph.load_model(device="cpu")


@pytest.fixture(scope="session")
def beats(model):
    return simulated_beats(600, model.spec)


@pytest.fixture(scope="session")
def fold9(real_data, model):
    """PTB-XL's fold 9: its beats, and its rows of the database by the same ids."""
    with (real_data / "ptbxl/ptbxl_database.csv").open(encoding="utf-8") as table:
        rows = [row for row in csv.DictReader(table) if row["strat_fold"] == "9"]
    by_id = {str(real_data / "ptbxl" / f"{row['filename_lr']}.hea"): row for row in rows}
    return model.beats(by_id), by_id


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """A folder of 240 simulated recordings and their labels."""
    folder = tmp_path_factory.mktemp("cohort")
    write_cohort(folder, 240)
    return folder


def _train(cohort, name, more_config):
    config = cohort / f"{name}.toml"
    config.write_text(f'name = "{name}"\nout = "{name}"\n{SMALL_CONFIG}{more_config}')
    run_cli("train", config)
    return cohort / name


@pytest.fixture(scope="session")
def mlp_bundle(cohort):
    """The paper's three leads, with an MLP predictor and a convolutional judge."""
    more = """
[beat]
leads = ["v1", "II", "V5"]

[predictor]
architecture = "mlp"
mlp_hidden = [48, 24]
conv_channels = 8
epochs = 25
"""
    return _train(cohort, "three-leads", more)


@pytest.fixture(scope="session")
def fast_rate_bundle(cohort):
    """500 Hz, with a convolutional predictor."""
    more = """
[beat]
rate_hz = 500
samples = 375
anchor = 140

[predictor]
judge = false
conv_channels = 12
epochs = 15
"""
    return _train(cohort, "fast-rate", more)


@pytest.fixture(scope="session")
def server(tmp_path_factory, cohort, mlp_bundle, fast_rate_bundle):
    """Redis, a service and two workers, shared by the tests that leave them running."""
    models = f"{SHIPPED},{mlp_bundle},{fast_rate_bundle}"
    roots = f"{cohort / 'records'},{tmp_path_factory.mktemp('root', numbered=False)}"
    with Cluster(tmp_path_factory.mktemp("server"), archive_roots=roots) as running:
        children = [running.service(wait=False, models=models)]
        children += [running.worker(wait=False) for _ in range(2)]
        for child in children:
            child.wait_until_ready()
        yield running
