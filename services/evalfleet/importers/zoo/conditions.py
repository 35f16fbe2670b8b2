"""The environment and the options with which the Zoo would score a run."""

import json
import warnings
from dataclasses import dataclass, field
from typing import Any

from evalfleet.importers.files import reading
from evalfleet.importers.sb3.vecnormalize import Statistics
from evalfleet.importers.zoo import env_ids
from evalfleet.importers.zoo.run import Run
from evalfleet.importers.zoo.wrappers import Wrapper, translated
from evalfleet.spec import plain_json

# Ant-v2 and v3 showed these after the 27 other values, and MuJoCo 2 left them at zero.
_ANT_FORCES = slice(27, 111)


@dataclass(frozen=True)
class Conditions:
    env: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)


def conditions(run: Run, statistics: Statistics | None, with_wrappers: bool) -> Conditions:
    """Raises CheckpointError for a setting that cannot be honoured."""
    named = env_ids.with_velocities(run.env)
    if (env := env_ids.successor(named)) != named:
        warnings.warn(
            f"{run.folder}: {named} no longer runs, so the agent plays its successor, {env}. "
            "Scores can differ from those that were published.",
            RuntimeWarning,
            stacklevel=4,
        )
    with reading(run.folder, "a run of the RL Zoo"):
        kwargs = run.arguments.get("env_kwargs") or run.config.get("env_kwargs") or {}
        kwargs = json.loads(plain_json.to_json("env_kwargs", kwargs))
        if kwargs.get("render_mode") == "human":  # It changes no score, and workers have no screen.
            del kwargs["render_mode"]
        wrappers: list[Wrapper] = []
        if named != run.env:
            wrappers.append(("MaskObservation", {"places": env_ids.velocities(env)}))
        if named in ("Ant-v2", "Ant-v3") and _saw_forces(statistics):
            kwargs["use_contact_forces"] = True
        elif named in ("Ant-v2", "Ant-v3"):
            wrappers.append(("PadObservation", {"zeros": _ANT_FORCES.stop - _ANT_FORCES.start}))
        for name in ("env_wrapper", "vec_env_wrapper") if with_wrappers else ():
            wrappers += translated(name, run.config.get(name), env)
        if run.frame_stack:
            wrappers.append(frame_stack(run.frame_stack, statistics))
        plain = [[name, arguments] if arguments else name for name, arguments in wrappers]
        options = {"env_kwargs": kwargs, "wrappers": plain, "actions": _way_of_acting(env, plain)}
        text = plain_json.to_json("config", {name: one for name, one in options.items() if one})
    return Conditions(env, json.loads(text), _metadata(run, env))


def frame_stack(frames: int, statistics: Statistics | None) -> Wrapper:
    """Frames are normalised first, so one that is not yet there looks like the mean."""
    if not statistics:
        return "VecFrameStack", {"n_stack": frames}
    means = {key: both[0].tolist() for key, both in statistics.moments.items()}
    return "VecFrameStack", {"n_stack": frames, "padding": means.get(None, means)}


def _way_of_acting(env: str, wrappers: list[Any]) -> str | None:
    """In these a greedy agent repeats itself or gets stuck, so the Zoo samples its actions."""
    is_atari = env_ids.is_atari(env) or "'AtariWrapper'" in str(wrappers)
    return "sampled" if is_atari or env.startswith("MiniGrid-") else None


def _saw_forces(statistics: Statistics | None) -> bool:
    return bool(statistics and statistics.moments[None][0, _ANT_FORCES].any())


def _metadata(run: Run, env: str) -> dict[str, Any]:
    found = {
        "algorithm": run.arguments.get("algo"),
        "seed": run.arguments.get("seed"),
        "trained_on": run.env if run.env != env else None,
    }
    return {name: value for name, value in found.items() if isinstance(value, str | int)}
