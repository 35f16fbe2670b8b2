"""Policies as a user would bring them. Evalfleet and its peers run this same code."""

from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.policies import single
from benchmarks.policies.layout import MLP, Array

_FILES = count()


def function(policy: MLP, row: Array) -> Callable[[Array], int]:
    forward = single.start(policy, row)
    return lambda observation: int(forward(observation).argmax())


def module(policy: MLP, row: Array, activation: str = "Tanh") -> Any:
    import torch

    layers = []
    for matrix, _ in policy.unpack(row):
        layers += [torch.nn.Linear(*matrix.shape[::-1]), getattr(torch.nn, activation)()]
    network = torch.nn.Sequential(*layers[:-1])
    torch.nn.utils.vector_to_parameters(torch.from_numpy(row), network.parameters())
    return network


def onnx_file(policy: MLP, row: Array, activation: str, folder: str) -> Path:
    import torch

    path, example = Path(folder, f"{next(_FILES)}.onnx"), torch.zeros(1, policy.sizes[0])
    torch.onnx.export(module(policy, row, activation), (example,), path, dynamo=False)
    return path


def leaky_forward(row: Array, state: Array, obs: Array, out: Array) -> None:
    """An MLP 3-16-1 whose units are softsigns that each remember half of their last value."""
    drive = row[:48].reshape(16, 3) @ obs + row[48:64]
    state[:] = np.float32(0.5) * state + drive / (np.float32(1) + np.abs(drive))
    out[0] = row[64:80] @ state + row[80]


def leaky(row: Array) -> Callable[[Array], Array]:
    """The same function, called from Python."""
    state, out = np.zeros(16, np.float32), np.zeros(1, np.float32)

    def act(observation: Array) -> Array:
        leaky_forward(row, state, observation, out)
        return out  # Pendulum clips it.

    return act
