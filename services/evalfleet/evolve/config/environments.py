"""The environments of NeuroEvolution-CTRNN, as Gymnasium's with wrappers."""

from typing import Any

from evalfleet.evolve.config.text import spelt_as_in
from evalfleet.evolve.config.translation import Keys, Translation
from evalfleet.spec import checks, limits

_REACHER, _QBERT = "ReacherMemory-v0", "QbertHard-v0"
# Each of these has the spaces and the task of the one that it replaced.
_SUCCESSORS = {
    f"{name}-v2": f"{name}-v3"
    for name in ("LunarLander", "LunarLanderContinuous", "BipedalWalker", "BipedalWalkerHardcore")
}
_FRAMES = "observation_frames", "memory_frames", "action_frames"
_ATARI = {"scale_obs": True, "terminal_on_life_loss": True, "grayscale_obs": False}
_ATTRIBUTES = "environment_attributes"


def translate(env: Any, runner: Keys, ours: Translation) -> None:
    attributes = runner.optional(_ATTRIBUTES) or Keys(runner.path(_ATTRIBUTES), {})
    attributes.allow(("type", *_FRAMES, "screen_size", *_ATARI))
    attributes.choice("type", ("AtariAttr", "ReacherMemoryAttr"), "AtariAttr")
    if isinstance(env, str) and not ours.as_first_release:
        env = _in_gymnasium(spelt_as_in([_REACHER, _QBERT, *_SUCCESSORS], env), attributes, ours)
    ours.put("env", env, "environment")


def _in_gymnasium(env: str, attributes: Keys, ours: Translation) -> str:
    env = env.removeprefix("procgen:")
    if env in _SUCCESSORS:
        ours.notes.append(f"Gymnasium has retired {env}, so this is {(env := _SUCCESSORS[env])}.")
    if env == _REACHER:
        frames = {key: _count(attributes, key, 0, limits.STEPS // 4) for key in _FRAMES}
        ours.put("options.env_kwargs", {"max_episode_steps": sum(frames.values()) + 2})
        ours.wrap("ReacherMemory", **frames)
        env = "Reacher-v4"
    elif env == _QBERT:
        ours.wrap("ZeroRewards", values=[300, 325, 500, 525])
        env = "QbertNoFrameskip-v4"
    if "noframeskip-v" in env.lower() or (env.upper().startswith("ALE/") and attributes.values):
        flags = {
            key: checks.flag(attributes.path(key), attributes.take(key, default))
            for key, default in _ATARI.items()
        }
        ours.put("options.env_kwargs", {"frameskip": 1})
        size = _count(attributes, "screen_size", 1, 256, 64)
        ours.wrap("AtariPreprocessing", screen_size=size, **flags)
    elif env.lower().startswith("bipedalwalker"):
        ours.wrap("EndWhenStuck")
    return env


def _count(keys: Keys, key: str, low: int, high: int, *default: int) -> int:
    return checks.integer(keys.path(key), keys.take(key, *default), low, high)
