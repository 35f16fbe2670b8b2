import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalfleet.spec import planning
from evalfleet.spec.job import AcceptedJob, seeds_of
from evalfleet.spec.options import JobSpec
from evalfleet.spec.report import Outcomes, Report
from evalfleet.spec.weights import WeightsRef
from tests.support.populations import LINEAR


def job_of(candidates, episodes, num_params=1, **options):
    spec = JobSpec(env="CartPole-v1", policy=LINEAR, episodes=episodes, **options)
    return AcceptedJob("id", spec, WeightsRef("digest", candidates, num_params))


def tasks_of(job, workers, seconds_an_episode):
    """Each task, as a fleet that finishes them in order would be given them."""
    planner, tasks, finished = planning.Planner(), [], 0
    while True:
        planned = tasks[-1].stop if tasks else 0
        tasks += planner.plan(job, planned, len(tasks) - finished, workers)
        assert len(tasks) - finished <= 2 * max(workers, 1)
        if finished == len(tasks):
            return tasks
        size = len(tasks[finished])
        planner.learn(job, Report(Outcomes.blank(size), seconds=size * seconds_an_episode))
        finished += 1


@given(st.integers(1, 50), st.integers(1, 20), st.integers(0, 9), st.floats(0, 10), st.booleans())
def test_tasks_hold_each_episode_once_with_its_own_row_and_seed(
    candidates, episodes, workers, cost, independent
):
    job = job_of(candidates, episodes, independent_seeds=independent)
    matrix = np.arange(candidates, dtype=np.float32).reshape(-1, 1)
    rows, seeds = [], []
    for task in tasks_of(job, workers, cost):
        batch = job.batch(task, matrix[job.rows_of(task)])
        for part in map(batch.part, planning.split(range(len(batch)), 3)):
            rows += part.weights[part.rows, 0].tolist()
            seeds += part.seeds.tolist()
    assert rows == np.arange(candidates).repeat(episodes).tolist()
    assert seeds == seeds_of(job.spec, range(job.total)).tolist()


def test_tasks_are_sized_from_measured_cost_and_shrink_toward_the_end():
    sizes = [len(task) for task in tasks_of(job_of(1000, 100), 2, seconds_an_episode=2**-10)]
    assert sizes[:4] == [1] * 4
    assert abs(sizes[4] * 2**-10 - planning.LONGEST_SECONDS) < 0.01
    assert sizes[4:] == sorted(sizes[4:], reverse=True)
    assert abs(sizes[-2] * 2**-10 - planning.SHORTEST_SECONDS) < 0.01


@pytest.mark.parametrize(("candidates", "episodes", "size"), [(1, 64, 16), (1, 8, 4), (64, 1, 1)])
def test_a_task_has_the_episodes_of_a_candidate_that_are_faster_together(
    candidates, episodes, size
):
    planner, job = planning.Planner(), job_of(candidates, episodes)
    planner.learn(job, Report(Outcomes.blank(1), "gymnasium", seconds=1, batch=16))
    assert {len(task) for task in planner.plan(job, 0, 0, workers=2)} == {size}


def test_a_task_of_large_rows_carries_few():
    tasks = tasks_of(job_of(500, 1, num_params=2**20), 2, seconds_an_episode=1e-6)
    assert max(map(len, tasks)) * 4 * 2**20 == planning.MOST_WEIGHT_BYTES


@pytest.mark.parametrize(("seconds", "tasks"), [(0.003, 1), (0.005, 2), (0.11, 10)])
def test_a_short_job_is_shared_among_only_as_many_workers_as_pay(seconds, tasks):
    job, planner = job_of(1000, 1), planning.Planner()
    planner.learn(job, Report(Outcomes.blank(1000), seconds=seconds))
    assert len(planner.plan(job, 0, 0, workers=256)) == tasks


def test_tasks_lengthen_in_a_large_fleet_so_that_their_rate_does_not_grow():
    job, planner = job_of(100_000, 100), planning.Planner()
    planner.learn(job, Report(Outcomes.blank(100), seconds=12.5))
    for workers in (1_000, 10_000):
        first = planner.plan(job, 0, 0, workers)[0]
        assert workers / (len(first) / 8) == pytest.approx(1 / planning.HANDLING_SECONDS)


@given(st.integers(0, 2000))
def test_a_window_is_refilled_before_a_worker_runs_out_of_tasks(workers):
    full = 2 * max(workers, 1)
    refills = [n for n in range(full) if planning.is_time_to_refill(n, workers)]
    assert refills[0] == 0
    assert np.diff([*refills, full]).max() <= max(workers, 1)
    assert len(refills) <= 2 * planning.REFILLS_A_ROUND
