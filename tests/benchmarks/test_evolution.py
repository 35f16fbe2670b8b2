import sys

import pytest

from tests.support.scripts import run


def test_the_service_and_the_pool_score_the_same_generation(tmp_path):
    pytest.importorskip("mujoco")
    command = [sys.executable, "-m", "benchmarks.evolution", "--generations", "1", "--every", "1"]
    printed = run(command, tmp_path).stdout
    (row,) = (line.split(" | ") for line in printed.splitlines() if line.startswith("| 1 |"))
    ours, theirs = (int(steps.replace(",", "")) for steps in row[3].split(", "))
    assert ours == pytest.approx(theirs, rel=0.1)
    assert "times as long" in printed


def test_novelty_is_timed_on_a_full_archive(tmp_path):
    pytest.importorskip("mujoco")
    command = [sys.executable, "-m", "benchmarks.novelty", "--rounds", "1", "--archive", "200"]
    assert "On an archive of 200, a generation took" in run(command, tmp_path).stdout
