"""What the commands report of `info`, and of an engine that did not apply."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

import evalfleet as ef
import tests.cli.quirks  # noqa: F401
from tests.support.cluster import ENVS
from tests.support.runs import config

SPARSE = "evaluate toy.safetensors --env test/Sparse-v0 --episodes 20"
PYTHON_ENV = "test/ActionEcho-v0"


def means(evalfleet, flags):
    """Each value's mean, which the table and the JSON agree on, and the share of odd seeds."""
    document = json.loads(evalfleet(f"{SPARSE} {flags} --json").stdout)
    found = {name: summary["mean"] for name, summary in document["info_summaries"].items()}
    rows = [line.split()[:2] for line in evalfleet(f"{SPARSE} {flags}").stdout.splitlines()]
    assert all([name, f"{mean:.5g}"] in rows for name, mean in found.items())
    odd = np.mean(np.array(document["seeds"]) % 2)
    assert 0 < odd < 1
    return found, odd


def test_an_episode_that_reports_no_success_and_no_cost_had_none(evalfleet):
    flags = "--info is_success --info cost=sum"
    found, odd = means(evalfleet, flags)
    assert found == pytest.approx({"is_success": odd, "cost": 6 * odd})
    rows = list(csv.DictReader(evalfleet(f"{SPARSE} {flags} --csv").stdout.splitlines()))
    assert all(float(row["info.is_success"]) == int(row["seed"]) % 2 for row in rows)


def test_another_value_is_summed_up_over_the_episodes_that_gave_it(evalfleet):
    found, odd = means(evalfleet, "--info height")
    assert found == {"height": 7}
    said = evalfleet(f"{SPARSE} --info height").stderr
    assert f"over the {round(20 * odd)} of 20 episodes that gave it" in said


def test_a_name_can_have_several_reductions(evalfleet):
    found, odd = means(evalfleet, "--info cost=sum --info cost=max --info cost=sum")
    assert found == pytest.approx({"cost:sum": 6 * odd, "cost:max": 4})


def test_a_vector_has_a_row_and_a_column_for_each_element(evalfleet):
    assert means(evalfleet, "--info place")[0] == {"place[0]": 3, "place[1]": 2}
    heading = evalfleet(f"{SPARSE} --info place --csv").stdout.splitlines()[0]
    assert heading.endswith(",info.place[0],info.place[1]")


def test_a_mistyped_name_gets_a_warning_with_the_names_seen_and_no_number(evalfleet):
    done = evalfleet(f"{SPARSE} --info is_sucess")
    assert "is_sucess" not in done.stdout
    assert done.stderr.startswith("Warning: ")
    assert "is_success" in done.stderr


@pytest.fixture
def reason(inline_fleet):
    reason = inline_fleet.evaluate(PYTHON_ENV, ef.MLP(), [0, 0]).fallback
    assert reason
    return reason


@pytest.mark.parametrize("command", ["evaluate", "compare toy.safetensors"])
def test_a_fallback_is_printed_and_is_in_the_json(evalfleet, reason, command):
    line = f"{command} toy.safetensors --env {PYTHON_ENV} --episodes 2"
    assert evalfleet(line).stdout.count(reason) == 1
    assert json.loads(evalfleet(f"{line} --json").stdout)["fallback"] == reason
    line += " --engine gymnasium"
    assert "faster engine" not in evalfleet(line).output
    assert json.loads(evalfleet(f"{line} --json").stdout)["fallback"] is None


def test_a_fallback_stays_out_of_the_csv(evalfleet, reason):
    done = evalfleet(f"evaluate toy.safetensors --env {PYTHON_ENV} --episodes 2 --csv")
    assert (len(done.stdout.splitlines()), done.stderr.count(reason)) == (3, 1)


@pytest.mark.parametrize("optimiser", ["mu+lambda", "race", "ga"])
def test_evolve_prints_a_fallback_once(evalfleet, reason, optimiser):
    Path("c.json").write_text(json.dumps(config(optimiser, env=PYTHON_ENV, generations=2)))
    shown = evalfleet(f"evolve c.json --out run --workers 1 --env-module {ENVS}").stdout
    assert shown.count(reason) == 1
