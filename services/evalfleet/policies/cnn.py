"""The convolutional policy, for pixels."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import Literal

from evalfleet.policies.interface import OUTPUTS
from evalfleet.policies.network import ACTIVATIONS, TorchPolicy, check_cells
from evalfleet.spec import checks, limits
from evalfleet.spec.errors import InvalidJobError


@dataclass(frozen=True)
class CNN(TorchPolicy):
    """Unpadded convolutions and then dense layers. The default is the network of DQN.

    A row of weights is the `parameters_to_vector` of torch's `Conv2d` and `Linear` layers in order.
    Bytes are divided by 255. Of an image's first and last axis, the shorter holds the channels.

    Args:
        channels: Each convolution's output channels.
        kernels: The side of each one's square kernel.
        strides: Each one's stride.
        hidden: The sizes of the dense layers before the last.
        activation: Applied after every layer but the last.
        output: For a Box, `"clip"` clips to its bounds; `"tanh"` squashes and rescales to them.
    """

    channels: Sequence[int] = (32, 64, 64)
    kernels: Sequence[int] = (8, 4, 3)
    strides: Sequence[int] = (4, 2, 1)
    hidden: Sequence[int] = (512,)
    _: KW_ONLY
    activation: Literal["tanh", "relu"] = "relu"
    output: Literal["clip", "tanh"] = "clip"

    def __post_init__(self) -> None:
        for name in ("channels", "kernels", "strides", "hidden"):
            given = getattr(self, name)
            sizes = checks.integers(name, given, 1, limits.LAYER_WIDTH, most=limits.LAYERS)
            checks.set_fields(self, **{name: sizes})
        checks.choice("activation", self.activation, ACTIVATIONS)
        checks.choice("output", self.output, OUTPUTS)
        if not self.channels:
            raise checks.invalid("channels", "at least one convolution", self.channels)
        for name in ("kernels", "strides"):
            if len(getattr(self, name)) != len(self.channels):
                expected = f"{len(self.channels)} values, as channels has"
                raise checks.invalid(name, expected, getattr(self, name))

    def sizes(self, shape: tuple[int, ...], outputs: int) -> tuple[list[int], list[int]]:
        """The channels from the image's on, and the dense sizes from the flattened maps on."""
        depth, height, width = channels_first(shape)
        for layer, (kernel, stride) in enumerate(zip(self.kernels, self.strides, strict=True)):
            if kernel > min(height, width):
                raise InvalidJobError(
                    f"policy.kernels[{layer}]: expected at most {min(height, width)} for "
                    f"observations of shape {shape}, got {kernel}"
                )
            height, width = (height - kernel) // stride + 1, (width - kernel) // stride + 1
        channels = [depth, *self.channels]
        dense = [channels[-1] * height * width, *self.hidden, outputs]
        check_cells(self._count(channels, dense))
        return channels, dense

    def row_size(self, shape: tuple[int, ...], outputs: int) -> int:
        return self._count(*self.sizes(shape, outputs))

    def _count(self, channels: list[int], dense: list[int]) -> int:
        filters = zip(pairwise(channels), self.kernels, strict=True)
        of_filters = sum((before * kernel**2 + 1) * after for (before, after), kernel in filters)
        return of_filters + sum((before + 1) * after for before, after in pairwise(dense))


def channels_first(shape: tuple[int, ...]) -> tuple[int, ...]:
    """An image's channels, height and width."""
    if len(shape) not in (2, 3):
        raise checks.invalid("policy", "images of 2 or 3 axes for a CNN", shape)
    return (shape[2], *shape[:2]) if channels_last(shape) else (1, *shape)[-3:]


def channels_last(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] < shape[0]
