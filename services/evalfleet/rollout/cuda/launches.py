"""One wave's launches, in the process that owns the GPU."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from evalfleet.actors.torch.errors import is_out_of_memory
from evalfleet.actors.torch.processor import TorchProcessor
from evalfleet.devices.device import Arrays, Work
from evalfleet.rollout.cuda.loop import RolloutPlan
from evalfleet.rollout.cuda.memory import WaveMemory
from evalfleet.spec.errors import Unsupported, describe


class Launches(Work):
    """What a wave's requests do, whichever kernels play it."""

    _memory: WaveMemory

    def __call__(self, rounds: int) -> tuple[bool, float]:
        """Gives whether any lane goes on, and the seconds taken. No rounds end the wave."""
        if not rounds:
            self._finish()
            return False, 0.0
        began = perf_counter()
        self._memory.clear_trace()
        self._play(rounds)
        return self._memory.send_trace(rounds), perf_counter() - began

    @abstractmethod
    def _play(self, rounds: int) -> None: ...

    def _finish(self) -> None:
        self._memory.send_results()


class EquationLaunches(Launches):
    def __init__(self, processor: TorchProcessor, plan: RolloutPlan, arrays: Arrays) -> None:
        from evalfleet.rollout.cuda.kernel import rollout_kernel

        assert plan.dynamics.equations
        self._memory = WaveMemory(processor, plan, arrays)
        self._kernel = rollout_kernel(plan.dynamics.equations, plan.forward)
        with first_launch():  # It compiles now, so that no episode is charged for that.
            self._play(0)

    def _play(self, rounds: int) -> None:
        self._kernel(self._memory.lanes, self._memory.wave, rounds)


@contextmanager
def first_launch() -> Iterator[None]:
    """Raises Unsupported if a kernel cannot be compiled or loaded."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise Unsupported(f"its kernel could not be run: {describe(error)}") from None
