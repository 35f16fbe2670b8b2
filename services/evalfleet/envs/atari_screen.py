"""The pixels that ale-py and OpenCV give, for less work: most lines of a screen do not change."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalfleet.jit import inline, kernel

Pixels = NDArray[np.uint8]


class Painter:
    """Stands for `paint`, which is the emulator's `getScreenRGB` or `getScreenGrayscale`.

    The emulator's own screen is a code for each pixel. What a code means is learnt from `paint`.
    """

    def __init__(self, ale: Any, paint: Callable[..., Pixels]) -> None:
        self._read, self._paint = ale.getScreen, paint
        self._codes, self._before, self._screen = ale.getScreen(), ale.getScreen(), paint()
        self._colours = self._screen.reshape(*self._codes.shape, -1)
        self._palette = np.full((256, self._colours.shape[2]), -1, np.int16)
        self()  # So that no episode's clock counts the compiler.

    def __call__(self, target: Pixels | None = None) -> Pixels:
        self._read(self._codes)
        if not _repaint(self._codes, self._before, self._palette, self._colours):
            self._paint(self._screen)
            self._palette[self._codes] = self._colours
        self._codes, self._before = self._before, self._codes
        if target is None:
            return self._screen.copy()
        target[...] = self._screen
        return target


class Shrinker:
    """Stands for `cv2.resize` to a square with `INTER_AREA`, on grey screens of this shape.

    A screen is cut into bands that shrink on their own, such as 5 lines to 2.
    """

    def __init__(self, shape: tuple[int, ...], size: int) -> None:
        import cv2

        self._resize, self._method, self._size = cv2.resize, cv2.INTER_AREA, size
        height, width = shape[:2]
        # Only a ratio that is exact in binary is sure to give every band the same weights.
        bands = math.gcd(height, size) if size < width and 4 * height % size == 0 else 1
        self._before = np.zeros((bands, height // bands * width), np.uint8)
        self._changed, self._places = self._before.copy(), np.zeros(bands, np.int64)
        self._small = np.zeros((bands, size // bands * size), np.uint8)
        self(np.zeros((height, width), np.uint8))  # So that no episode's clock counts the compiler.

    def __call__(self, screen: Pixels) -> Pixels:
        width, size = screen.shape[1], self._size
        if count := _gather(screen.ravel(), self._before, self._changed, self._places):
            lines, changed = count * size // len(self._small), self._changed[:count]
            small = self._resize(
                changed.reshape(-1, width), (size, lines), None, 0, 0, self._method
            )
            self._small[self._places[:count]] = small.reshape(count, -1)
        return self._small.reshape(size, size).copy()


@kernel
def _repaint(codes: Pixels, before: Pixels, palette: NDArray[np.int16], colours: Pixels) -> bool:
    """Gives whether the palette had every code in the lines that changed."""
    signs = 0
    for line in range(len(codes)):
        if _differ(codes[line], before[line]):
            for channel in range(palette.shape[1]):
                for k in range(codes.shape[1]):
                    colours[line, k, channel] = colour = palette[codes[line, k], channel]
                    signs |= colour
    return signs >= 0


@kernel
def _gather(screen: Pixels, before: Pixels, changed: Pixels, places: NDArray[np.int64]) -> int:
    """Gives the count of bands that changed. They go to `changed`, and `before` takes them too."""
    count, size = 0, before.shape[1]
    for place in range(len(before)):
        band, old, new = screen[place * size :], before[place], changed[count]
        if _differ(old, band):
            for k in range(size):
                old[k] = new[k] = band[k]
            places[count] = place
            count += 1
    return count


@inline
def _differ(one: Pixels, other: Pixels) -> bool:
    bits = np.uint8(0)
    for k in range(len(one)):
        bits = np.uint8(bits | (one[k] ^ other[k]))
    return bool(bits)
