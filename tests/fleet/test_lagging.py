"""Slow evaluators, and tasks that take far longer than their estimate."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import evalfleet as ef
from evalfleet.spec import weights
from evalfleet.spec.job import AcceptedJob
from evalfleet.spec.options import JobSpec
from evalfleet.workers import WorkerConfig, recovery
from evalfleet.workers.inline import InlineWorker
from evalfleet.workers.worker import Newest, WorkerLost
from tests.faults.test_metrics import total, watched
from tests.support.cluster import HAZARDS
from tests.support.stage import LINEAR, STAGED, scores
from tests.support.waiting import eventually

NO_LEASE = (*STAGED, "--lease", 3600)


@pytest.mark.parametrize("stopped", ["evaluator", "worker"])
def test_a_copy_finishes_a_task_that_is_held_up_and_counts_once(cluster, stage, stopped):
    _, scrape = watched(cluster.add_scheduler, *NO_LEASE)
    first = cluster.add_evaluator(workers=1 if stopped == "evaluator" else 2)
    job = stage.submit(cluster.connect(), "HungOnce", [13, 1, 2, 3])
    eventually((stage.folder / "hung").exists)
    if stopped == "evaluator":
        first.freeze()
        cluster.add_evaluator()
    assert job.result(120).returns.tolist() == scores([13, 1, 2, 3])
    assert stage.seeds().count(13) >= 2
    assert job.status().episodes_done == total(scrape(), "episodes_total") == 4
    assert total(scrape(), "task_copies_total")
    assert not total(scrape(), "task_retries_total")


def test_a_copy_makes_way_for_a_job_that_has_not_begun(cluster, stage):
    cluster.add_scheduler(*NO_LEASE)
    cluster.add_evaluator(workers=2)
    fleet = cluster.connect()
    hung = stage.submit(fleet, "Cursed", [13, 1], {"harm": "hang"})
    eventually(lambda: stage.seeds().count(13) == 2)
    other = stage.submit(fleet, "Paced", [5], priority="low")
    assert other.result(120).returns.tolist() == scores([5])
    assert hung.status().state == "running"


@pytest.mark.parametrize("backend", ["local", "service"])
def test_an_urgent_job_does_not_wait_for_a_task_that_overruns(backend, stage, request):
    if backend == "local":
        fleet = ef.local(1, [HAZARDS])
    else:
        cluster = request.getfixturevalue("cluster")
        cluster.add_scheduler(*NO_LEASE)
        cluster.add_evaluator()
        fleet = cluster.connect()
    with fleet:
        stage.submit(fleet, "Uneven", range(500)).result(120)
        slow_seeds = range(1000, 1025)
        slow = stage.submit(fleet, "Uneven", slow_seeds, priority="low")
        stage.wait_for_start(501)
        urgent = stage.submit(fleet, "Uneven", [777], priority="high")
        began = len(stage.seeds())
        urgent.result(120)
        assert stage.seeds().index(777) - began < 8  # Each takes 0.2 s.
        assert slow.result(120).returns.tolist() == scores(slow_seeds)
        assert sorted(stage.seeds()[500:]) == [777, *slow_seeds]


@pytest.fixture(scope="module")
def worker():
    worker = InlineWorker(WorkerConfig.of(0), Newest())
    yield worker
    worker.close()


@pytest.mark.parametrize("engine", ["gymnasium", "compiled"])
@pytest.mark.parametrize(
    ("candidates", "options"),
    [
        (300, {"moments": True, "final_observations": True, "squared_actions": True}),
        (1, {"episodes": 300}),
        (2, {"episodes": 150, "env_kwargs": ef.PerCandidate([{"g": 9.0}, {"g": 11.0}])}),
    ],
    ids=["recorders", "transitions", "sweep"],
)
def test_a_task_that_is_out_of_time_gives_its_first_episodes_unchanged(
    worker, engine, candidates, options, monkeypatch
):
    monkeypatch.setattr("evalfleet.rollout.compiled.lane_runner.MOST_ROUNDS", 1)
    matrix = np.random.default_rng(0).standard_normal((candidates, 4), np.float32)
    spec = JobSpec.from_options(
        "Pendulum-v1", LINEAR, {"engine": engine, "max_steps": 3, **options}
    )
    spec = replace(spec, collect=candidates == 1)
    batch = AcceptedJob("a", spec, weights.name(matrix)).batch(range(300), matrix)
    whole, first = (
        worker.run(replace(batch, time_limit=limit), lambda: True).outcomes for limit in (np.inf, 0)
    )
    assert 0 < len(first) < len(whole) == 300
    assert not first.failed
    np.testing.assert_array_equal(first.returns, whole.returns[: len(first)])
    for name, values in whole.columns.items():
        np.testing.assert_array_equal(first.columns[name], values[: len(first)])
    for name, values in whole.all_transitions().items():
        np.testing.assert_array_equal(first.all_transitions()[name], values[: first.steps])


@pytest.mark.parametrize("time_limit", [0, np.inf])
def test_a_task_that_has_lost_a_worker_keeps_its_time_limit(worker, time_limit):
    def run(batch, wanted):
        if 13 in batch.seeds:
            raise WorkerLost("timed out", batch.seeds.tolist().index(13), final=True)
        return worker.run(batch, wanted)

    matrix = np.zeros((1, 4), np.float32)
    spec = JobSpec(
        env="Pendulum-v1", policy=LINEAR, engine="gymnasium", max_steps=1, seeds=range(10, 20)
    )
    batch = AcceptedJob("a", spec, weights.name(matrix)).batch(range(10), matrix, time_limit)
    report = recovery.finish(SimpleNamespace(run=run, software="a"), batch, lambda: True, "a")
    assert report.outcomes.lengths.tolist() == [1, 1, 1, 0] + [1] * (6 if time_limit else 0)
