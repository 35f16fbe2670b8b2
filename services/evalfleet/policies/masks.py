"""Which cells of a CTRNN's matrix have genes."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from evalfleet.spec import checks, limits, seeds
from evalfleet.spec.weights import Matrix

MaskKind = Literal["dense", "random", "logarithmic", "learned"]
_PARAM_RANGES = {"random": (0, 1), "logarithmic": (1.05, 1e9), "learned": (0, 100)}


@dataclass(frozen=True)
class Mask:
    """The connections of one matrix.

    Args:
        kind: `"dense"` has every cell. `"random"` has each with probability `param`.
            `"logarithmic"` has those at powers of `param` from the diagonal. `"learned"` has
            genes for all, and zeroes those below each candidate's `param`-th percentile in size.
        param: Required, except for a dense mask.
        seed: Picks a random mask's cells, the same ones on every machine and release.
    """

    kind: MaskKind = "dense"
    param: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        kind = checks.choice("kind", self.kind, get_args(MaskKind))
        checks.set_fields(self, seed=checks.integer("seed", self.seed, 0, limits.SEED))
        if kind != "dense":
            checks.set_fields(self, param=checks.number("param", self.param, *_PARAM_RANGES[kind]))
        elif self.param is not None:
            raise checks.invalid("param", "none for a dense mask", self.param)


def cells_with_genes(mask: Mask, rows: int, columns: int, matrix: int) -> NDArray[np.bool_]:
    """`matrix` numbers V, W and T from 0, so that one seed gives each its own cells."""
    param = mask.param or 0.0
    if mask.kind == "random":
        draws = seeds.uniform((3 * mask.seed + matrix) % 2**64, rows * columns)
        return draws.reshape(rows, columns) < param
    if mask.kind == "logarithmic":
        return _logarithmic(rows, columns, param)
    return np.ones((rows, columns), np.bool_)


def fill(mask: Mask, has_gene: NDArray[np.bool_], genes: Matrix) -> Matrix:
    """Dense `(candidates, rows, columns)` matrices, so that a mask costs a step nothing."""
    if mask.kind == "learned":
        sizes = np.abs(genes)
        least = np.percentile(sizes, mask.param or 0.0, axis=1, method="higher", keepdims=True)
        genes = np.where(sizes < least, np.float32(0), genes)
    matrices = np.zeros((len(genes), *has_gene.shape), np.float32)
    matrices[:, has_gene] = genes
    return matrices


def _logarithmic(rows: int, columns: int, base: float) -> NDArray[np.bool_]:
    along = np.arange(max(rows, columns))
    across = np.rint(along * (min(rows, columns) - 1) / len(along)).astype(np.int64)
    row, column = (across, along) if columns > rows else (along, across)
    has_gene = np.zeros((rows, columns), np.bool_)
    power = 0
    while base**power <= len(along):
        offset = math.floor(base**power)
        has_gene[row, (column + offset) % columns] = True
        has_gene[row, (column - offset) % columns] = True
        power += 1
    return has_gene
