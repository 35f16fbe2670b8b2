"""The report, in Chromium."""

import base64
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import pytest
from selenium import webdriver

from tests.study.agents import save

HOSTILE = ['<img src=x onerror="document.title=1">', r"$\frac{$ {{7*7}} &lt;", "_名前"]
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage"
)


@pytest.fixture
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not chromium or not driver:
        pytest.skip("chromium or chromedriver is not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        opened.set_network_conditions(offline=True, latency=0, throughput=0)
        yield opened


def test_the_report_stands_alone_and_shows_names_as_text(suite, browser, monkeypatch):
    monkeypatch.setitem(matplotlib.rcParams, "text.usetex", True)  # As a user's own settings may
    for number, name in enumerate(HOSTILE, 1):
        for step in 1, 2:
            save(f"logs/{name}/m_{step}_steps.safetensors", number * step / 9, algorithm=name)
    Path("logs/<b>broken.zip").touch()
    study = suite("""logs --env-kwargs '{"sutton_barto_reward": false}'""")
    browser.get(Path(shutil.move("out/report.html", "alone.html")).absolute().as_uri())

    def each(selector, value="e.innerText"):
        return browser.execute_script(
            f"return [...document.querySelectorAll(arguments[0])].map(e => {value})", selector
        )

    assert browser.get_log("browser") == []
    assert browser.title == "evalfleet study"
    assert each("#agents td.name") == list(study.agents)
    assert each("#curves .algorithm") == sorted(HOSTILE)
    for agent, row in zip(study.agents.values(), each("#agents tr")[1:], strict=True):
        assert (agent["error"] or f"{agent['summary']['mean']:.1f}") in row
        assert agent["error"] or 'env_kwargs={"sutton_barto_reward": false}' in row
    assert f"{study.summary['algorithms'][0]['iqm']['value']:.3f}" in each("#algorithms tr")[1]
    assert "only one training run" in each("#notes")[0]
    assert each("script, link, iframe, object") == []
    assert each("img", "e.closest('section').id") == ["algorithms", "profiles", "curves"]
    assert all(width > 300 for width in each("img", "e.naturalWidth"))
    kind, _, content = each("img", "e.src")[0].partition(",")
    assert kind == "data:image/svg+xml;base64"
    labels = set(ElementTree.fromstring(base64.b64decode(content)).itertext())
    assert set(HOSTILE[1:]) <= labels
