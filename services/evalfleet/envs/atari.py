"""Atari games, from the `atari` extra."""

import importlib
import re
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

from evalfleet.envs.atari_reset import skip_reloading
from evalfleet.envs.atari_screen import Painter, Shrinker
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


def make(spec: EnvSpec, kwargs: dict[str, Any], reloads: bool = True) -> gymnasium.Env[Any, Any]:
    """As `gymnasium.make`. A game of ale-py gives the same steps, and sooner.

    Turn `reloads` off only if nothing will change the emulator's settings, which a load takes up.
    """
    env = gymnasium.make(spec, **kwargs)
    if _is_plain_game(spec):
        game: Any = env.unwrapped
        if not reloads:
            skip_reloading(game)
        if game.observation_space.shape == (*game.ale.getScreenDims(), 3):
            game._get_obs = Painter(game.ale, game.ale.getScreenRGB)
    return env


def preprocessed(
    spec: EnvSpec, kwargs: dict[str, Any], atari: Atari, reloads: bool = True
) -> gymnasium.Env[Any, Any]:
    """A time limit, if there is one, stays inside the wrappers and counts frames."""
    if "frameskip" not in spec.kwargs:
        raise checks.invalid("env", "an Atari game, since the job sets atari", spec.id)
    env = (_Preprocessing if _is_plain_game(spec) else AtariPreprocessing)(
        make(spec, {"frameskip": 1, **kwargs}, reloads),
        noop_max=atari.noop_max,
        frame_skip=atari.frame_skip,
        screen_size=atari.screen_size,
        terminal_on_life_loss=atari.terminal_on_life_loss,
    )
    return _FrameStack(env, atari.frame_stack)


def _is_plain_game(spec: EnvSpec) -> bool:
    return spec.entry_point == "ale_py.env:AtariEnv" and not spec.additional_wrappers


class _Preprocessing(AtariPreprocessing):
    """Gymnasium's own steps, with quicker ways to the same pixels."""

    def __init__(self, env: gymnasium.Env[Any, Any], **settings: Any) -> None:
        super().__init__(env, **settings)
        game: Any = env.unwrapped
        self._emulator = _Emulator(game.ale)
        self._shrink = Shrinker(game.ale.getScreenDims(), settings["screen_size"])
        unused = game._get_obs()  # The wrapper reads the screen itself, and only twice a step.
        game._get_obs = lambda: unused

    @property
    def ale(self) -> Any:
        return self._emulator

    def _get_obs(self) -> Any:
        last, before = self.obs_buffer
        return self._shrink(np.maximum(last, before, out=last))


class _Emulator:
    def __init__(self, ale: Any) -> None:
        self._ale, self.getScreenGrayscale = ale, Painter(ale, ale.getScreenGrayscale)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ale, name)


class _FrameStack(FrameStackObservation):
    """Gymnasium's own `step` serves any space, and takes a tenth of a game's time."""

    def step(self, action: Any) -> Any:
        frame, *rest = self.env.step(action)
        self.obs_queue.append(frame)
        return np.array(self.obs_queue), *rest
