"""The scripts that keep a job to one software, and that let a copy of a task count once."""

import numpy as np
import pytest

from evalfleet.spec import weights
from evalfleet.spec.job import AcceptedJob
from evalfleet.spec.options import JobSpec
from evalfleet.spec.planning import split
from evalfleet.spec.report import Outcomes, Report
from evalfleet.store import Store
from tests.support.stage import LINEAR


@pytest.fixture
def store(cluster):
    return Store(cluster.redis_url)


def submit(store, name="1", first=range(4), tasks=2, **options):
    matrix = np.zeros((1, 2), np.float32)
    spec = JobSpec(env="Any-v0", policy=LINEAR, **(options or {"episodes": 4}))
    job = AcceptedJob(name, spec, weights.name(matrix))
    store.jobs.submit(job, matrix, split(first, tasks), 60)
    return job


def claim(store, software, evaluator="one", copies="none"):
    return store.queue.claim(evaluator, ["cpu"], 0, software, copies)


def commit(store, job, task, software, value, count=None, **more):
    outcomes = Outcomes.blank(count or len(task.episodes))
    outcomes.returns[:], outcomes.lengths[:] = value, 1
    report = Report(outcomes, "gymnasium", software=f"{software}: parts")
    return store.jobs.commit(job, task, report, **more)


def test_a_task_that_is_set_aside_waits_for_its_software_and_loses_nothing(store):
    job, later = submit(store), submit(store, "2")
    first = claim(store, "a")
    assert claim(store, "b").job_id == later.id
    backlog = store.queue.backlog("cpu")
    assert (backlog.tasks_waiting, backlog.tasks_running) == (2, 2)
    (aside,) = [task for task in store.queue.sweep("cpu", 0) if task.episodes == range(2, 4)]
    assert not store.jobs.take_back(job, aside, 0, [aside.episodes])
    assert commit(store, job, first, "b", 20).outcome == "other-software"
    for episodes in (range(2), range(2, 4)):
        task = claim(store, "a")
        assert (task.job_id, task.episodes, task.losses) == (job.id, episodes, 0)
        commit(store, job, task, "a", 10)
    assert store.jobs.outcomes(job).returns.tolist() == [10] * 4


def test_a_job_with_a_budget_of_steps_forgets_them_when_it_moves(store):
    job = submit(store, tasks=4, steps=4)
    tasks = [claim(store, "a") for _ in range(4)]
    for task in (tasks[0], tasks[2], tasks[3]):
        commit(store, job, task, "a", 10)
    assert store.jobs.move(job, "a", "b").status.episodes_done == 0
    assert commit(store, job, tasks[1], "a", 10).outcome == "stale"
    assert not commit(store, job, claim(store, "b"), "b", 20).status.finished
    store.jobs.extend(job, [range(1, 4)])
    done = commit(store, job, claim(store, "b"), "b", 20)
    assert store.jobs.result(job, done).returns.tolist() == [[20] * 4]
    assert done.status.software == "b: parts"


def test_a_job_whose_software_keeps_going_fails_with_that_reason(store):
    job = submit(store)
    claim(store, "0")
    states = [store.jobs.move(job, str(n), str(n + 1)).status for n in range(11)]
    assert [status.state for status in states] == ["queued"] * 10 + ["invalid"]
    assert "changed more than 10 times" in states[-1].message


def test_of_a_task_and_its_copies_only_the_first_to_finish_counts(store):
    job = submit(store, tasks=1)
    task, copies = claim(store, "a"), []
    for evaluator in ("two", "three", "four"):
        store.jobs.offer_copies(job, "a", each=0, spare=-1)
        assert not claim(store, "a", evaluator)
        assert not claim(store, "b", evaluator, copies="any")
        copies.append(claim(store, "a", evaluator, copies="any"))
    assert [bool(copy) for copy in copies] == [True, True, False]
    assert store.queue.renew("two", {copies[0]: 0}) == store.queue.renew("one", {task: 0}) == []
    assert commit(store, job, copies[1], "a", 3).outcome == "committed"
    assert store.queue.renew("two", {copies[0]: 0}) == copies[:1]
    assert commit(store, job, task, "a", 1).outcome == "stale"
    assert store.jobs.outcomes(job).returns.tolist() == [3] * 4


def test_what_an_overrun_leaves_is_cut_to_fit_the_window(store):
    job = submit(store, first=range(100), tasks=1, episodes=100)
    progress = commit(store, job, claim(store, "a"), "a", 1, count=10, parts=45, workers=2)
    assert (progress.status.episodes_done, progress.open_tasks) == (10, 4)
    rest = [episode for _ in range(4) for episode in claim(store, "a").episodes]
    assert rest == list(range(10, 100))


def test_a_job_that_nothing_compiles_ends_on_the_largest_software(store):
    job = submit(store)
    assert store.jobs.try_faster(job, claim(store, "many"), "many", "", ["few"]).pin == "few"
    assert store.jobs.try_faster(job, claim(store, "few"), "few", "many", []).pin == "many"
    assert store.jobs.try_faster(job, claim(store, "many"), "many", "", ["few"]).outcome == "stale"


def test_a_job_waits_for_the_only_software_that_can_run_it(store):
    job = submit(store)
    commit(store, job, claim(store, "a"), "a", 10)
    store.jobs.move(job, "a", "b")
    back = store.jobs.reject(job, claim(store, "b"), "not registered", "b", ["b"])
    assert (back.status.state, back.pin) == ("queued", "a")
    assert store.jobs.move(job, "a", "b").outcome == "stale"
    assert store.jobs.move(job, "a", "b", "c").pin == "c"
