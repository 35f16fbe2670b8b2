"""The mean and variance of observations."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evalfleet.spec import checks


@dataclass(frozen=True, eq=False)
class Moments:
    """Of `count` observations, with a value for each input. `a + b` gives those of both together.

    The variance is the mean squared deviation, as a normaliser wants it.
    """

    count: int
    mean: NDArray[np.float64]
    variance: NDArray[np.float64]

    @classmethod
    def of_sums(cls, count: int, sums: NDArray[np.float64]) -> Moments:
        """`sums` is `(2, inputs)`: of the observations, and of their squares."""
        mean, mean_square = sums / max(count, 1)
        return cls(count, mean, np.maximum(mean_square - mean**2, 0))

    def __add__(self, other: Moments) -> Moments:
        if not self.count or not other.count:
            return self if self.count else other
        if len(other.mean) != len(self.mean):  # NumPy would spread one value over all of them.
            raise checks.invalid("moments", f"those of {len(self.mean)} inputs", len(other.mean))
        share, gap = other.count / (self.count + other.count), other.mean - self.mean
        within = (1 - share) * self.variance + share * other.variance
        variance = within + share * (1 - share) * gap**2
        return Moments(self.count + other.count, self.mean + share * gap, variance)
