"""Inflicts bursts of faults on a cluster, and mends them."""

import contextlib
import threading
import time

import psutil

from tests.chaos.redis_faults import RedisFaults
from tests.support.waiting import eventually

SLOW_PERIOD, SLOW_SHARE = 0.1, 0.9  # A slow evaluator is stopped for this share of each period.


class Saboteur:
    """`seen` holds every process of the cluster that it has met, to look for leaks afterwards."""

    def __init__(self, cluster, installations):
        self.seen = set()
        self._cluster, self._installations = cluster, installations
        self._redis = RedisFaults(cluster)
        self._leaving = []

    def inflict(self, burst):
        """Gives the faults that found their target."""
        struck = []
        if any(fault.part in ("store", "redis", "sentinel") for fault in burst.faults):
            self._redis.settle()
        for fault in burst.faults:
            self._service_of(fault).wait_until_ready()
        self.take_note()
        with contextlib.ExitStack() as mends:
            for fault in burst.faults:
                time.sleep(fault.delay)
                if fault.part == "worker" and not _has_worker_soon(self._service_of(fault)):
                    continue
                self._strike(fault, mends)
                struck.append(fault)
            time.sleep(burst.seconds)
        while self._leaving:
            evaluator = self._leaving.pop()
            assert evaluator.popen.wait(120) == 0, f"{evaluator.log.stem} did not end well"
            evaluator.start(wait=False)
        return struck

    def settle(self):
        self._redis.settle()
        for service in self._cluster.schedulers + self._cluster.evaluators:
            service.wait_until_ready()

    def take_note(self):
        cluster = self._cluster
        for service in cluster.evaluators + cluster.schedulers + cluster.servers:
            self.seen.update(_family(service))

    def _service_of(self, fault):
        match fault.part:
            case "store" | "redis":
                return self._cluster.primary()
            case "sentinel":
                return self._cluster.sentinels[-1]  # The first is the one that the test asks.
            case "scheduler":
                return self._cluster.schedulers[fault.number]
        return self._cluster.evaluators[fault.number]

    def _strike(self, fault, mends):
        service = self._service_of(fault)
        assert service.popen.poll() is None, f"{service.log.stem} ended by itself"
        match fault.part, fault.how:
            case "worker", _:
                _strike_worker(service, fault.how, mends)
            case _, "killed":
                self.seen.update(_family(service))
                service.kill()
                mends.callback(service.start, wait=False)
            case _, "frozen":
                service.freeze()
                mends.callback(service.thaw)
            case _, "slowed":
                mends.enter_context(_slowed(service))
            case _, "upgraded":
                service.popen.terminate()
                self._installations[fault.number].change_version()
                self._leaving.append(service)
            case _, "edited":  # Its next worker imports other code than the evaluator began with.
                self._installations[fault.number].change_version()
                _strike_worker(service, "killed", mends)
            case _, "filled":
                self._redis.fill(mends)
            case _, "demoted":
                self._redis.demote(mends)
            case _, "failed over":
                self._redis.fail_over(mends)


def _family(service):
    try:
        process = psutil.Process(service.popen.pid)
        return [process, *process.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


def _workers(evaluator):
    for worker in evaluator.children():
        with contextlib.suppress(psutil.NoSuchProcess):
            if worker.status() != psutil.STATUS_ZOMBIE:
                yield worker


def _has_worker_soon(evaluator):
    """A dead one is replaced at the next task, and the rarer software of a pool may get none."""
    with contextlib.suppress(AssertionError):
        return eventually(lambda: [*_workers(evaluator)], 1)
    return False


def _strike_worker(evaluator, how, mends):
    for worker in [*_workers(evaluator)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            if how == "killed":
                worker.kill()
            else:
                worker.suspend()
                mends.callback(_each, [worker], psutil.Process.resume)
            return


@contextlib.contextmanager
def _slowed(evaluator):
    over = threading.Event()

    def throttle():
        while not over.wait(SLOW_PERIOD * (1 - SLOW_SHARE)):
            _each(family := _family(evaluator), psutil.Process.suspend)
            over.wait(SLOW_PERIOD * SLOW_SHARE)
            _each(family, psutil.Process.resume)

    (thread := threading.Thread(target=throttle)).start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def _each(processes, action):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):  # Its evaluator may have replaced it.
            action(process)
