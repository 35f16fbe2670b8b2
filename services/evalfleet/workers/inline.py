"""A worker in the caller's own process, where a debugger can reach the environment."""

from collections import Counter
from collections.abc import Callable

from evalfleet.rollout.runner import Runner
from evalfleet.spec.errors import describe
from evalfleet.spec.heartbeat import NO_EPISODE, PREPARING
from evalfleet.spec.job import Batch
from evalfleet.spec.report import Rejection, Report
from evalfleet.workers.device import device_of
from evalfleet.workers.software import LoadedSoftware
from evalfleet.workers.worker import Abandoned, Activity, Newest, WorkerConfig, WorkerLost


class InlineWorker:
    def __init__(self, config: WorkerConfig, newest: Newest) -> None:
        self._config, self._newest = config, newest
        self.software, self.activity = "", Activity()
        self._runner = Runner(device_of(config))
        self.restarts: Counter[str] = Counter()

    def start(self) -> None:
        self.software = self._newest.software = LoadedSoftware(self._config).text

    def run(self, batch: Batch, wanted: Callable[[], bool]) -> Report | Rejection:
        heartbeat = _Heartbeat(wanted)
        try:
            return self._runner.run(batch, heartbeat)
        except Exception as error:
            raise WorkerLost(describe(error), heartbeat.episode) from error

    def close(self) -> None:
        self._runner.close()


class _Heartbeat:
    def __init__(self, wanted: Callable[[], bool]) -> None:
        self._wanted = wanted
        self.episode = PREPARING

    def stepping(self, episode: int = NO_EPISODE) -> None:
        self.episode = episode
        if not self._wanted():
            raise Abandoned

    busy = turn = stepping
