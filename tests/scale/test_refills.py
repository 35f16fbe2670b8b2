import numpy as np

import evalfleet as ef
from evalfleet.scheduler.dispatcher import MOST_REFILLS, Dispatcher
from evalfleet.spec import weights
from evalfleet.spec.job import AcceptedJob
from evalfleet.spec.options import JobSpec
from evalfleet.spec.report import Outcomes, Report
from evalfleet.store import Store


def test_a_refill_ends_though_the_window_keeps_emptying(cluster, monkeypatch):
    store, matrix = Store(cluster.redis_url), np.zeros((1, 2), np.float32)
    spec = JobSpec(env="Any-v0", policy=ef.MLP(), episodes=200)
    job = AcceptedJob("a", spec, weights.name(matrix))
    extend, refills = store.jobs.extend, []

    def extend_after_others_commit(job, tasks, _workers):
        refills.append(tasks)
        while task := store.queue.claim("busy", ["cpu"]):
            outcomes = Outcomes(np.zeros(1), np.ones(1, np.int32), np.zeros(1, bool))
            store.jobs.commit(job, task, Report(outcomes, "gymnasium", 2))
        return extend(job, tasks)

    monkeypatch.setattr(store.jobs, "extend", extend_after_others_commit)
    Dispatcher(store, None, 60).refill(job, store.jobs.submit(job, matrix, [range(1)], 60))
    assert len(refills) == MOST_REFILLS
    assert store.queue.claim("busy", ["cpu"]), "a task is left, whose commit will refill"
