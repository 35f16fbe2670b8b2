"""Atari games, from the `atari` extra."""

import importlib
import re
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

from evalfleet.spec import checks
from evalfleet.spec.atari import Atari
from evalfleet.spec.errors import InvalidJobError, how_to_install


def register_games(env_id: str) -> None:
    """Importing `ale_py` registers its games. It is put off until a job names an unknown id."""
    try:
        ale = importlib.import_module("ale_py")
    except ImportError:
        if not re.match(r"ALE/|\w+(NoFrameskip|Deterministic)-v", env_id):
            return
        raise InvalidJobError(
            f"env: {env_id} needs the 'atari' extra where the workers run. "
            + how_to_install("atari")
        ) from None
    ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)  # Its banner would spoil a JSON log.


def preprocessed(spec: EnvSpec, kwargs: dict[str, Any], atari: Atari) -> gymnasium.Env[Any, Any]:
    """A time limit, if there is one, stays inside the wrappers and counts frames."""
    if "frameskip" not in spec.kwargs:
        raise checks.invalid("env", "an Atari game, since the job sets atari", spec.id)
    env = AtariPreprocessing(
        gymnasium.make(spec, **{"frameskip": 1, **kwargs}),
        noop_max=atari.noop_max,
        frame_skip=atari.frame_skip,
        screen_size=atari.screen_size,
        terminal_on_life_loss=atari.terminal_on_life_loss,
    )
    return FrameStackObservation(env, atari.frame_stack)
