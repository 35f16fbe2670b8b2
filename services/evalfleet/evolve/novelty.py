"""Novelty: how far a candidate's behaviour is from those in an archive."""

import bz2
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from evalfleet.evolve.optimiser import Fitness, State
from evalfleet.spec import checks, limits
from evalfleet.spec.weights import Matrix

# A flat behaviour in each row. It ends with NaN if its episode was short, and is all NaN if that
# failed.
Series = NDArray[np.float64]


@dataclass(frozen=True, kw_only=True)
class Novelty:
    """The mean distance from a behaviour to the nearest in an archive.

    Args:
        weight: How much the rank of novelty counts, beside that of fitness.
        distance: `"euclid"`, or `"equal"` for the number of values that differ, both over the
            shorter of two behaviours. `"ncd"` is the normalised compression distance, with bz2.
        neighbours: How many of the nearest count.
        archive: The most that the archive holds. The oldest leave first.
        additions: How many random candidates join it in each generation. One may be drawn twice.
        among: They are drawn from the first so many, which in μ+λ are the parents. The default is
            all.
        replay: Whether it holds weights, which play each generation's seeds again. Otherwise it
            holds the behaviours that they had, and costs no episodes.
    """

    weight: float = 1.0
    distance: Literal["euclid", "equal", "ncd"] = "euclid"
    neighbours: int = 15
    archive: int = 2000
    additions: int = 5
    among: int | None = None
    replay: bool = False

    def __post_init__(self) -> None:
        checks.number("weight", self.weight, 0, 1e6)
        checks.choice("distance", self.distance, DISTANCES)
        checks.flag("replay", self.replay)
        for name in ("neighbours", "archive", "additions", *["among"] * (self.among is not None)):
            checks.integer(name, getattr(self, name), 1, limits.CANDIDATES)


class Archive:
    """What a run has kept so far, oldest first."""

    def __init__(self, novelty: Novelty) -> None:
        self._novelty = novelty
        self._kept: NDArray[Any] = np.empty((0, 0))

    def novelty_of(
        self,
        behaviours: Series,
        seed: int,
        rows: Callable[[list[int]], Matrix],
        play: Callable[[Matrix], Series],
    ) -> Fitness:
        """Some of the generation join first. A candidate that failed has a novelty of -inf.

        Args:
            rows: Gives the weights of the candidates at these indices.
            play: Gives the behaviours that weights have in this generation.
        """
        settings, ok = self._novelty, ~np.isnan(behaviours[:, 0])
        novelty = np.where(ok, 0.0, -np.inf)
        if len(eligible := np.flatnonzero(ok[: settings.among])):
            chosen = np.random.default_rng(seed).choice(eligible, settings.additions).tolist()
            new = rows(chosen) if settings.replay else behaviours[chosen]
            kept = np.vstack([self._kept, new]) if len(self._kept) else new
            self._kept = kept[-settings.archive :]
        if ok.any() and len(self._kept):
            known = self._kept
            if settings.replay:
                known = (played := play(known))[~np.isnan(played[:, 0])]
            if count := min(len(known), settings.neighbours):
                distances = DISTANCES[settings.distance](behaviours[ok], known)
                distances.partition(count - 1)
                novelty[ok] = np.sort(distances[:, :count]).mean(axis=1)
        return novelty

    def state(self) -> State:
        return {"kept": self._kept}

    def restore(self, state: State) -> None:
        self._kept = np.array(state["kept"])


def dense_ranks(values: Any) -> Fitness:
    """From 1 for the least. Equal values share a rank, and leave no gap after it."""
    return np.unique(values, return_inverse=True)[1].astype(np.float64) + 1


def _euclid(behaviours: Series, known: Series) -> Series:
    """Those of one length are compared at once. No BLAS is used, whose threads change its bits."""
    from scipy.spatial.distance import cdist  # It is slow to import.

    distances = np.empty((len(known), len(behaviours)))
    ours = _lengths(behaviours)
    theirs = _lengths(known[:, : ours.max()])
    for length in np.union1d(ours, theirs).tolist():
        for rows, columns in (
            (theirs == length, ours >= length),
            (theirs > length, ours == length),
        ):
            block = cdist(known[rows, :length], behaviours[columns, :length])
            distances[np.ix_(rows, columns)] = block
    return np.ascontiguousarray(distances.T)


def _unequal(behaviours: Series, known: Series) -> Series:
    known = _halved(known)
    pairs = ((own, known[:, : len(own)]) for own in map(_trimmed, _halved(behaviours)))
    return np.array([((other < own) | (other > own)).sum(axis=1) for own, other in pairs], float)


def _compression(behaviours: Series, known: Series) -> Series:
    def packed(rows: Series) -> list[tuple[bytes, int]]:
        texts = [_trimmed(row).tobytes() for row in _halved(rows)]
        return [(text, len(bz2.compress(text, 1))) for text in texts]

    others = packed(known)
    return np.array(
        [
            [(len(bz2.compress(a + b, 1)) - min(m, n)) / max(m, n) for b, n in others]
            for a, m in packed(behaviours)
        ]
    )


def _lengths(rows: Series) -> Any:
    return np.count_nonzero(~np.isnan(rows), axis=-1)


def _trimmed(row: Series) -> Series:
    return row[: _lengths(row)]


def _halved(rows: Series) -> Any:
    """In float16, so that values which are nearly the same count as the same."""
    most = float(np.finfo(np.float16).max)
    return rows.clip(-most, most).astype("<f2")


DISTANCES = {"euclid": _euclid, "equal": _unequal, "ncd": _compression}
