"""Torch modules and environments for the tests. Workers and device processes import this."""

import os
import sys
import time
from pathlib import Path

import numpy as np
import torch
from gymnasium import spaces
from torch import nn
from torch._C import _functorch

import evalfleet as ef
from tests.support.envs import Toy, registered
from tests.support.waiting import eventually

MODULES = __name__


class Sequence(nn.Module):
    """One of torch's recurrent layers, then a linear one."""

    def __init__(self, shape, outputs, kind, hidden=5, **options):
        super().__init__()
        self.core = getattr(nn, kind)(shape[0], hidden, **options)
        directions = 1 + self.core.bidirectional
        shown = self.core.proj_size or hidden
        self.head = nn.Linear(directions * shown, outputs, bias=self.core.bias)
        self.shapes = [(directions * self.core.num_layers, 1, size) for size in (shown, hidden)]

    def initial_state(self):
        state = tuple(self.head.weight.new_zeros(shape) for shape in self.shapes)
        return state if isinstance(self.core, nn.LSTM) else state[0]

    def forward(self, x, state):
        shown, state = self.core(x[None], state)
        return self.head(shown[0]), state


class Cell(nn.Module):
    """One of torch's recurrent cells, with a learned first state."""

    def __init__(self, shape, outputs, kind):
        super().__init__()
        self.first = nn.Parameter(torch.zeros(1, 4))
        self.core, self.head = getattr(nn, kind)(shape[0], 4), nn.Linear(4, outputs)

    def initial_state(self):
        return (self.first, self.first) if isinstance(self.core, nn.LSTMCell) else self.first

    def forward(self, x, state):
        state = self.core(x, state)
        return self.head(state[0] if isinstance(state, tuple) else state), state


class Attention(nn.Module):
    def __init__(self, shape, outputs):
        super().__init__()
        self.embed, self.head = nn.Linear(1, 4), nn.LazyLinear(outputs)
        self.block = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)

    def forward(self, x):
        return self.head(self.block(self.embed(x[..., None])).flatten(1))


class Branches(nn.Linear):
    """Its control flow depends on its input, which `vmap` cannot follow."""

    def forward(self, x):
        return super().forward(x if x.sum() > 0 else -x)


class Stateful(nn.Linear):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return super().forward(x) + self.calls


class Noisy(nn.Linear):
    def forward(self, x):
        return super().forward(x) + torch.randn(1, device=x.device)


class Hazard(nn.Linear):
    """Linear, but does `what` on meeting a bias of 13. It notes each pass's rows in `log`.

    Above `most_rows` rows it runs out of memory.
    """

    def __init__(self, shape, outputs, what=None, most_rows=None, log=None):
        super().__init__(shape[0], outputs)
        self.what, self.most_rows, self.log = what, most_rows, log

    def forward(self, x):
        rows = len(_whole(x))
        if self.log:
            with Path(self.log).open("a") as log:
                print(os.getpid(), rows, int(_functorch.is_batchedtensor(self.bias)), file=log)
        if self.most_rows and rows > self.most_rows:
            raise torch.OutOfMemoryError("injected")
        if (_whole(self.bias) == 13).any():
            if self.what == "raise":
                raise ValueError("unlucky")
            if self.what == "exhaust":
                raise torch.OutOfMemoryError("injected")
            if self.what == "hang":
                time.sleep(3600)
        return super().forward(x)


def _whole(tensor):
    """With every row, where `vmap` would show only one."""
    return _functorch.get_unwrapped(tensor) if _functorch.is_batchedtensor(tensor) else tensor


def passes(log):
    """What a `Hazard` noted: `(process, rows, whether each had its own weights)`."""
    return [tuple(map(int, line.split())) for line in log.read_text().splitlines()]


def gated(shape, outputs, hidden=7):
    return nn.Sequential(
        nn.Linear(shape[0], hidden), nn.Sigmoid(), nn.Dropout(), nn.Linear(hidden, outputs)
    )


def normed(shape, outputs):
    return nn.Sequential(nn.BatchNorm1d(shape[0]), nn.Linear(shape[0], outputs))


def tied(shape, outputs):
    layers = nn.Sequential(*(nn.Linear(shape[0], size) for size in (shape[0], shape[0], outputs)))
    layers[1].weight = layers[0].weight
    return layers


FACTORIES = {
    "sequence": Sequence,
    "cell": Cell,
    "attention": Attention,
    "hazard": Hazard,
    "gated": gated,
    "normed": normed,
    "tied": tied,
    "branches": lambda shape, outputs: Branches(shape[0], outputs),
    "stateful": lambda shape, outputs: Stateful(shape[0], outputs),
    "noisy": lambda shape, outputs: Noisy(shape[0], outputs),
    "too-wide": lambda shape, outputs: nn.Linear(shape[0], outputs + 1),
    "no-module": lambda shape, outputs: "a string",
}
for name, factory in FACTORIES.items():
    ef.register_module(name)(factory)


class Screen(Toy):
    """Shows random images, and pays its action."""

    action_space = spaces.Box(-100, 100, (2,))

    def __init__(self, shape, dtype="uint8"):
        self.observation_space = spaces.Box(0, 255, shape, np.dtype(dtype).type)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.image(), {}

    def step(self, action):
        self.steps += 1
        return self.image(), float(action[0] - 2 * action[1]), self.steps == 3, False, {}

    def image(self):
        space = self.observation_space
        return self.np_random.integers(0, 256, space.shape).astype(space.dtype)


registered(Screen)


@registered
class SeesGpu(Toy):
    """Pays 1 if its process could reach a GPU or has loaded Numba's CUDA target."""

    def reward(self, action):
        hidden = os.environ.get("CUDA_VISIBLE_DEVICES") == ""
        return float(not hidden or "evalfleet.rollout.cuda.kernel" in sys.modules)


@registered
class Gated(Toy):
    """Pays the seed for five steps. Seed 20 says when it is under way, and waits to be let on."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def length(self):
        return 5

    def reward(self, action):
        if self.seed == 20:
            (self.folder / "reached").touch()
            eventually((self.folder / "open").exists)
        return float(self.seed)
