"""A wave's arrays on the device. The memory is torch's, so all engines draw on one allocator."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from evalfleet.actors.torch.processor import TorchProcessor
from evalfleet.devices.device import Arrays
from evalfleet.envs.compiled.dynamics import World
from evalfleet.jit.vectors import WIDTH
from evalfleet.policies.network import Program
from evalfleet.rollout.compiled.kernel import IDLE, Trace
from evalfleet.rollout.cuda.loop import RESULTS, TRACED, RolloutPlan
from evalfleet.rollout.cuda.steps import Actors, Scores, Wave


class WaveMemory:
    """With `for_cpu` it is laid out for kernels that are compiled for a CPU.

    Attributes:
        wave: What the kernels take.
        tensors: The same arrays, by name.
    """

    def __init__(
        self, processor: TorchProcessor, plan: RolloutPlan, arrays: Arrays, for_cpu: bool = False
    ) -> None:
        self._processor, self._arrays, self._for_cpu = processor, arrays, for_cpu
        self.lanes, program = len(arrays["stops"]), plan.program
        traced = {name: self.zeros(*arrays[f"trace/{name}"].shape) for name in TRACED[1:]}
        traced["episodes"] = self.zeros(len(arrays["trace/episodes"]), dtype=torch.int64)
        traced |= {"ends": self.zeros(0, dtype=torch.int64), "final_inputs": self.zeros(0, 1)}
        given = "constants", "statistics", "noise", "terminated", "state", "replays", "replay_ends"
        self.tensors = {
            **{name: self.upload(arrays[name]) for name in (*given, "stops", "returns", "lengths")},
            **self._networks(plan),
            "addresses": self.zeros(0, dtype=torch.int64),
            "actions": self.zeros(len(program.controls), self.lanes),
            "observations": self.zeros(*arrays["observations"].shape),
            "rewards": self.zeros(self.lanes),
            "info": self.zeros(plan.info, self.lanes),
            "replayed": self.upload(arrays["replay_ends"][:-1]),
            "ended": self.zeros(self.lanes, dtype=torch.bool),
        }
        self._traced, shared = traced, (program.sizes, program.constants, program.controls)
        self.wave = Wave(
            World(*(self.view(self.tensors[name]) for name in World._fields)),
            Program._make(
                [*map(int, program[:3]), *(self.view(self.upload(one)) for one in shared)]
            ),
            Actors(*(self.view(self.tensors[name]) for name in Actors._fields)),
            Scores(*(self.view(self.tensors[name]) for name in Scores._fields)),
            Trace(*(self.view(traced[name]) for name in Trace._fields)),
        )

    def zeros(self, *shape: int, dtype: torch.dtype = torch.float64) -> Tensor:
        return torch.zeros(shape, dtype=dtype, device=self._processor.device)

    def upload(self, array: Any) -> Tensor:
        return self._processor.upload_once(np.array(array, order="C"))

    def view(self, tensor: Tensor) -> Any:
        """Numba takes up torch's context, and both work on the default stream."""
        if not self._processor.on_gpu:
            return tensor.numpy()
        from evalfleet.jit.cuda import as_cuda_array

        return as_cuda_array(tensor)

    def clear_trace(self) -> None:
        self._traced["episodes"].fill_(IDLE)

    def send_trace(self, rounds: int) -> bool:
        """Wait for so many rounds, and copy their steps back. Gives whether any lane goes on."""
        for name in TRACED if len(self._traced["episodes"]) else ():
            steps = self._traced[name][..., : rounds * self.lanes]
            self._arrays[f"trace/{name}"][..., : rounds * self.lanes] = steps.cpu().numpy()
        return not self.tensors["ended"].all().item()

    def send_results(self) -> None:
        for name in RESULTS:
            self._arrays[name][...] = self.tensors[name].cpu().numpy()
        if (memories := self._arrays["memories"]).size:
            memories[...] = self.tensors["cells"][: self.lanes, : memories.shape[1]].cpu().numpy()

    def _networks(self, plan: RolloutPlan) -> dict[str, Tensor]:
        arrays, inputs = self._arrays, len(self._arrays["observations"])
        holders, cells = self.upload(arrays["rows"]), self._processor.upload_once(arrays["cells"])
        signals = self.zeros(self.lanes, plan.signals, dtype=torch.float32)
        contexts = self.upload(arrays["contexts"])
        signals[:, inputs : inputs + contexts.shape[1]] = contexts[holders]
        if plan.memory:
            cells, holders = cells[holders], self.upload(np.arange(self.lanes))
            kept = self.upload(arrays["memories"])
            fresh = cells[:, : kept.shape[1]]
            fresh.copy_(torch.where(kept.isnan(), fresh, kept))
        return {"holders": holders, "cells": self._laid(cells), "signals": self._laid(signals)}

    def _laid(self, rows: Tensor) -> Tensor:
        """A CPU's last vector overruns its row. On a GPU, lanes read neighbouring addresses."""
        count, size = rows.shape
        if self._for_cpu:
            room = self.zeros(count, size + 2 * WIDTH, dtype=rows.dtype)
        else:  # Never one row, which Numba would take for another layout, and compile anew.
            room = self.zeros(size, (count // WIDTH + 1) * WIDTH, dtype=rows.dtype).T
        room[:count, :size] = rows
        return room
