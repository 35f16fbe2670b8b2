"""A pool whose two evaluators have different versions of an `--env-module`."""

import subprocess

import numpy as np
import pytest

import evalfleet as ef
from tests.faults.test_metrics import total, watched
from tests.fleet import versions
from tests.support.cluster import Cluster, clean_environment, evalfleet_command
from tests.support.waiting import eventually

HOMING = """
import numpy as np
import evalfleet as ef

def advance(env, action):
    env.x += float(action[0])
    return -abs(env.x), False

def observe(env):
    return (env.x,)

class Homing(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-5, 5)
        return np.float32(observe(self)), {}

    def step(self, action):
        reward, terminated = advance(self, action)
        return np.float32(observe(self)), reward, terminated, False, {}

gymnasium.register("Homing-v0", Homing, max_episode_steps=5)
"""
ONLY_THE_SECOND = """
gymnasium.register("Rare-v0", Paying)
ef.register_compiled("Homing-v0", advance=advance, observe=observe, state={"x": (-9, 9)})
"""


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("mixed")) as cluster:
        _, cluster.scrape = watched(cluster.add_scheduler)
        first = versions.add_evaluator(cluster, 10, HOMING, wait=False)
        second = versions.add_evaluator(cluster, 20, HOMING + ONLY_THE_SECOND)
        cluster.software = {10: versions.software_of(first.wait_until_ready())}
        cluster.software[20] = versions.software_of(second)
        cluster.fleet = cluster.connect()
        # A refusal makes the scheduler count its evaluators, as it otherwise would in a moment.
        with pytest.raises(ef.InvalidJobError):
            cluster.fleet.num_params("Absent-v0", ef.MLP())
        yield cluster


def test_one_version_scores_each_job_and_the_result_names_it(pool):
    jobs = [
        pool.fleet.submit("Paying-v0", ef.MLP(), np.zeros((200, 2)), env_kwargs=kwargs)
        for kwargs in ({"seconds": 0.001, "note": note} for note in range(4))
    ]
    for job in jobs:
        (reward,) = set(job.result(120).fitness)
        assert job.result().software == job.status().software == pool.software[reward]


def test_the_stored_score_names_the_software(pool):
    pool.fleet.publish("payer", ef.MLP(), np.zeros(2))
    result = pool.fleet.evaluate("Paying-v0", "payer@1", episodes=4)
    (score,) = eventually(lambda: pool.fleet.models.curve("payer"))
    assert score.software == result.software == pool.software[result.fitness[0]]


def test_like_jobs_keep_to_one_version_and_so_does_a_race(pool):
    options = {"env_kwargs": {"note": "series"}, "episodes": 16}
    race = pool.fleet.race("Paying-v0", ef.MLP(), np.zeros((4, 2)), best=1, **options)
    (reward,) = set(race.returns[~np.isnan(race.returns)])
    assert race.software == pool.software[reward]
    for _ in range(10):
        assert pool.fleet.evaluate("Paying-v0", ef.MLP(), [0, 0], **options).fitness == reward


def test_the_evaluator_that_has_the_environment_runs_the_job(pool):
    for note in range(6):
        kwargs = {"note": note}
        assert pool.fleet.num_params("Rare-v0", ef.MLP(), env_kwargs=kwargs) == 2
        result = pool.fleet.evaluate("Rare-v0", ef.MLP(), np.zeros((20, 2)), env_kwargs=kwargs)
        assert set(result.fitness) == {20}
    assert total(pool.scrape(), "job_moves_total", "refused")


@pytest.mark.parametrize("engine", ["auto", "compiled"])
def test_the_evaluator_that_can_compile_the_environment_runs_the_job(pool, engine):
    for steps in (2, 3, 4, 5, 5, 5):
        result = pool.fleet.evaluate("Homing-v0", ef.MLP(), [0, 0], max_steps=steps, engine=engine)
        assert (result.engine, result.software) == ("compiled", pool.software[20])


def test_a_job_that_all_refuse_fails_with_each_reason(pool):
    with pytest.raises(ef.InvalidJobError, match=r"^env: 'Absent-v0' is not registered"):
        pool.fleet.evaluate("Absent-v0", ef.MLP(), [0, 0])
    with pytest.raises(ef.InvalidJobError) as caught:
        pool.fleet.evaluate("Rare-v0", ef.MLP(), [0, 0, 0])
    assert f"{pool.software[10][:12]}: env: 'Rare-v0' is not registered" in str(caught.value)
    assert f"{pool.software[20][:12]}: weights: expected shape (1, 2)" in str(caught.value)


def test_the_operator_sees_how_the_evaluators_differ(pool):
    command = evalfleet_command("status", "--connect", pool.address)
    said = subprocess.check_output(command, env=clean_environment(), text=True)
    differences = [line.split() for line in said.splitlines() if "#" in line]
    assert sorted(words[:2] for words in differences) == sorted(
        [software[:12], "paying"] for software in pool.software.values()
    )
    assert total(pool.scrape(), "pool_software") == 2
