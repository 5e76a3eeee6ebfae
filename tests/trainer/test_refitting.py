"""A DR-VAE for someone else's predictor, with no labels."""

import numpy as np
import pytest
from support.checks import run_cli
from support.networks import Weighted
from support.simulation import simulated_beats

import ekgmorph
from ekgmorph import BeatSpec
from ekgmorph.leads import STANDARD_LEADS
from ekgmorph_trainer.config import DataConfig, TrainConfig, VaeConfig
from ekgmorph_trainer.importing import import_predictor
from ekgmorph_trainer.training import train

SPEC = BeatSpec()
NOTCH_LEAD, NOTCH_SAMPLES = 4, slice(46, 51)


def test_the_dr_vae_finds_a_planted_notch_and_the_vae_does_not(tmp_path):
    """Beats vary loudly in many smooth ways. Only a 30 uV notch, in half of them, is scored."""
    rng, notch = np.random.default_rng(0), np.zeros(SPEC.shape)
    # A fourth difference, so that the predictor, which matches it, is blind to the smooth waves.
    notch[NOTCH_LEAD, NOTCH_SAMPLES] = np.array([-1, 4, -6, 4, -1]) / 6
    waves = np.cos(np.outer(np.arange(6), np.linspace(0, np.pi, 80)))
    beats = simulated_beats(32_000, SPEC) + rng.normal(0, 0.02, (32_000, 8, 6)) @ waves
    beats += 0.03 * rng.integers(2, size=(32_000, 1, 1)) * notch + rng.normal(0, 0.002, beats.shape)
    import_predictor(
        Weighted(notch / np.square(notch).sum()), "notch", tmp_path / "base", output="value"
    )
    (tmp_path / "records").mkdir()
    for number, stack in enumerate(np.split(beats.astype(np.float32), 40)):
        np.save(tmp_path / f"records/{number}.npy", stack)

    def share_in_the_notch(beta):
        data = DataConfig(
            recordings=str(tmp_path / "records"), rate_hz=100, unit="mV", leads=SPEC.leads
        )
        vae = VaeConfig(latents=12, hidden=(), beta=beta, epochs=2)
        places = {"out": str(tmp_path / f"beta{beta}"), "work": str(tmp_path / "work")}
        train(
            TrainConfig(
                data=data,
                vae=vae,
                predictors_from=str(tmp_path / "base"),
                against=("notch",),
                **places,
            )
        )
        morphs = ekgmorph.load_model(places["out"]).morph(
            beats[:100], "notch", by=0.01, direction="gradient"
        )
        energy = np.square((morphs.frames[:, -1] - morphs.frames[:, 0]).mean(axis=0))
        return energy[NOTCH_LEAD, NOTCH_SAMPLES].sum() / energy.sum()

    shares = share_in_the_notch(100), share_in_the_notch(0)
    print("share of the mean morph's energy in the notch, DR-VAE and VAE:", shares)
    assert shares[0] > 0.5
    assert shares[1] < 0.05


def test_fine_tuning_against_a_strip_predictor_picks_its_own_beta(tmp_path, cohort, mlp_bundle):
    weights = np.zeros((12, 1000))
    weights[10] = 1
    description = {
        "input": "strip",
        "rate": 250,
        "leads": STANDARD_LEADS,
        "unit": "mV",
        "samples": 1000,
    }
    import_predictor(
        Weighted(weights),
        "area",
        tmp_path / "base",
        model=mlp_bundle,
        output="value",
        **description,
    )
    (tmp_path / "a.toml").write_text(
        'predictors_from = "base"\nagainst = ["area"]\n'
        f'[data]\nrecordings = "{cohort / "records"}"\n'
        '[vae]\nfine_tune = true\nbeta = "auto"\nleast_r2 = 0.995\nepochs = 3\n'
    )
    assert "chose beta" in run_cli("train", tmp_path / "a.toml").stderr
    assert (tmp_path / "bundle-beta.png").read_bytes().startswith(b"\x89PNG")
    model = ekgmorph.load_model(tmp_path / "bundle")
    *others, chosen = model.networks.manifest.provenance["betas"]
    assert chosen["score_kept"] >= 0.995
    assert all(other["score_kept"] < 0.995 for other in others if other["beta"] < chosen["beta"])
    assert len(model.networks.latent_covariance) == 10
    for outcome in ("area", "t_wave"):
        morphs = model.morph(cohort / "records/site0/r000*", outcome, "p70")
        assert np.mean(morphs.status == "reached") == pytest.approx(1)
