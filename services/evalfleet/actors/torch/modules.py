"""Any `torch.nn.Module`, run with each row's own weights by `torch.func`."""

import math
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from evalfleet.actors.torch import unfused
from evalfleet.actors.torch.model import Model
from evalfleet.policies import rows
from evalfleet.policies.network import check_cells
from evalfleet.spec import checks


class Batched(Model):
    """Raises InvalidJobError if it breaks the contract in `docs/how-to/score-a-torch-module.md`."""

    def __init__(
        self, module: object, shape: tuple[int, ...], outputs: int, device: torch.device
    ) -> None:
        if not isinstance(module, nn.Module):
            raise checks.invalid("policy", "a factory that gives a torch.nn.Module", module)
        self._step = _Step(module.float().eval(), shape, outputs)
        self._contexts = unfused.prepare(module)
        self.inputs, self.scratch = math.prod(shape), 32 * math.prod(shape)
        # On the CPU, where the factory made it. A lazy layer takes its shape in this call.
        memory = self._step(None, None)
        self._step(torch.zeros(self.inputs), memory)
        self.memory = len(memory)
        self._shapes = {f"module.{name}": part.shape for name, part in rows.tensors(module).items()}
        self._sizes = [math.prod(shape) for shape in self._shapes.values()]
        self.cells = check_cells(sum(self._sizes))
        self._step.to(device)
        if device.type != "cpu":  # So that a plain `torch.zeros` in the module lands there too.
            self._contexts.append(lambda: device)

    def remember(self, cells: Tensor) -> Tensor:
        if len(cells) == 1:
            return self._call(cells[0], None, None)[None]  # type: ignore[no-any-return]
        return vmap(self._call, (0, None, None))(cells, None, None)  # type: ignore[no-any-return]

    def forward(self, cells: Tensor, inputs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        if len(inputs) == 1:
            outputs, memory = self._call(cells[0], inputs[0], memory[0])
            return outputs[None], memory[None]
        weights, axis = (cells[0], None) if len(cells) == 1 else (cells, 0)
        return vmap(self._call, (axis, 0, 0))(weights, inputs, memory)  # type: ignore[no-any-return]

    def sample(self) -> Tensor:
        return torch.from_numpy(rows.to_row(self._step.module))

    def _call(self, row: Tensor, inputs: Tensor | None, memory: Tensor | None) -> Any:
        parts = zip(self._shapes.items(), row[: self.cells].split(self._sizes), strict=True)  # type: ignore[no-untyped-call]
        weights = {name: part.view(shape) for (name, shape), part in parts}
        with ExitStack() as stack:
            for context in self._contexts:
                stack.enter_context(context())
            return functional_call(self._step, weights, (inputs, memory))


class _Step(nn.Module):
    """One episode's step on flat tensors. Without inputs it gives the first memory."""

    def __init__(self, module: nn.Module, shape: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        self.module = module
        self._shape, self._outputs = shape, outputs
        self._first_state: Any = getattr(module, "initial_state", None)
        if self._first_state:
            state = self._first_state()
            self._single = isinstance(state, Tensor)
            self._parts = [(part.shape, part.dtype) for part in _parts(state)]

    def forward(self, inputs: Tensor | None, memory: Tensor) -> Any:
        if inputs is None:
            return self._flat(self._first_state()) if self._first_state else torch.zeros(0)
        observation = inputs.view(1, *self._shape)
        if not self._first_state:
            return self._checked(self.module(observation)), memory
        result = self.module(observation, self._state(memory))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise checks.invalid("policy", "(outputs, state) from a recurrent module", result)
        return self._checked(result[0]), self._flat(result[1])

    def _checked(self, outputs: object) -> Tensor:
        if not isinstance(outputs, Tensor) or outputs.numel() != self._outputs:
            got = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
            raise checks.invalid("policy", f"outputs of shape (1, {self._outputs})", got)
        return outputs.reshape(-1).float()

    def _flat(self, state: object) -> Tensor:
        parts = _parts(state)
        shapes, first = [tuple(p.shape) for p in parts], [tuple(s) for s, _ in self._parts]
        if shapes != first:
            raise checks.invalid("policy", f"a state of the initial shapes {first}", shapes)
        return torch.cat([part.reshape(-1).float() for part in parts])

    def _state(self, memory: Tensor) -> Any:
        pieces = memory.split([math.prod(shape) for shape, _ in self._parts])  # type: ignore[no-untyped-call]
        parts = zip(pieces, self._parts, strict=True)
        state = tuple(piece.view(shape).to(dtype) for piece, (shape, dtype) in parts)
        return state[0] if self._single else state


def _parts(state: object) -> list[Tensor]:
    parts: list[Any] = list(state) if isinstance(state, tuple | list) else [state]
    if not parts or not all(isinstance(part, Tensor) for part in parts):
        raise checks.invalid("policy", "a state that is a tensor or a tuple of tensors", state)
    return parts
