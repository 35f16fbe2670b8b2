from dataclasses import replace

import pytest

from benchmarks.race import race
from benchmarks.roster import CONTESTANTS
from benchmarks.workloads import WORKLOADS


@pytest.mark.parametrize("name", ["any-env", "lander"])
def test_the_bare_loop_replays_the_episodes_that_the_pool_plays(tmp_path, name):
    workload = replace(WORKLOADS[name], candidates=5)
    entries = race(workload, [CONTESTANTS["bare"], CONTESTANTS["pool"]], 1, tmp_path, print)
    bare, pool = (entry.rounds[0][0] for entry in entries)
    assert (bare.steps, bare.mean_return) == (pool.steps, pytest.approx(pool.mean_return))
