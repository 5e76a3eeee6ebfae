"""The report, in a real browser."""

import io
from dataclasses import replace

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select
from support.browser import chromium
from support.checks import run_cli
from support.processes import wait_for
from support.simulation import Heart, edited, simulate

import ekgmorph
from ekgmorph.errors import InputError
from ekgmorph.report import plots

HOSTILE = "</script><img src=x onerror=\"document.title='run'\">&amp; {{ 1 }} $x^$"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser")) as running:
        yield running


@pytest.fixture(scope="module")
def morphs(model):
    good = [replace(simulate(Heart(t_mv=0.2 + n / 20)), id=f"{HOSTILE}{n}") for n in range(4)]
    flat = replace(edited(simulate(), lambda signal: signal[7].fill(0)), id=HOSTILE)
    return model.morph([*good, flat], "bbb", "high")


def part(browser, name):
    return browser.find_element("css selector", f"[data-part={name}]")


def test_the_player_follows_its_controls_and_text_stays_text(browser, morphs, tmp_path):
    morphs.save(tmp_path)
    run_cli("report", tmp_path)
    browser.get((tmp_path / "report.html").as_uri())

    def trace(kind):
        return browser.find_element("css selector", f"path.{kind}").get_attribute("d")

    before, after = morphs.measurements.qrs_ms[0]
    assert f"QRS widens from {before:.0f} to {after:.0f} ms" in part(browser, "sentence").text
    assert float(part(browser, "score").text) == pytest.approx(morphs.scores[0, -1], rel=0.01)
    assert part(browser, "used").text.endswith("100%")
    assert "by the judge" in part(browser, "outcomes").text
    last = trace("morphed")
    part(browser, "frame").send_keys(Keys.HOME)
    assert trace("morphed") == trace("original") != last
    assert f"QRS, ms {before:.0f} {before:.0f}" in part(browser, "intervals").text
    part(browser, "play").click()
    wait_for(lambda: trace("morphed") == last and part(browser, "play").text == "Play")

    # Lead I: 0.79 s at 25 mm/s, and the beat's own height at 10 mm/mV.
    points = [list(map(float, p.split())) for p in trace("original").split("M")[1].split("L")]
    across, down = (max(axis) - min(axis) for axis in zip(*points, strict=True))
    assert across == pytest.approx(19.75, abs=0.02)
    assert down == pytest.approx(
        10 * (morphs.starts[0, 0].max() - morphs.starts[0, 0].min()), rel=0.05
    )
    Select(part(browser, "order")).select_by_value("cabrera")
    labels = [label.text for label in browser.find_elements("css selector", "svg text")]
    assert labels[::4] == ["aVL", "I", "-aVR"]

    assert Select(part(browser, "morph")).options[2].text == f"{HOSTILE}2"
    assert browser.find_element("css selector", ".failures").text.startswith(
        f"{HOSTILE} lead V2 is flat"
    )
    assert browser.title == "ekgmorph report"
    images = browser.find_elements("tag name", "img")
    assert [image.get_property("naturalWidth") > 0 for image in images] == [True] * 3
    assert not browser.execute_script("return performance.getEntriesByType('resource')")
    assert not browser.get_log("browser")


def test_a_folder_reports_with_no_bundle_and_with_nothing_reached(
    browser, mlp_bundle, morphs, tmp_path
):
    ekgmorph.load_model(mlp_bundle).morph(simulate(), "t_wave", by=0.1).save(tmp_path / "a")
    browser.get(ekgmorph.write_report(tmp_path / "a").as_uri())
    assert part(browser, "sentence").text
    assert "--model" in browser.find_element("tag name", "body").text
    morphs[4].save(tmp_path / "b")
    browser.get(ekgmorph.write_report(tmp_path / "b").as_uri())
    assert "is flat" in browser.find_element("tag name", "body").text
    assert not browser.get_log("browser")
    with pytest.raises(InputError, match="no morph of 'nobody'"):
        ekgmorph.write_report(tmp_path / "a", ids=["nobody"])


def test_the_figures_hold_the_summarys_own_numbers(morphs):
    summary = morphs.summary
    assert (
        plots.plot_mean_change(summary, morphs.spec).axes[2].lines[-1].get_ydata()
        == summary.mean[2]
    ).all()
    assert (plots.plot_spectrum(summary).axes[0].lines[0].get_ydata() == summary.eigenvalues).all()
    figure = plots.plot_morph(morphs, 1, cabrera=True)
    assert figure.get_suptitle().startswith("QRS widens")
    figure.savefig(io.BytesIO())
