"""One task's launches, in the process that owns the GPU.

The memory is torch's, so that both engines draw on one allocator.
"""

import warnings
from time import perf_counter
from typing import Any

import numpy as np
import torch
from numba import cuda
from numpy.typing import NDArray

from evalfleet.actors.torch.processor import TorchProcessor
from evalfleet.devices.device import Arrays
from evalfleet.envs.compiled import catalogue
from evalfleet.rollout.cuda.kernel import rollout_kernel
from evalfleet.rollout.cuda.loop import RolloutPlan
from evalfleet.spec.errors import Unsupported, describe

if not hasattr(cuda, "implementation") or cuda.implementation != "NVIDIA":
    raise ImportError("numba-cuda is not installed")

THREADS_A_BLOCK = 128

warnings.filterwarnings("ignore", message=r".*Grid size \d+ will likely result in GPU under")
# The simulator's hashes are NumPy's scalars, which remark on wrapping round.
warnings.filterwarnings("ignore", "overflow encountered in scalar", module="evalfleet")


class Launches:
    """`info` is how many episodes fit the free memory at once."""

    def __init__(self, processor: TorchProcessor, plan: RolloutPlan, arrays: Arrays) -> None:
        self._processor, self._plan, self._arrays = processor, plan, arrays
        program, dynamics = plan.program, catalogue.dynamics_of(plan.env)
        assert dynamics
        self._kernel = rollout_kernel(dynamics.equations, program.kind)
        shared = program.sizes, program.constants, program.controls, arrays["constants"]
        # An empty tensor has no address.
        self._shared = [self._up(array if array.size else np.resize(array, 1)) for array in shared]
        self._shared += [
            self._up(arrays["statistics"]),
            processor.upload_once(arrays["candidates"]),
        ]
        self._cells = plan.cells
        self._begin(0, 1)  # Compiles now, so that no episode is charged for it.
        self._start = -1
        self.info = processor.room_for(4 * (self._cells + plan.signals) + 128)

    def __call__(self, start: int, stop: int, rounds: int) -> tuple[bool, float]:
        """Step the wave, and give whether any of it is still running, and the seconds taken."""
        if start != self._start:
            self._begin(start, stop)
        began = perf_counter()
        self._launch(rounds)
        for name, scores in self._scores.items():
            self._arrays[name][start:stop] = scores.cpu().numpy()
        return not self._arrays["ended"][start:stop].all(), perf_counter() - began

    def _begin(self, start: int, stop: int) -> None:
        self._start, self._count = start, stop - start
        self._arguments: list[Any] = []  # Frees the last wave.
        arrays, wave, program = self._arrays, slice(start, stop), self._plan.program
        self._scores = {
            name: self._up(arrays[name][wave])
            for name in ("noise", "returns", "lengths", "terminated", "ended")
        }

        def lanes(*values: int, dtype: torch.dtype) -> torch.Tensor:
            return torch.empty((*values, self._count), dtype=dtype, device=self._processor.device)

        tensors = [
            *self._shared,
            self._up(arrays["rows"][wave]),
            self._up(arrays["stops"][wave]),
            lanes(self._cells, dtype=torch.float32),
            lanes(self._plan.signals, dtype=torch.float32),
            lanes(len(program.controls), dtype=torch.float64),
            self._up(arrays["starts"][wave].T),
            *self._scores.values(),
        ]
        try:
            self._arguments = [*program[1:3], self._plan.inputs, *map(self._view, tensors)]
            self._launch(0)
        except Exception as error:
            raise Unsupported(f"the CUDA kernel could not be run: {describe(error)}") from None

    def _launch(self, rounds: int) -> None:
        threads = min(self._count, THREADS_A_BLOCK)
        self._kernel[-(-self._count // threads), threads](*self._arguments, rounds)
        self._processor.wait()

    def _up(self, array: NDArray[Any]) -> torch.Tensor:
        return self._processor.upload(array.copy())

    def _view(self, tensor: torch.Tensor) -> Any:
        """Numba takes up torch's context, and both work on the default stream."""
        return cuda.as_cuda_array(tensor) if self._processor.on_gpu else tensor.numpy()
