"""One step of each recurrent cell, from the products of its input and of its state."""

import torch
from torch import Tensor


def gru(fed: Tensor, kept: Tensor, state: Tensor) -> Tensor:
    (fed_reset, fed_update, fed_new), (reset, update, new) = fed.chunk(3, -1), kept.chunk(3, -1)
    new = torch.tanh(fed_new + sigmoid(fed_reset + reset) * new)
    update = sigmoid(fed_update + update)
    return (1 - update) * new + update * state


def lstm(fed: Tensor, kept: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    admit, forget, new, show = (fed + kept).chunk(4, -1)
    cell = sigmoid(forget) * cell + sigmoid(admit) * torch.tanh(new)
    return sigmoid(show) * torch.tanh(cell), cell


def sigmoid(x: Tensor) -> Tensor:
    """The last bit of `torch.sigmoid` depends on where in the tensor a value is."""
    return 0.5 * torch.tanh(0.5 * x) + 0.5
