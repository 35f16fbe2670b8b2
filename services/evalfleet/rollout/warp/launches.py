"""One wave on MuJoCo Warp. Between its first step and its last, only recorded steps come back."""

from collections import deque

import torch

from evalfleet.actors.torch.processor import TorchProcessor
from evalfleet.devices.device import Arrays
from evalfleet.envs.compiled.mujoco.physics import mirror_addresses
from evalfleet.rollout.cuda.launches import Launches, first_launch
from evalfleet.rollout.cuda.memory import WaveMemory
from evalfleet.rollout.warp.kernels import AFTER_RESET, Physics, after, before, each_lane
from evalfleet.rollout.warp.loop import WarpPlan
from evalfleet.rollout.warp.simulator import Simulator

# Recording a simulator's graphs takes a second, so the last few that were used are kept.
_idle: deque[Simulator] = deque(maxlen=3)


class WarpLaunches(Launches):
    def __init__(self, processor: TorchProcessor, plan: WarpPlan, arrays: Arrays) -> None:
        assert plan.dynamics.task
        self._act = each_lane(processor.on_gpu, before, plan.forward)
        self._score = each_lane(processor.on_gpu, after, *plan.dynamics.task)
        self._frame_skip = int(arrays["frame_skip"][0])
        processor.releases.add(_idle.clear)
        self._memory = memory = WaveMemory(processor, plan, arrays, not processor.on_gpu)
        simulator = _simulator(arrays["model"].tobytes(), memory.lanes, processor.device)
        self._simulator, sizes = simulator, simulator.sizes
        self._mirrors = memory.zeros(memory.lanes, sum(sizes))
        self._raised = memory.zeros(memory.lanes, dtype=torch.int32)
        addresses = memory.upload(mirror_addresses(self._mirrors.data_ptr(), sizes, memory.lanes))
        tensors = addresses, simulator.values.T, simulator.flags, self._raised
        self._arguments = memory.wave, Physics(*map(memory.view, tensors))
        simulator.reset(memory.tensors["state"].T)
        with first_launch():  # Both compile now, so that no episode is charged for that.
            memory.tensors["ended"].fill_(True)
            self._act(memory.lanes, *self._arguments, 0)
            memory.tensors["ended"].fill_(False)
            self._score(memory.lanes, *self._arguments, AFTER_RESET)

    def _play(self, rounds: int) -> None:
        lanes, actions = self._memory.lanes, self._memory.tensors["actions"].T
        for round_number in range(rounds):
            self._act(lanes, *self._arguments, round_number)
            self._simulator.step(actions, self._frame_skip)
            self._score(lanes, *self._arguments, round_number)
        self._simulator.check(self._raised)

    def _finish(self) -> None:
        super()._finish()
        _idle.append(self._simulator)


def _simulator(model: bytes, lanes: int, device: torch.device) -> Simulator:
    """Waves of about one size share one. It never has a single world, as `WaveMemory` explains."""
    step = 1 << max(lanes.bit_length() - 4, 0)
    key = model, max(-(-lanes // step) * step, 2)
    for simulator in _idle:
        if simulator.key == key:
            _idle.remove(simulator)
            return simulator
    return Simulator(*key, device)
