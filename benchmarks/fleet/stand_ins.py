"""Many evaluators in one process. Each has one worker, which sleeps in place of computing."""

import json
import secrets
import sys
import threading
import time

import numpy as np

from evalfleet.cli import lifecycle
from evalfleet.evaluator.evaluator import IDLE_WAIT, RENEW_INTERVAL
from evalfleet.evaluator.reporter import Reporter
from evalfleet.spec.report import Outcomes, Report
from evalfleet.spec.status import EvaluatorStatus
from evalfleet.store import Store, Task

POOLS = ("cpu",)
# So long that a task is never more than one episode.
REPORTED_SECONDS = 1000.0


class StandIn:
    """It has connections of its own, and makes an evaluator's calls through an evaluator's code.

    A task lasts the job's `env_kwargs["seconds"]`, and each episode's return is its index.
    """

    def __init__(self, redis: str, scheduler: str) -> None:
        self._status = EvaluatorStatus(id=secrets.token_hex(8), pools=POOLS, workers=1)
        self._store = Store(redis)
        self._reporter = Reporter(scheduler, None, None)

    def serve(self) -> None:
        self._reporter.ensure_connected()
        while True:
            self._store.evaluators.heartbeat(self._status)
            if task := self._store.queue.claim(self._status.id, POOLS, IDLE_WAIT):
                self._reporter.report(task, self._run(task))

    def _run(self, task: Task) -> Report:
        job, _ = self._store.jobs.unpack(task)
        self._store.weights.rows(job.weights, job.rows_of(task.episodes))
        end = (began := time.monotonic()) + json.loads(job.spec.env_kwargs_json)["seconds"]
        while (left := end - time.monotonic()) > RENEW_INTERVAL:
            time.sleep(RENEW_INTERVAL)
            self._store.queue.renew(self._status.id, {task: time.monotonic() - began})
            self._store.evaluators.heartbeat(self._status)
        time.sleep(max(left, 0))
        (episode,) = task.episodes
        outcomes = Outcomes(np.array([episode], float), np.ones(1, np.int32), np.zeros(1, bool))
        return Report(outcomes, "gymnasium", job.num_params, REPORTED_SECONDS)


def main(redis: str, scheduler: str, count: str) -> None:
    stopping = lifecycle.stop_on_signals()
    # Or hundreds of threads would spend the CPU on asking each other for the interpreter's lock.
    sys.setswitchinterval(1.0)
    for _ in range(int(count)):
        threading.Thread(target=StandIn(redis, scheduler).serve, daemon=True).start()
    stopping.wait()
    lifecycle.exit_now()


if __name__ == "__main__":
    main(*sys.argv[1:])
