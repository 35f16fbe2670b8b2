"""What a user or an environment wrote is shown as text, and steers nothing."""

import json
import uuid
import warnings
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import pytest
from rich.console import Console

import evalfleet as ef
from evalfleet.cli import model_source
from evalfleet.cli.top_view import Snapshot, view
from tests.cli.quirks import ESCAPES

TOY = "--env test/SeedEcho-v0 --episodes 2"


def assert_harmless(text):
    assert text.replace("\n", "").isprintable()
    assert r"\x1b]0;title\x07" in text


def words_in(svg):
    return [text.text for text in ElementTree.parse(svg).iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.parametrize("command", ["evaluate", "compare toy.safetensors"])
def test_an_environments_exception_cannot_steer_the_terminal(evalfleet, command):
    said = evalfleet(f"{command} toy.safetensors --env test/Shouts-v0 --episodes 1", 1).output
    assert_harmless(said)
    assert "[bold]before" in said


@pytest.mark.parametrize(
    ("line", "status"),
    [
        (f"evaluate '{ESCAPES}' {TOY}", 0),
        (f"compare '{ESCAPES}' toy.safetensors {TOY}", 0),
        (f"evaluate '{ESCAPES}' {TOY} --vecnormalize toy.safetensors", 2),
        (f"plot '{ESCAPES}'", 1),
    ],
    ids=["evaluate", "compare", "usage error", "error"],
)
def test_nor_can_a_files_name(evalfleet, line, status):
    ef.save_model(ESCAPES, ef.MLP(), [0, 0])
    assert_harmless(evalfleet(line, status).output)


def test_nor_can_a_warning(evalfleet, monkeypatch):
    def load(path):
        warnings.warn(ESCAPES, RuntimeWarning, stacklevel=1)
        return ef.load(path)

    monkeypatch.setattr(model_source, "load", load)
    said = evalfleet(f"evaluate toy.safetensors {TOY}").stderr
    assert said.startswith("Warning: ")
    assert_harmless(said)


def test_top_shows_markup_and_escape_codes_as_text():
    status = ef.FleetStatus(evaluators=(ef.EvaluatorStatus(id=f"[/red]{ESCAPES}"),))
    console = Console(width=200, color_system=None)
    with console.capture() as capture:
        console.print(view(Snapshot(0, status, []), Snapshot(1, status, [])))
    assert_harmless(capture.get())
    assert "[/red]" in capture.get()


def test_a_plot_shows_names_as_they_were_written(evalfleet, service, service_fleet):
    names, across = [f"{start}{uuid.uuid4().hex[:8]}" for start in (r"$\foo$", "_")], r"$\bar$"
    for name in names:
        service_fleet.publish(name, ef.MLP(), [0, 0], metadata={across: 1})
        service_fleet.evaluate("test/SeedEcho-v0", f"{name}@1", episodes=2)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        evalfleet(
            f"plot '{names[0]}' {names[1]} --x '{across}' --out a.svg --connect {service.address}"
        )
    assert {*names, across} <= {*words_in("a.svg")}


def test_a_plots_title_is_text(evalfleet):
    result = json.loads(evalfleet(f"evaluate toy.safetensors {TOY} --json").stdout)
    Path("a.json").write_text(json.dumps(result | {"env": "$\\foo$\x1b"}))
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        evalfleet("plot a.json --out a.svg")
    assert r"$\foo$\x1b" in words_in("a.svg")
