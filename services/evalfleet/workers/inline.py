"""A worker in the caller's own process, where a debugger can reach the environment."""

from collections import Counter
from collections.abc import Callable

from evalfleet.engines.engine import describe
from evalfleet.engines.runner import Runner
from evalfleet.spec.job import Batch
from evalfleet.spec.report import Rejection, Report
from evalfleet.workers.device.link import device_of
from evalfleet.workers.worker import (
    NO_EPISODE,
    PREPARING,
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
        pulse = _Pulse(wanted)
        try:
            return self._runner.run(batch, pulse)
        except Exception as error:
            raise WorkerLost(describe(error), pulse.episode) from error

    def close(self) -> None:
        self._runner.close()


class _Pulse:
    def __init__(self, wanted: Callable[[], bool]) -> None:
        self._wanted = wanted
        self.episode = PREPARING

    def stepping(self, episode: int = NO_EPISODE) -> None:
        self.episode = episode
        if not self._wanted():
            raise Abandoned

    busy = turn = stepping
