"""Candidates as mutations of one row, so that seeds travel in place of weights."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalfleet.spec import checks, limits


@dataclass(frozen=True, eq=False, kw_only=True)
class Lineage:
    """A tree of rows of `num_params` values. Valid once made.

    Row 0 is the origin. Row `i + 1` is row `parents[i]` plus `scales[i]` times the noise of
    `seeds[i]`. `candidates` are the numbers of the rows to score.
    """

    num_params: int
    parents: NDArray[np.int64]
    seeds: NDArray[np.int64]
    scales: NDArray[np.float32]
    candidates: NDArray[np.int64]

    def __post_init__(self) -> None:
        checks.integer("num_params", self.num_params, 1, limits.POLICY_PARAMETERS)
        seeds = checks.integer_array("seeds", self.seeds, 0, limits.SEED, most=limits.MUTATIONS)
        count = len(seeds)
        parents = checks.integer_array("parents", self.parents, 0, count, most=count)
        scales = np.array(self.scales, np.float32)
        if not parents.shape == scales.shape == (count,):
            lengths = len(parents), *scales.shape
            raise checks.invalid("parents and scales", f"{count} each, one a seed", lengths)
        if (late := np.flatnonzero(parents > np.arange(count))).size:
            first = int(late[0])
            raise checks.invalid(f"parents[{first}]", f"at most {first}", int(parents[first]))
        if not np.isfinite(scales).all():
            raise checks.invalid("scales", "finite numbers", scales[~np.isfinite(scales)].tolist())
        candidates = checks.integer_array(
            "candidates", self.candidates, 0, count, most=limits.CANDIDATES
        )
        checks.set_fields(self, parents=parents, seeds=seeds, scales=scales, candidates=candidates)

    def __len__(self) -> int:
        return len(self.candidates)

    def select(self, which: Any) -> Lineage:
        """Some of the candidates, with only the mutations that lead to them."""
        candidates = self.candidates[which]
        needed = np.zeros(len(self.seeds) + 1, np.bool_)
        needed[0] = needed[candidates] = True
        # The jump doubles at each turn, so a long chain takes few.
        jump = np.concatenate([[0], self.parents])
        while jump.any():
            needed[jump[needed]] = True
            jump = jump[jump]
        renumbered, kept = np.cumsum(needed) - 1, needed[1:]
        return Lineage(
            num_params=self.num_params,
            parents=renumbered[self.parents[kept]],
            seeds=self.seeds[kept],
            scales=self.scales[kept],
            candidates=renumbered[candidates],
        )

    def extend(self, seeds: NDArray[np.int64], scales: NDArray[np.float32]) -> Lineage:
        """A child of each candidate, in its place."""
        check_mutations(len(self.seeds) + len(seeds))
        return Lineage(
            num_params=self.num_params,
            parents=np.concatenate([self.parents, self.candidates]),
            seeds=np.concatenate([self.seeds, seeds]),
            scales=np.concatenate([self.scales, scales]),
            candidates=len(self.seeds) + 1 + np.arange(len(seeds)),
        )

    def packed(self) -> bytes:
        sizes = [self.num_params, len(self.seeds), len(self)]
        whole = np.concatenate([sizes, self.parents, self.seeds, self.candidates])
        return whole.astype("<i8").tobytes() + self.scales.astype("<f4").tobytes()


def check_mutations(count: int) -> None:
    if count > limits.MUTATIONS:
        expected = f"at most {limits.MUTATIONS:,} mutations, counting a shared ancestor once"
        raise checks.invalid("population", expected, count)


def checked(field: str, lineages: object) -> tuple[Lineage, ...]:
    """A candidate's row is its row of each lineage, end to end."""
    assert isinstance(lineages, tuple)
    sizes = sorted({len(lineage) for lineage in lineages})
    if len(sizes) > 1 or 0 in sizes:
        raise checks.invalid(field, "as many candidates in each, and at least one", sizes)
    checks.integer(f"{field} (their number)", len(lineages), 0, limits.AGENTS)
    length = sum(lineage.num_params for lineage in lineages)
    checks.integer(f"{field} (parameters a candidate)", length, 0, limits.POLICY_PARAMETERS)
    check_mutations(sum(len(lineage.seeds) for lineage in lineages))
    return lineages
