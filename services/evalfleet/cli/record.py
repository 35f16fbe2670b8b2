"""A result as JSON: what `evaluate --json` writes, and `replay` and `plot` read."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from evalfleet.analysis.statistics import summarize
from evalfleet.cli.model_source import ModelSource
from evalfleet.importers.files import check_version, reading
from evalfleet.spec import checks, limits
from evalfleet.spec.errors import CheckpointError
from evalfleet.spec.options import EPISODE_OPTIONS
from evalfleet.spec.result import Result

FORMAT, FORMAT_VERSION = "evalfleet-result", 1

_USUAL = {"env_kwargs": {}, "actions": "greedy", "epsilon": 0}


@dataclass(frozen=True, kw_only=True)
class Record:
    """`model` is NAME@VERSION or a whole path. The lists have one value an episode."""

    model: str
    vecnormalize: str | None
    metadata: dict[str, Any]
    weights_digest: str
    env: str
    options: dict[str, Any]
    engine: str
    device: str
    seeds: list[int]
    returns: list[float]
    lengths: list[int]
    truncated: list[bool]
    info: dict[str, list[float]]

    @classmethod
    def of(cls, source: ModelSource, env: str, options: dict[str, Any], result: Result) -> "Record":
        return cls(
            model=result.model or os.path.abspath(source.name),
            vecnormalize=source.vecnormalize and os.path.abspath(source.vecnormalize),
            metadata=source.metadata,
            weights_digest=result.weights_digest,
            env=env,
            options={
                name: options[name]
                for name in EPISODE_OPTIONS
                if options.get(name) not in (None, _USUAL.get(name))
            },
            engine=result.engine,
            device=result.device,
            seeds=result.seeds[0].tolist(),
            returns=result.returns[0].tolist(),
            lengths=result.lengths[0].tolist(),
            truncated=result.truncated[0].tolist(),
            info={name: values[0].tolist() for name, values in result.info.items()},
        )

    @classmethod
    def read(cls, path: str) -> "Record":
        """Raises CheckpointError."""
        with reading(path, "what `evalfleet evaluate --json` prints"):
            document = json.loads(Path(path).read_bytes())
            if not isinstance(document, dict) or document.get("format") != FORMAT:
                raise CheckpointError("expected what `evalfleet evaluate --json` prints")
            check_version(document.get("format_version"), FORMAT_VERSION)
            if missing := [name for name in cls.__dataclass_fields__ if name not in document]:
                raise CheckpointError(f"expected a field {missing[0]!r}, got none")
            record = cls(**{name: document[name] for name in cls.__dataclass_fields__})
            record._check()
            return record

    def document(self, confidence: float) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "confidence": confidence,
            "summary": asdict(summarize(self.returns, confidence)),
            **vars(self),
        }

    def _check(self) -> None:
        for name, kinds in _KINDS.items():
            if not isinstance(value := getattr(self, name), kinds):
                raise checks.invalid(name, f"a {kinds[0].__name__}", value)
        checks.known_keys("option", self.options, EPISODE_OPTIONS)
        checks.integers("seeds", self.seeds, 0, limits.SEED, most=limits.EPISODES)
        for position, value in enumerate(self.returns):
            checks.number(f"returns[{position}]", value)
        if not len(self.returns) == len(self.seeds) > 0:
            raise checks.invalid("returns", f"one a seed, {len(self.seeds)}", len(self.returns))


_KINDS: dict[str, tuple[type, ...]] = {
    "model": (str,),
    "vecnormalize": (str, type(None)),
    "metadata": (dict,),
    "weights_digest": (str,),
    "env": (str,),
    "options": (dict,),
    "engine": (str,),
    "returns": (list,),
}
