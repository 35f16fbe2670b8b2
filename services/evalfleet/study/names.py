"""What the names of checkpoints say: their steps, and which of them one training run wrote."""

import re
from collections.abc import Collection
from pathlib import PurePath

_COUNTERS = "steps?|checkpoint|ckpt|epoch|iter|iteration|update|generation"
_COUNT = r"(\d+(?:[km](?![a-z]))?)"
# In `seed1_step2000` the count is the number after the word, and in `2000_steps_3` the one before.
_STEP = re.compile(
    rf"(?<!seed)(?<!-v)(?<!\d){_COUNT}[_-]?(?:time)?steps?(?![a-z]|[_=-]?\d\d)"
    rf"|(?<![a-z])(?:{_COUNTERS})[_=-]?{_COUNT}",
    re.IGNORECASE,
)
_SEED = re.compile(r"(?<![a-z])(?:seed|run)[_=-]?\d+|(?:^|[_-])\d+$", re.IGNORECASE)
# Words that tell one file of a run from another, and no run from another.
_GENERIC = {
    *("rl", "model", "models", "agent", "policy", "checkpoint", "checkpoints", "ckpt"),
    *("best", "final", "last", "latest"),
}


def step_in(name: str) -> int | None:
    """As in `rl_model_5000_steps`, `ppo_100k_steps` or `checkpoint-12`."""
    if not (found := _STEP.search(name)):
        return None
    return int((found[1] or found[2]).lower().replace("k", "000").replace("m", "000000"))


def step_of(path: PurePath) -> int | None:
    """That in its name, or else in its folder's, as in `checkpoint-1000/model.safetensors`."""
    return step_in(path.parent.name) if (own := step_in(path.stem)) is None else own


def with_step_spelt(path: PurePath, step: int | None) -> PurePath:
    """`ppo_5000.zip` becomes `ppo_5000_steps.zip` if the file says that it trained for so long.

    It may say a little more, since a trainer finishes its last rollout.
    """
    found = re.search(r"[0-9]+$", path.stem)
    if found and step and step_in(path.stem) is None and 0.8 * step <= int(found[0]) <= step:
        return path.with_name(f"{path.stem}_steps{path.suffix}")
    return path


def stage(path: PurePath) -> int:
    """2 for the end of training, 1 for a checkpoint on the way, 0 for one chosen by its score."""
    if path.name == "best.safetensors":  # `evolve` writes it last.
        return 2
    if "best" in _words(path.stem.lower()) or path.parent.name in ("best", "best_model"):
        return 0
    return 2 if step_of(path) is None else 1


def runs_of(paths: Collection[PurePath]) -> dict[PurePath, PurePath]:
    """Files are of one run if their paths differ only in steps and in words such as `best`."""
    runs = {path: PurePath(*map(_distinctive, path.with_suffix("").parts)) for path in paths}
    # Beside the checkpoints of just one run, `best_model.zip` is that run's too.
    stepped: dict[PurePath, set[PurePath]] = {}
    for path, run in runs.items():
        if step_in(path.stem) is not None and _distinctive(path.stem):
            stepped.setdefault(run.parent, set()).add(run)
    return {
        path: min(beside) if len(beside := stepped.get(run, ())) == 1 else run
        for path, run in runs.items()
    }


def without_seed(run: PurePath) -> PurePath:
    """What the runs `ours/seed0` and `ours/seed1`, or `ours_1` and `ours_2`, have in common."""
    return PurePath(*(_SEED.sub("", part).strip("_- ") for part in run.parts))


def _distinctive(name: str) -> str:
    kept = [word for word in _words(_STEP.sub("", name)) if word.lower() not in _GENERIC]
    return name if kept == _words(name) else "_".join(kept)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\s_-]+", name)
