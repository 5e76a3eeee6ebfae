"""The blinded test, taken in a real browser with scripted answers."""

import itertools
import json
import re

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys
from support.browser import chromium
from support.checks import run_cli
from support.processes import wait_for

import ekgmorph
from ekgmorph.study.scoring import wilson_interval

ARROWS = {"left": Keys.ARROW_LEFT, "right": Keys.ARROW_RIGHT}
OTHER = {"left": "right", "right": "left"}


def build(cohort, bundle, out, *flags, status=0):
    options = ["--model", bundle, "--outcome", "t_wave", "--feature", "<b>T wave</b>", "--out", out]
    return run_cli("study", cohort / "records", *options, *flags, status=status)


@pytest.fixture(scope="module")
def study(tmp_path_factory, cohort, mlp_bundle):
    build(
        cohort,
        mlp_bundle,
        folder := tmp_path_factory.mktemp("study"),
        "--trials",
        4,
        "--seed",
        70707,
    )
    return folder, json.loads((folder / "key.json").read_text())


def test_nothing_in_the_page_gives_an_answer_away(study, cohort, mlp_bundle):
    folder, key = study
    page = (folder / "study.html").read_text()
    assert not re.search(
        r"site\d|\.hea|reconstruct|morphed (up|down)|synthetic|70707|correct", page
    )
    shown = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])["trials"]
    assert {(*trial, np.shape(trial["beats"])) for trial in shown} == {
        ("question", "sheet", "beats", (2, 3, 238))
    }

    trials = key["trials"]
    cases = [(trial["task"], trial["kind"], trial["correct"]) for trial in trials]
    assert sorted(map(cases.count, set(cases))) == [2] * 16
    assert len({trial[name] for trial in trials for name in ("real_id", "synthetic_from_id")}) == 64
    assert sum(a[1] != b[1] for a, b in itertools.pairwise(cases)) > 15

    model = ekgmorph.load_model(mlp_bundle)
    for trial, pair in zip(trials, shown, strict=True):
        beats = np.array(pair["beats"])[:, [1, 0, 2], ::3] / 1000
        correct, wrong = beats if trial["correct"] == "left" else beats[::-1]
        if trial["task"] == "low or high":
            assert correct[2, 58] > wrong[2, 58]
        else:
            real = model.beats(cohort / "records" / trial["real_id"]).signal[0]
            assert np.abs(correct - real).mean() < np.abs(wrong - real).mean()


def test_a_seed_repeats_a_study_and_too_few_recordings_are_refused(
    study, cohort, mlp_bundle, tmp_path
):
    build(cohort, mlp_bundle, tmp_path / "same", "--trials", 4, "--seed", 70707)
    assert (tmp_path / "same/study.html").read_text() == (study[0] / "study.html").read_text()
    assert "lower --trials" in build(cohort, mlp_bundle, tmp_path / "large", status=1).stderr


def test_two_readers_answer_by_keyboard_across_a_reload_and_are_scored(study, tmp_path):
    folder, key = study
    right = [trial["correct"] for trial in key["trials"]]
    fooled = [
        OTHER[t["correct"]] if t["kind"] == "morphed up" else t["correct"] for t in key["trials"]
    ]
    with chromium(tmp_path) as browser:

        def press(*keys):
            ActionChains(browser).send_keys(*keys).perform()

        def text(id_):
            return browser.find_element("id", id_).text

        browser.get((folder / "study.html").as_uri())
        press(
            "sure",
            Keys.ENTER,
            ARROWS[OTHER[right[0]]],
            Keys.BACKSPACE,
            *map(ARROWS.get, right[:20]),
        )
        browser.refresh()
        assert (text("progress"), text("question")) == (
            "sure: 20 of 32 answered",
            "Which beat shows more <b>T wave</b>?",
        )
        sides = [browser.find_element("id", side).get_attribute("innerHTML") for side in ARROWS]
        assert len({side.rpartition(" d=")[0] for side in sides}) == 1 < len(set(sides))
        press(*map(ARROWS.get, right[20:]), Keys.ARROW_LEFT, "s")
        wait_for((tmp_path / "answers-sure.json").exists)
        press(Keys.ESCAPE, "fooled", Keys.ENTER, *map(ARROWS.get, fooled), "s")
        wait_for((tmp_path / "answers-fooled.json").exists)
        assert not browser.get_log("browser")

    files = sorted(tmp_path.glob("answers-*.json"))
    lines = run_cli("study", "score", folder / "key.json", *files).stdout.splitlines()
    cells = {
        tuple(row[:2]): row[2:] for row in ([c.strip() for c in x.split("|")[1:-1]] for x in lines)
    }
    assert cells["real or synthetic", "morphed up"] == [
        "0% [0% to 49%] of 4",
        "100% [51% to 100%] of 4",
        "50% [22% to 78%] of 8",
    ]
    assert cells["low or high", "morphed down"][2] == "100% [68% to 100%] of 8"
    assert (
        "two files"
        in run_cli("study", "score", folder / "key.json", files[0], files[0], status=1).stderr
    )
    files[0].write_text(files[0].read_text().replace(key["study"], "another"))
    assert (
        "another study" in run_cli("study", "score", folder / "key.json", files[0], status=1).stderr
    )


def test_wilsons_interval_matches_newcombes_worked_example():
    assert wilson_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
