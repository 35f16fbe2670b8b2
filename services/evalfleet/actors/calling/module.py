"""A user's torch module, which is given a batch of one."""

from typing import Any

import torch
from gymnasium import spaces

from evalfleet.actors.actor import Noise
from evalfleet.actors.calling.actor import Act, BadAction, cannot_sample
from evalfleet.actors.calling.network_io import NetworkIO
from evalfleet.spec.weights import Matrix


class CalledModule:
    """It puts the module in eval mode.

    Attributes:
        is_stateless: Whether it is made only of torch's own layers, which no episode changes.
    """

    def __init__(self, module: torch.nn.Module, io: NetworkIO, sampled: bool) -> None:
        self._module, self._io, self._sampled, dtype = module, io, sampled, torch.float32
        for parameter in module.eval().parameters():
            parameter.requires_grad_(False)  # Cheaper than `no_grad` at each step
            dtype = parameter.dtype if parameter.is_floating_point() else dtype
        self._batch = torch.zeros((1, *io.sized.interface.shape), dtype=dtype)
        self.is_stateless = all(map(_is_stateless, module.modules()))

    def begin(self, row: Matrix, noise: Noise) -> Act:
        io, module, batch, is_stateless = self._io, self._module, self._batch, self.is_stateless
        inputs, action_of, values = io.inputs(row), io.actions(noise), batch.numpy()
        own_action, tensor = io.exploring(io.check, noise), torch.Tensor

        def act(observation: Any) -> Any:
            values[...] = inputs(observation)
            outputs = module.forward(batch) if is_stateless else module(batch.clone())
            if isinstance(outputs, tensor):
                return action_of(outputs.numpy(force=outputs.requires_grad or not outputs.is_cpu))
            if self._sampled:
                raise cannot_sample("a module that returns no tensor")
            if isinstance(outputs, tuple) and not isinstance(io.spaces.action, spaces.Tuple):
                raise BadAction(f"the module's outputs: expected one tensor, got {len(outputs)}")
            return own_action(outputs)

        return act


def _is_stateless(layer: torch.nn.Module) -> bool:
    """A lazy layer has a hook, and an embedding with `max_norm` changes its weights."""
    is_changed = layer._forward_hooks or layer._forward_pre_hooks or "forward" in vars(layer)
    is_torchs = type(layer).__module__.startswith("torch.nn.modules.")
    return is_torchs and not is_changed and not vars(layer).get("max_norm")
