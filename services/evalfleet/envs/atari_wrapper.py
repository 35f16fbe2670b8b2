"""An Atari game as an agent of Stable-Baselines3 sees it, scored as a whole game."""

from typing import Any

import gymnasium
import numpy as np

from evalfleet.envs.atari_screen import Shrinker
from evalfleet.spec import checks
from evalfleet.spec.atari import Atari

_NOOP = 0
_STARTING_ACTIONS = 1, 2  # Fire, and the one after it


class AtariWrapper(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Gives the frames of Stable-Baselines3's wrapper of this name, and the game's raw rewards.

    An episode is always a whole game. With `terminal_on_life_loss` each life starts as it did in
    training: with an idle step, the fire button, an empty stack of frames and an empty memory.

    Attributes:
        begins_life: Whether the last observation is the first of a life.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        noop_max: int = 30,
        frame_skip: int = 4,
        screen_size: int = 84,
        terminal_on_life_loss: bool = True,
        action_repeat_probability: float = 0.0,
    ) -> None:
        import cv2

        super().__init__(env)
        Atari(  # It checks the arguments that the two share.
            noop_max=noop_max,
            frame_skip=frame_skip,
            screen_size=screen_size,
            terminal_on_life_loss=terminal_on_life_loss,
        )
        checks.number("action_repeat_probability", action_repeat_probability, 0, 1)
        game: Any = env.unwrapped
        if not hasattr(game, "ale"):
            raise ValueError(f"expected an Atari game, got {type(game).__name__}")
        frames: Any = env.observation_space
        if frames.dtype != np.uint8 or frames.shape[2:] != (3,):
            raise ValueError(f"expected colour frames of bytes, got {frames}")
        self._cv2, self._ale, self._fires = cv2, game.ale, "FIRE" in game.get_action_meanings()
        self._noop_max, self._frame_skip = noop_max, frame_skip
        self._shrink = Shrinker(frames.shape, screen_size)
        self._counts_lives, self._stickiness = terminal_on_life_loss, action_repeat_probability
        self.observation_space = gymnasium.spaces.Box(0, 255, (screen_size,) * 2 + (1,), np.uint8)
        self.begins_life = True

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self._screen, self._info = self.env.reset(seed=seed, options=options)
        self._action, self._earned, self._ends = _NOOP, 0.0, (False, False)
        for _ in range(self.np_random.integers(1, self._noop_max + 1) if self._noop_max else 0):
            self._play_frame(_NOOP)
        self._lives, self.begins_life = self._ale.lives(), True
        return self._observation(self._fired(self._screen)), self._info

    def step(self, action: Any) -> Any:
        screen = self._hold(action)
        self.begins_life = self._lost_life()
        if self.begins_life:
            screen = self._fired(self._idle())
        earned, self._earned = self._earned, 0.0  # With what the steps that start a life earned
        return self._observation(screen), earned, *self._ends, self._info

    def _play_frame(self, action: Any) -> None:
        if any(self._ends):
            return
        if not self._stickiness or self.np_random.random() >= self._stickiness:
            self._action = action
        self._screen, reward, terminated, truncated, self._info = self.env.step(self._action)
        self._earned, self._ends = self._earned + float(reward), (terminated, truncated)

    def _hold(self, action: Any) -> Any:
        """Some objects are drawn on every other frame, so the last two are merged."""
        for _ in range(self._frame_skip):
            before = self._screen
            self._play_frame(action)
        return np.maximum(before, self._screen) if self._frame_skip > 1 else self._screen

    def _lost_life(self) -> bool:
        before, self._lives = self._lives, self._ale.lives()
        return self._counts_lives and 0 < self._lives < before and not any(self._ends)

    def _idle(self) -> Any:
        screen, self._lives = self._hold(_NOOP), self._ale.lives()
        return screen

    def _fired(self, screen: Any) -> Any:
        for action in _STARTING_ACTIONS if self._fires else ():
            screen = self._hold(action)
            if self._lost_life():
                self._idle()
        return screen

    def _observation(self, screen: Any) -> Any:
        return self._shrink(self._cv2.cvtColor(screen, self._cv2.COLOR_RGB2GRAY))[:, :, None]
