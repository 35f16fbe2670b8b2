"""Sends the instance's own model along with each wave."""

import importlib.util
import pickle
from dataclasses import dataclass

import numpy as np

from evalfleet.actors.sizing import SizedPolicy
from evalfleet.devices.device import Device
from evalfleet.envs.compiled.checked import CompiledEnv
from evalfleet.envs.environment import Environment
from evalfleet.rollout.cuda.loop import CudaLoop, RolloutPlan
from evalfleet.spec.errors import Unsupported, how_to_install
from evalfleet.spec.options import Setup
from evalfleet.spec.planning import batch_of


@dataclass(frozen=True)
class WarpPlan(RolloutPlan):
    work = "evalfleet.rollout.warp.launches:WarpLaunches"
    compile_seconds = 900


class WarpLoop(CudaLoop):
    # In float32 a contact can begin one step sooner, and then that episode differs by a lot.
    CHECK = 16, 12, 1e-3
    _PLAN = WarpPlan

    def __init__(
        self,
        setup: Setup,
        environment: Environment,
        env: CompiledEnv,
        sized: SizedPolicy,
        device: Device,
    ) -> None:
        if not all(map(importlib.util.find_spec, ("warp", "mujoco_warp", "torch"))):
            raise Unsupported(
                f"it needs the 'warp' extra where the workers run. {how_to_install('warp')}"
            )
        super().__init__(setup, environment, env, sized, device)
        self._most_lanes = min(self._most_lanes, batch_of("warp", device.name))
        self._constants["model"] = np.frombuffer(pickle.dumps(env.instance.model), np.uint8)
        self._constants["frame_skip"] = np.array([env.instance.frame_skip])
