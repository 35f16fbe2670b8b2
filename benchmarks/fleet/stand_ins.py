"""Many evaluators in one process. They are the real thing, but for their workers."""

import json
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np

from evalfleet.cli import lifecycle
from evalfleet.core.job import Batch
from evalfleet.core.report import Outcomes, Report
from evalfleet.evaluator import Evaluator, EvaluatorConfig
from evalfleet.workers import WorkerConfig, WorkerPool

# So long that a task is never more than one episode.
REPORTED_SECONDS = 1.0


class Sleeper:
    """An episode lasts the job's `env_kwargs["seconds"]`, and its return is its seed."""

    def __init__(self, config: WorkerConfig) -> None:
        self.restarts: Counter[str] = Counter()

    def start(self) -> None:
        pass

    def run(self, batch: Batch, wanted: Callable[[], bool]) -> Report:
        count = len(batch)
        time.sleep(count * json.loads(batch.setup.env_kwargs_json)["seconds"])
        returns = batch.seeds.astype(np.float64)
        outcomes = Outcomes(returns, np.ones(count, np.int32), np.zeros(count, np.bool_))
        return Report(outcomes, "gymnasium", batch.weights.shape[1], count * REPORTED_SECONDS)

    def close(self) -> None:
        pass


def main(redis: str, scheduler: str, count: str) -> None:
    stopping = lifecycle.stop_on_signals()
    lifecycle.log_as_json("warning")
    config = EvaluatorConfig(
        redis=redis,
        scheduler=scheduler,
        token=None,
        tls=None,
        pools=("cpu",),
        workers=WorkerConfig.of(1),
        grace=0,
        metrics=None,
    )
    for _ in range(int(count)):
        evaluator = Evaluator(config, partial(WorkerPool, new_worker=Sleeper))
        threading.Thread(target=evaluator.serve, args=(stopping,), daemon=True).start()
    stopping.wait()
    lifecycle.leave()


if __name__ == "__main__":
    main(*sys.argv[1:])
