"""What a study knows of each checkpoint."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalfleet.spec.result import Result


@dataclass(frozen=True, kw_only=True)
class Episodes:
    """A job's result as plain data. A failed episode has the return None, and an error."""

    seeds: list[int]
    returns: list[float | None]
    lengths: list[int]
    truncated: list[bool]
    errors: list[str]
    weights_digest: str
    engine: str
    device: str
    fallback: str | None
    warnings: list[str]

    @classmethod
    def of(cls, result: Result) -> "Episodes":
        causes = {failure.episode: failure.cause for failure in result.failures}
        failed = ~np.isfinite(result.returns[0])
        return cls(
            seeds=result.seeds[0].tolist(),
            returns=np.where(failed, np.array(None), result.returns[0]).tolist(),
            lengths=result.lengths[0].tolist(),
            truncated=result.truncated[0].tolist(),
            errors=[causes.get(i, "failed") if bad else "" for i, bad in enumerate(failed)],
            weights_digest=result.weights_digest,
            engine=result.engine,
            device=result.device,
            fallback=result.fallback,
            warnings=list(result.warnings),
        )

    @property
    def error(self) -> str | None:
        failed = [(s, error) for s, error in zip(self.seeds, self.errors, strict=True) if error]
        if not failed:
            return None
        count = f"{len(failed):,} of {len(self.seeds):,} episodes failed"
        return f"{count}, the first on seed {failed[0][0]}: {failed[0][1]}"


@dataclass(kw_only=True)
class Row:
    """A checkpoint, with its score or with the reason that it has none.

    Attributes:
        task: The environment, with each option that makes it another problem. Only scores on one
            task are compared.
        options: All that shaped its episodes, the agent's own wrappers included.
        rank: Of a run's checkpoints, the highest stands for the run.
        was_kept: Whether the episodes are those of an earlier call.
        lacks_statistics: Whether it seems to need those of a VecNormalize, which were not found.
    """

    name: str
    run: str = ""
    algorithm: str = ""
    step: int | None = None
    rank: tuple[int, ...] = ()
    env: str = ""
    task: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    episodes: Episodes | None = None
    was_kept: bool = False
    lacks_statistics: bool = False
    error: str | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def returns(self) -> NDArray[np.float64]:
        """Empty with an error, since leaving out the failed episodes would bias the rest."""
        return np.array(self.episodes.returns if self.episodes and not self.error else [], float)
