"""A worker in the caller's own process, where a debugger can reach the environment."""

from collections import Counter
from collections.abc import Callable

from evalfleet.rollout.runner import Runner
from evalfleet.spec.errors import describe
from evalfleet.spec.heartbeat import NO_EPISODE, PREPARING
from evalfleet.spec.job import Batch
from evalfleet.spec.report import Rejection, Report
from evalfleet.workers.device import device_of
from evalfleet.workers.worker import (
    Abandoned,
    WorkerConfig,
    WorkerLost,
    import_env_modules,
)


class InlineWorker:
    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        self._runner = Runner(device_of(config))
        self.restarts: Counter[str] = Counter()

    def start(self) -> None:
        import_env_modules(self._config.env_modules)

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
