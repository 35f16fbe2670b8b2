"""The CNN, as an ordinary torch module."""

from itertools import pairwise

from torch import Tensor, nn

from evalfleet.policies.cnn import CNN, channels_last


class Convolutional(nn.Module):
    def __init__(self, policy: CNN, shape: tuple[int, ...], pixels: bool, outputs: int) -> None:
        super().__init__()
        channels, dense = policy.sizes(shape, outputs)
        activation = nn.Tanh if policy.activation == "tanh" else nn.ReLU
        layers: list[nn.Module] = []
        for sizes, *window in zip(pairwise(channels), policy.kernels, policy.strides, strict=True):
            layers += [nn.Conv2d(*sizes, *window), activation()]  # type: ignore[arg-type]
        layers.append(nn.Flatten())
        for sizes in pairwise(dense):
            layers += [nn.Linear(*sizes), activation()]
        self.layers = nn.Sequential(*layers[:-1])
        self._shape, self._pixels = shape, pixels

    def forward(self, images: Tensor) -> Tensor:
        if len(self._shape) == 2:
            images = images.unsqueeze(1)
        elif channels_last(self._shape):
            images = images.permute(0, 3, 1, 2).contiguous()
        return self.layers(images / 255 if self._pixels else images)  # type: ignore[no-any-return]
