"""Lets recurrent and attention layers run under `vmap`, which cannot batch their fused kernels."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

from evalfleet.actors.torch import gates

Step = Callable[..., Any]


def prepare(module: nn.Module) -> list[Callable[[], AbstractContextManager[Any]]]:
    """Gives the contexts that the module must run in. Most need none, and each costs time."""
    layers = list(module.modules())
    for layer in layers:
        if isinstance(layer, nn.RNNBase):
            # On a GPU this asks for each weight's address, which a batched tensor does not have.
            layer.flatten_parameters = lambda: None  # type: ignore[method-assign]
    if any(isinstance(layer, nn.MultiheadAttention) for layer in layers):
        # Attention layers leave their fused path whenever a mode is active.
        return [_Unfused, partial(sdpa_kernel, SDPBackend.MATH)]
    is_recurrent = any(isinstance(layer, nn.RNNBase | nn.RNNCellBase) for layer in layers)
    return [_Unfused] if is_recurrent else []


class _Unfused(TorchFunctionMode):
    """Within it, recurrent layers are computed from matrix products and pointwise functions."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _CELLS:
            return _CELLS[func](*args, **(kwargs or {}))
        if func in _LAYERS and isinstance(args[3], bool):  # Otherwise it is a packed sequence.
            return _layers(_LAYERS[func], *args)
        return func(*args, **(kwargs or {}))


def _products(
    x: Tensor,
    state: Tensor,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    return linear(x, w_ih, b_ih), linear(state, w_hh, b_hh)


def _elman(activate: Step, x: Tensor, state: Tensor, *weights: Tensor) -> Any:
    return activate(torch.add(*_products(x, state, *weights)))


def _gru(x: Tensor, state: Tensor, *weights: Tensor) -> Tensor:
    return gates.gru(*_products(x, state, *weights), state)


def _lstm(x: Tensor, state: Sequence[Tensor], *weights: Tensor) -> tuple[Tensor, Tensor]:
    projected = len(weights) % 2
    fed, kept = _products(x, state[0], *weights[: len(weights) - projected])
    shown, cell = gates.lstm(fed, kept, state[1])
    return (linear(shown, weights[-1]) if projected else shown), cell


def _layers(
    step: Step,
    sequence: Tensor,
    initial: Any,
    weights: Sequence[Tensor],
    _biased: bool,
    depth: int,
    _dropout: float,
    _training: bool,
    both_ways: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    time, directions, paired = int(batch_first), 1 + both_ways, step is _lstm
    each = len(weights) // (depth * directions)
    finals: list[Sequence[Tensor]] = []
    for _ in range(depth):
        passes = []
        for order in (1, -1)[:directions]:
            index, shown = len(finals), []
            state = [part[index] for part in initial] if paired else initial[index]
            for x in sequence.unbind(time)[::order]:
                state = step(x, state, *weights[index * each : (index + 1) * each])
                shown.append(state[0] if paired else state)
            finals.append(state if paired else [state])  # type: ignore[list-item]
            passes.append(torch.stack(shown[::order], time))
        sequence = torch.cat(passes, -1)
    return sequence, *(torch.stack(parts) for parts in zip(*finals, strict=True))


_tanh, _relu = partial(_elman, torch.tanh), partial(_elman, torch.relu)
_CELLS: dict[Any, Step] = {
    torch.rnn_tanh_cell: _tanh,
    torch.rnn_relu_cell: _relu,
    torch.gru_cell: _gru,
    torch.lstm_cell: _lstm,
}
_LAYERS: dict[Any, Step] = {
    torch.rnn_tanh: _tanh,
    torch.rnn_relu: _relu,
    torch.gru: _gru,
    torch.lstm: _lstm,
}
