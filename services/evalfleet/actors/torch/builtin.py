"""The MLP, the CTRNN and the recurrent policies, on the same cells as their kernels."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor

from evalfleet.actors.torch import gates
from evalfleet.actors.torch.model import Model
from evalfleet.actors.torch.model_spec import Layout
from evalfleet.policies.network import LEAKY_SLOPE, SATURATED, Activation, Kind

# Torch's own ELU, GELU and SiLU round a value by its place in the batch, as its sigmoid does.
_ACTIVATIONS: dict[int, Callable[[Tensor], Tensor]] = {
    Activation.TANH: torch.tanh,
    Activation.RELU: torch.relu,
    Activation.ELU: lambda x: x.relu() + x.clamp(max=0).expm1(),
    Activation.GELU: lambda x: x * (0.5 * (x * 0.5**0.5).erf() + 0.5),
    Activation.SILU: lambda x: x * gates.sigmoid(x),
    Activation.LEAKY_RELU: lambda x: torch.maximum(x, LEAKY_SLOPE * x),
    Activation.SIGMOID: gates.sigmoid,
}


class _Builtin(Model):
    def __init__(self, layout: Layout, device: torch.device) -> None:
        program = layout.program
        self.cells, self.memory, self.scratch = layout.cells, layout.memory, 4 * layout.signals
        self._sizes: list[int] = program.sizes.tolist()
        self.inputs = self._sizes[0] + layout.draws
        self._kind = program.kind
        self._activate = _ACTIVATIONS[program.activation]
        self._constants: list[float] = program.constants[:2].tolist()
        self._scales_and_shifts = torch.tensor(program.constants[2:], device=device).view(-1, 2).T

    def remember(self, cells: Tensor) -> Tensor:
        return cells[:, : self.memory]

    def sample(self) -> Tensor:
        return torch.randn(self.cells, generator=torch.Generator().manual_seed(0)) / 4


class Mlp(_Builtin):
    def forward(self, cells: Tensor, inputs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        layers, values = _Layers(cells, 0), inputs
        for layer, (_, outputs) in enumerate(pairwise(self._sizes)):
            values = layers.apply(self._activate(values) if layer else values, outputs)
        return values, memory


class Ctrnn(_Builtin):
    """An episode's noise for this step follows its observation in `inputs`."""

    def forward(self, cells: Tensor, inputs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        (size, neurons, outputs, inplace), (delta_t, noise) = self._sizes, self._constants
        layers, seen = _Layers(cells, 3 * neurons), inputs[:, :size]
        if self._scales_and_shifts.numel():
            seen = seen * self._scales_and_shifts[0] + self._scales_and_shifts[1]
        active = self._activate(memory)
        drive = layers.apply(torch.cat([seen, active], 1), neurons)
        state = (active if inplace else memory) + delta_t * drive
        if noise:
            state = state + noise * inputs[:, size:]
        state = state.clamp(cells[:, neurons : 2 * neurons], cells[:, 2 * neurons : 3 * neurons])
        return layers.apply(state, outputs).clamp(-float(SATURATED), float(SATURATED)), state


class Recurrent(_Builtin):
    def forward(self, cells: Tensor, inputs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        _, hidden, outputs, depth, width, _ = self._sizes
        layers, values, states = _Layers(cells, self.memory), inputs, []
        for state in memory.chunk(depth, 1):
            fed, kept = layers.apply(values, width), layers.apply(state[:, :hidden], width)
            if self._kind == Kind.LSTM:
                values, cell = gates.lstm(fed, kept, state[:, hidden:])
                states += [values, cell]
            else:
                is_gru = self._kind == Kind.GRU
                values = gates.gru(fed, kept, state) if is_gru else self._activate(fed + kept)
                states.append(values)
        return layers.apply(values, outputs), torch.cat(states, 1)


def build(layout: Layout, device: torch.device) -> Model:
    kinds: dict[int, type[Mlp | Ctrnn | Recurrent]] = {Kind.MLP: Mlp, Kind.CTRNN: Ctrnn}
    return kinds.get(layout.program.kind, Recurrent)(layout, device)


class _Layers:
    """Applies the dense layers that lie one after another in `cells`, from `start` on."""

    def __init__(self, cells: Tensor, start: int) -> None:
        self._cells, self._start = cells, start

    def apply(self, values: Tensor, outputs: int) -> Tensor:
        cells, rows, inputs = self._cells, len(self._cells), values.shape[1]
        start, stride = self._start + int(cells.storage_offset()), cells.stride(0)
        self._start += (1 + inputs) * outputs
        # One call for each view, where slicing would take three.
        if rows == 1:
            bias = cells.as_strided((outputs,), (1,), start)
            matrix = cells.as_strided((inputs, outputs), (outputs, 1), start + outputs)
            return torch.addmm(bias, values, matrix)
        bias = cells.as_strided((rows, 1, outputs), (stride, outputs, 1), start)
        matrix = cells.as_strided((rows, inputs, outputs), (stride, outputs, 1), start + outputs)
        return torch.baddbmm(bias, values.unsqueeze(1), matrix).squeeze(1)
