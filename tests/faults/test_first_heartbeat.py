"""An evaluator says that it is ready only once the fleet can see it."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from evalfleet.evaluator import Evaluator, EvaluatorConfig
from evalfleet.spec.errors import UnavailableError
from evalfleet.store.evaluators import Evaluators
from evalfleet.workers import WorkerConfig
from tests.support.waiting import eventually


def test_an_evaluator_whose_first_heartbeat_fails_gets_ready_with_the_next(cluster, caplog):
    cluster.add_scheduler()
    caplog.set_level(logging.INFO, "evalfleet.evaluator")
    config = EvaluatorConfig(
        redis=cluster.redis_url,
        scheduler=cluster.address,
        token=None,
        tls=None,
        pools=("cpu",),
        workers=WorkerConfig.of(1),
        grace=0,
        metrics=None,
    )
    with mock.patch("evalfleet.evaluator.evaluator.keep_buffers"):  # It would outlast the test.
        evaluator = Evaluator(config)
    stopping, reachable, heartbeat = threading.Event(), threading.Event(), Evaluators.heartbeat

    def if_reachable(*arguments):
        if not reachable.is_set():
            raise UnavailableError("Redis is away")
        heartbeat(*arguments)

    with mock.patch.object(Evaluators, "heartbeat", if_reachable), ThreadPoolExecutor() as threads:
        serving = threads.submit(evaluator.serve, stopping)
        try:
            eventually(lambda: "Redis is away" in caplog.messages)
            assert "evaluator ready" not in caplog.messages
            reachable.set()
            eventually(lambda: "evaluator ready" in caplog.messages)
            assert [one.id for one in cluster.connect().status().evaluators] == [evaluator.id]
        finally:
            stopping.set()
        serving.result()
