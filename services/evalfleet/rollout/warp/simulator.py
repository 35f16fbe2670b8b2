"""Many worlds of one model in MuJoCo Warp, seen as torch's tensors."""

import functools
import operator
import pickle
from collections.abc import Callable
from typing import Any

import mujoco_warp as mjw
import torch
import warp as wp
from torch import Tensor

from evalfleet.envs.compiled.mujoco import physics
from evalfleet.spec.errors import InvalidJobError, Unsupported

wp.config.log_level = wp.LOG_WARNING  # Or it would print a line for each module that it loads.
wp.init()

_FLAGS = mjw.OverflowType
UNSTABLE = int(_FLAGS.BADQACC)
# MuJoCo's own solver also stops at these limits, and goes on with what it has.
_HARMLESS = int(_FLAGS.ITERATIONS | _FLAGS.LS_ITERATIONS)


class Simulator:
    """Raises Unsupported for a model that MuJoCo Warp refuses.

    Attributes:
        sizes: How many values a world has in each of the arrays that a task may read.
        values: `(worlds, sum(sizes))`, all of those after the last `reset` or `step`.
        flags: What has gone wrong in each world since the last `reset`.
    """

    def __init__(self, pickled_model: bytes, worlds: int, device: torch.device) -> None:
        self.key, model = (pickled_model, worlds), pickle.loads(pickled_model)
        try:
            self._device = wp.device_from_torch(device)
        except IndexError:
            raise Unsupported(f"Warp cannot use {device}: it needs driver 580 or later") from None
        with wp.ScopedDevice(self._device):
            try:
                self.model = mjw.put_model(model)
                self.model.opt.warn_overflow = 0  # `check` raises instead.
                self._room = _room(model)
                self.data = mjw.make_data(model, worlds, **self._room)
                self._step = self._captured(mjw.step)  # Some models are refused only here.
            except (NotImplementedError, ValueError) as why:
                raise Unsupported(f"MuJoCo Warp refuses its model: {why}") from None
            self._find_contact_forces = self._captured(mjw.rne_postconstraint)
            self._forward = self._captured(mjw.forward)
        arrays = physics.arrays(self)
        self.sizes = [_flat(one).shape[1] if one.size else 0 for one in arrays]
        self._arrays = [_flat(one).expand(worlds, -1) for one in arrays if one.size]
        self.values = torch.cat(self._arrays, 1)
        self.flags, self._controls = wp.to_torch(self.data.overflow), _flat(self.data.ctrl)

    def reset(self, states: Tensor) -> None:
        """Each row is a world's positions and velocities. Spare worlds copy the last."""
        with wp.ScopedDevice(self._device):
            mjw.reset_data(self.model, self.data)
            self.data.cfrc_ext.zero_()  # MuJoCo's own reset clears them, and Warp's does not.
        positions, velocities = _flat(self.data.qpos), _flat(self.data.qvel)
        parts = states.split([positions.shape[1], velocities.shape[1]], 1)  # type: ignore[no-untyped-call]
        for target, values in zip((positions, velocities), parts, strict=True):
            target[: len(values)], target[len(values) :] = values, values[-1]
        wp.capture_launch(self._forward)
        torch.cat(self._arrays, 1, out=self.values)

    def step(self, actions: Tensor, frame_skip: int) -> None:
        """Warp's stream and the default one, which torch and Numba use, wait for each other."""
        self._controls[: len(actions)] = actions
        for _ in range(frame_skip):
            wp.capture_launch(self._step)
        wp.capture_launch(self._find_contact_forces)
        torch.cat(self._arrays, 1, out=self.values)

    def check(self, flags: Tensor) -> None:
        """Raises InvalidJobError if any of these flags says that contacts were dropped."""
        raised = functools.reduce(operator.or_, set(flags.tolist())) & ~(_HARMLESS | UNSTABLE)
        if raised:
            size = " ".join(f'{name}="{2 * value}"' for name, value in self._room.items())
            raise InvalidJobError(
                f"engine: MuJoCo Warp's buffers overflowed ({_FLAGS(raised).name}), so the scores "
                f"would be wrong. Give it more room with <size {size}/> in the model's xml_file, "
                "or use another engine"
            )

    def _captured(self, function: Callable[[Any, Any], None]) -> Any:
        """As a graph, since launching its hundreds of kernels one by one takes far longer."""
        with wp.ScopedCapture() as capture:
            function(self.model, self.data)
        return capture.graph


def _flat(array: Any) -> Tensor:
    return wp.to_torch(array).flatten(1)  # type: ignore[no-any-return]


def _room(model: Any) -> dict[str, int]:
    """For a world's contacts and constraints: what the model asks for, or twice Warp's guess."""
    guess = mjw.make_data(model)
    return {
        "nconmax": model.nconmax if model.nconmax > 0 else 2 * guess.naconmax,
        "njmax": model.njmax if model.njmax > 0 else 2 * guess.njmax,
    }
