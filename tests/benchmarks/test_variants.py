from dataclasses import replace

import pytest

from benchmarks.race import race
from benchmarks.roster import CONTESTANTS
from benchmarks.targets import TARGETS
from benchmarks.workloads import WORKLOADS
from tests.support.populations import skip_without_mujoco


def first_calls(name, logs):
    """Each variant's timed call on a tiny job, once every target has a verdict."""
    candidates = min(WORKLOADS[name].candidates, 2)
    workload = replace(WORKLOADS[name], candidates=candidates, episodes=2, calls=1, scale=0.3)
    skip_without_mujoco(workload.env)
    entries = race(workload, list(CONTESTANTS.values()), 1, logs, print)
    verdicts = {target.judge(entries).verdict for target in TARGETS if target.workload == name}
    assert verdicts
    assert verdicts <= {"met", "missed"}, [log.read_text() for log in logs.iterdir()]
    return {entry.contestant.removeprefix("options:"): entry.rounds[0][0] for entry in entries}


def test_hoppers_variants_play_the_plain_jobs_episodes(tmp_path):
    calls = first_calls("options-hopper", tmp_path)
    for name in ("info", "xml_file"):
        assert calls[name].mean_return == pytest.approx(calls["plain"].mean_return, rel=0.01)


@pytest.mark.parametrize(
    "name", ["own-function", "own-module", "own-compiled", "onnx-mlp", "onnx-graph"]
)
def test_a_users_policy_plays_the_same_episodes_on_both_sides(tmp_path, name):
    ours, theirs = first_calls(name, tmp_path).values()
    assert ours.steps == theirs.steps
    assert ours.mean_return == pytest.approx(theirs.mean_return, rel=0.01)


def test_pendulums_variants_count_the_steps_that_they_take(tmp_path):
    calls = first_calls("options-pendulum", tmp_path)
    steps = {name: call.steps for name, call in calls.items()}
    assert steps == dict.fromkeys(calls, 4 * 200) | {"stint": 4 * 500}
    assert calls["new_statistics"].mean_return != calls["same_statistics"].mean_return
