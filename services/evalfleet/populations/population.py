"""Candidates given as seeds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalfleet.spec import checks, limits
from evalfleet.spec.errors import InvalidJobError
from evalfleet.spec.lineage import Lineage, check_mutations
from evalfleet.spec.weights import FLOAT, Matrix, as_matrix

_NONE = np.empty(0, np.int64)
_NO_ORIGIN = np.empty((0, 0), FLOAT)
_LARGEST_SIGMA = 1e30


def noise(seed: int, count: int) -> NDArray[np.float32]:
    """The first `count` standard normal values that `seed` names, in this and every release."""
    from evalfleet.populations.gaussian import draw  # Numba loads only when noise is wanted.

    return draw(
        checks.integer("seed", seed, 0, limits.SEED),
        checks.integer("count", count, 0, limits.POLICY_PARAMETERS),
    )


@dataclass(frozen=True, eq=False, repr=False)
class Population:
    """Stands for a matrix of weights wherever a job takes one. It never changes.

    Make one with `around`, `of_chains` or `zeros`. `population[indices]` selects candidates, with
    repeats if wanted.
    """

    _origin: Matrix  # One row, or none for zeros.
    _lineage: Lineage

    @classmethod
    def zeros(cls, candidates: int, num_params: int) -> Population:
        """Rows of zeros. No weights travel with these or their descendants."""
        checks.integer("candidates", candidates, 1, limits.CANDIDATES)
        return cls(_NO_ORIGIN, _unmutated(candidates, num_params))

    @classmethod
    def around(
        cls, centre: Any, sigma: float, seeds: Sequence[int] | NDArray[Any], mirrored: bool = False
    ) -> Population:
        """`centre + sigma * noise(seed, n)` for each seed. If mirrored, minus follows each plus."""
        try:
            origin = as_matrix(centre)
        except InvalidJobError as error:
            raise InvalidJobError(str(error).replace("weights", "centre", 1)) from None
        if len(origin) != 1:
            raise checks.invalid("centre", "one row", origin.shape)
        signs = [1, -1] if checks.flag("mirrored", mirrored) else [1]
        each = _seeds("seeds", seeds)
        if not len(each):
            raise checks.invalid("seeds", "at least one seed", [])
        scales = np.tile(signs, len(each)) * _sigma(sigma)
        copies = _unmutated(len(scales), origin.shape[1])
        return cls(origin, copies.extend(np.repeat(each, len(signs)), scales.astype(FLOAT)))

    @classmethod
    def of_chains(
        cls, chains: Sequence[Sequence[int]], sigma: float, num_params: int
    ) -> Population:
        """Zeros, mutated by each seed of a candidate's chain in turn. Shared beginnings merge."""
        if not isinstance(chains, Sequence | np.ndarray) or not len(chains):
            raise checks.invalid("chains", "a list of seeds for each candidate", chains)
        rows: dict[tuple[int, int], int] = {}
        ends = []
        for number, chain in enumerate(chains):
            row = 0
            for seed in _seeds(f"chains[{number}]", chain).tolist():
                row = rows.setdefault((row, seed), len(rows) + 1)
            ends.append(row)
        check_mutations(len(rows))
        parents, seeds = np.array(list(rows), np.int64).reshape(-1, 2).T
        lineage = Lineage(
            num_params=num_params,
            parents=parents,
            seeds=seeds,
            scales=np.full(len(rows), _sigma(sigma), FLOAT),
            candidates=np.array(ends),
        )
        return cls(_NO_ORIGIN, lineage)

    def mutated(self, seeds: Sequence[int] | NDArray[Any], sigma: float) -> Population:
        """Each candidate plus `sigma` times the noise of its own seed."""
        each = _seeds("seeds", seeds)
        if len(each) != len(self):
            raise checks.invalid("seeds", f"{len(self)}, one for each candidate", len(each))
        scales = np.full(len(each), _sigma(sigma), FLOAT)
        return Population(self._origin, self._lineage.extend(each, scales))

    def weights(self) -> Matrix:
        """`(candidates, n)`, bit for bit what an evaluator builds."""
        from evalfleet.populations.ancestors import ANCESTORS

        return ANCESTORS.rebuild([self._lineage], self._origin)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Plain arrays to save, which `from_arrays` takes."""
        arrays = {name: np.array(value) for name, value in vars(self._lineage).items()}
        return arrays | {"origin": self._origin.copy()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Population:
        names = ["origin", *Lineage.__annotations__]
        if sorted(arrays) != sorted(names):
            raise checks.invalid("arrays", f"those of to_arrays: {', '.join(names)}", list(arrays))
        values: dict[str, Any] = {name: np.asarray(arrays[name]) for name in names}
        origin, num_params = values.pop("origin"), values.pop("num_params").tolist()
        lineage = Lineage(num_params=num_params, **values)
        if origin.size and origin.shape != (1, num_params):
            raise checks.invalid("origin", f"shape (1, {num_params}), or no values", origin.shape)
        return cls(as_matrix(origin) if origin.size else _NO_ORIGIN, lineage)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self._lineage.num_params

    def __len__(self) -> int:
        return len(self._lineage)

    def __getitem__(self, which: Any) -> Population:
        chosen = np.atleast_1d(np.arange(len(self))[which])
        if chosen.ndim > 1:
            raise checks.invalid("indices", "an integer, a slice, a flat list or a mask", which)
        return Population(self._origin, self._lineage.select(chosen))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.weights(), dtype)

    def __repr__(self) -> str:
        return f"<Population of shape {self.shape}, from {len(self._lineage.seeds)} mutations>"


def of_row(row: Matrix) -> Population:
    """One candidate, whose weights are the `(1, n)` row."""
    return Population(row, _unmutated(1, row.shape[1]))


def end_to_end(parts: Sequence[Population]) -> tuple[tuple[Lineage, ...], Matrix | None]:
    """What a job carries of populations whose rows are joined: lineages, and any origin."""
    lineages = tuple(part._lineage for part in parts)
    if not any(len(part._origin) for part in parts):
        return lineages, None
    origins = [p._origin if len(p._origin) else np.zeros((1, p.shape[1]), FLOAT) for p in parts]
    return lineages, np.hstack(origins)


def _unmutated(candidates: int, num_params: int) -> Lineage:
    return Lineage(
        num_params=num_params,
        parents=_NONE,
        seeds=_NONE,
        scales=np.empty(0, FLOAT),
        candidates=np.zeros(candidates, np.int64),
    )


def _seeds(field: str, seeds: object) -> NDArray[np.int64]:
    return checks.integer_array(field, seeds, 0, limits.SEED, most=limits.MUTATIONS)


def _sigma(sigma: object) -> float:
    return checks.number("sigma", sigma, 0, _LARGEST_SIGMA)
