"""Scores a recurrent torch module of your own on an Atari game. It needs `.[torch,atari]`.

The operator names this file's module, so that the workers have the factory:

    PYTHONPATH=. evalfleet up --env-module examples.pixel_module

The client then sends only the name, the arguments and the weights:

    python examples/pixel_module.py

For a GPU, add `--device cuda` to the first command and `--pool gpu` to the second.
"""

import argparse

import numpy as np
import torch
from torch import nn

import evalfleet as ef

GAME = "ALE/SpaceInvaders-v5"
# One frame at a time: the module has a memory of its own.
FRAMES = ef.Atari(frame_stack=1)


@ef.register_module("conv-gru")
class ConvGru(nn.Module):
    def __init__(self, shape: tuple[int, ...], outputs: int, memory: int = 32) -> None:
        super().__init__()
        self.eye = nn.Sequential(
            nn.Conv2d(shape[0], 8, 8, stride=4),
            nn.ReLU(),
            nn.Conv2d(8, 16, 4, stride=2),
            nn.ReLU(),
            nn.Flatten(),
        )
        self.core = nn.GRUCell(self.eye(torch.zeros(1, *shape)).shape[1], memory)
        self.head = nn.Linear(memory, outputs)

    def initial_state(self) -> torch.Tensor:
        return self.head.weight.new_zeros(1, self.core.hidden_size)

    def forward(self, frames: torch.Tensor, state: torch.Tensor) -> tuple[torch.Tensor, ...]:
        state = self.core(self.eye(frames / 255), state)
        return self.head(state), state


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--connect", default="127.0.0.1:50051")
    parser.add_argument("--pool", default="cpu")
    parser.add_argument("--candidates", type=int, default=16)
    parser.add_argument("--max-steps", type=int, default=500)
    flags = parser.parse_args()

    torch.manual_seed(0)
    module = ConvGru((1, 84, 84), outputs=6, memory=16)
    parent = ef.to_row(module)
    weights = parent + np.random.default_rng(0).normal(0, 0.1, (flags.candidates, len(parent)))
    with ef.connect(flags.connect) as fleet:
        result = fleet.evaluate(
            GAME,
            ef.TorchModule("conv-gru", {"memory": 16}),
            weights,
            atari=FRAMES,
            max_steps=flags.max_steps,
            pool=flags.pool,
        )
    best = int(result.fitness.argmax())
    ef.load_row(module, weights[best])  # Now an ordinary module, to save or to train on.
    print(
        f"{flags.candidates} candidates, {result.lengths.sum()} steps, on the {result.engine} "
        f"engine and device {result.device}. The best scored {result.fitness[best]:g}."
    )


if __name__ == "__main__":
    main()
