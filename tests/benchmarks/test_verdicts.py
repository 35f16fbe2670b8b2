"""The benchmark's arithmetic, on made-up timings."""

import pytest

from benchmarks import chart, check, report
from benchmarks.records import Call, Entry
from benchmarks.roster import CONTESTANTS
from benchmarks.targets import HEADLINE, TARGETS, Deadline, Target, headline_contestants
from benchmarks.workloads import WORKLOADS
from tests.support.populations import skip_without_mujoco

MACHINE = {"processor": "Abacus", "cores": 2, "python": "3"}


def entries(workload, **seconds):
    return [Entry(workload, name, rounds=[[Call(s, 1000, 0.0)]]) for name, s in seconds.items()]


def test_a_target_is_judged_against_the_fastest_peer_and_needs_them_all():
    target = Target("hopper", ["pool", "envpool"], 1.6)
    run = entries("hopper", service=1.0, pool=2.0, envpool=1.5)
    assert target.judge(run)[-2:] == ("1.5x envpool", "missed")
    assert target.judge(run[:2]).verdict == "not measured"


@pytest.mark.parametrize(("seconds", "verdict"), [(1.9, "met"), (2.1, "missed")])
def test_less_time_is_better(seconds, verdict):
    run = entries("round-trip", service=seconds, ray_empty=1.0)
    assert Target("round-trip", ["ray_empty"], 1 / 2).judge(run).verdict == verdict
    assert Deadline("round-trip", 2, "service").judge(run).verdict == verdict


def test_a_whole_run_reports_every_target_and_charts_its_rates(tmp_path):
    run = [
        entry
        for contestant in CONTESTANTS.values()
        for workload in contestant.workloads
        for entry in entries(workload, **{contestant.name: 0.5})
    ]
    table = report.as_markdown(run, MACHINE)
    assert table.count("| met |") + table.count("| missed |") == len(TARGETS)
    (tmp_path / "results.json").write_text(report.as_json(run, MACHINE))
    chart.draw(tmp_path / "results.json", tmp_path / "chart.svg")
    drawn = (tmp_path / "chart.svg").read_text()
    assert all(text in drawn for text in (*chart.TITLES.values(), *chart.NAMES.values(), "2 k"))


def test_a_headline_run_has_the_contestants_of_its_targets_and_no_others():
    run = [
        entry
        for workload in WORKLOADS
        for name in headline_contestants(workload)
        if workload in CONTESTANTS[name].workloads
        for entry in entries(workload, **{name: 0.5})
    ]
    assert {target.judge(run).verdict for target in HEADLINE} <= {"met", "missed"}
    assert headline_contestants("any-env") == {"service", "local", "pool", "bare"}
    assert not headline_contestants("long")


@pytest.mark.parametrize("name", ["pendulum", "cartpole", "hopper", "cheetah", "checkpoint"])
def test_the_peers_policies_are_evalfleets(name):
    skip_without_mujoco(WORKLOADS[name].env)
    assert check.agrees(WORKLOADS[name])
