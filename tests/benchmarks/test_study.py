import sys

import pytest

from tests.support.scripts import run


def test_the_suite_and_the_pools_play_the_same_agents(tmp_path):
    pytest.importorskip("mujoco")
    flags = "--agents", "2", "--episodes", "2", "--repeats", "1", "--unbatched"
    printed = run([sys.executable, "-m", "benchmarks.study", *flags], tmp_path).stdout
    rows = [line.split(" | ") for line in printed.splitlines()[2:5]]
    ours, *theirs = (int(row[4].replace(",", "")) for row in rows)
    assert theirs == pytest.approx([ours, ours], rel=0.3)
