"""The Nature CNN in torch, at its fastest on a CPU."""

from collections.abc import Callable

import torch
from torch import nn

from benchmarks.policies.layout import Array, NatureCNN


def start(policy: NatureCNN, row: Array) -> Callable[[Array], Array]:
    """Gives a function from a batch of stacked frames to the actions."""
    module = nn.Sequential(
        *(nn.Conv2d(4, 32, 8, 4), nn.ReLU(True), nn.Conv2d(32, 64, 4, 2), nn.ReLU(True)),
        *(nn.Conv2d(64, 64, 3, 1), nn.ReLU(True), nn.Flatten()),
        *(nn.Linear(64 * 7 * 7, 512), nn.ReLU(True), nn.Linear(512, policy.actions)),
    )
    nn.utils.vector_to_parameters(torch.tensor(row), module.parameters())
    module[0].weight.data /= 255  # Once, and not for each frame.
    module.eval().to(memory_format=torch.channels_last)
    frozen = torch.jit.freeze(torch.jit.trace(module, torch.zeros(1, 4, 84, 84), check_trace=False))

    @torch.inference_mode()
    def act(frames: Array) -> Array:
        channels_last = torch.stack(torch.from_numpy(frames).unbind(1), -1).permute(0, 3, 1, 2)
        return frozen(channels_last.float()).argmax(1).numpy()

    return act
