"""Stands between a table and an environment, to make a fixed number of steps one episode."""

import contextlib
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from evalfleet.engines import spaces
from evalfleet.engines.environment import Env, discard
from evalfleet.engines.teams import TeamEnv
from evalfleet.spec import limits
from evalfleet.spec.bookmark import Bookmark
from evalfleet.spec.report import Outcomes
from evalfleet.spec.seeds import episode_seeds
from evalfleet.spec.weights import FLOAT, Matrix

MOST_ACTION_BYTES = 2**28  # of one bookmark, unpacked


class Stint:
    """For one stint of `steps`. When an episode ends, it resets the environment and the memory.

    Args:
        limit: The steps after which an episode is truncated.
        memories: Views of each agent's memory, as they are at the start of an episode.
        start: Where to go on from. With one, the stint leaves a bookmark of its own.
        busy: Called at each step that is replayed.
        renew: Builds an instance for each later episode, if a used one will not do.
    """

    def __init__(
        self,
        env: Env,
        steps: int,
        limit: int | None,
        memories: list[Matrix],
        start: Bookmark | None,
        busy: Callable[[], None],
        renew: Callable[[], Env] | None,
    ) -> None:
        self.env, self._renew = env, renew
        self._left, self._limit, self._start, self._busy = steps, limit, start, busy
        self._memories, self._fresh = memories, [memory.copy() for memory in memories]
        self._stint_seed = self._seed = self._length = self._resets = 0
        self._actions = bytearray()
        self._end = Bookmark()

    def reset(self, seed: int) -> Any:
        start, self._stint_seed = self._start or Bookmark(), seed
        observation = self._begin(seed if start.seed is None else start.seed)
        for action in self._actions_of(start):
            self._busy()
            observation, _, over, _ = self._step(action)
            if over:
                raise ValueError(
                    f"resume: the episode ended at step {self._length} of its bookmark. It comes "
                    "from other settings, or the environment does not repeat itself"
                )
        if isinstance(self.env, TeamEnv):
            self.env.agent_returns = dict.fromkeys(self.env.agent_returns, 0.0)
        self._remember(start.memories)
        return observation, {}

    def step(self, action: Any) -> Any:
        observation, reward, over, info = self._step(action)
        self._left -= 1
        if over and self._left:
            observation = self._begin_next()
        elif not over and not self._left and self._start:
            self._end = self._bookmark()
        return observation, reward, False, not self._left, info

    def close(self) -> None:
        self.env.close()

    def write(self, outcomes: Outcomes, episode: int) -> None:
        if self._start:
            outcomes.bookmarks[episode] = self._end

    def _begin(self, seed: int) -> Any:
        self._seed, self._length, self._actions = seed, 0, bytearray()
        return self.env.reset(seed=seed)[0]

    def _begin_next(self) -> Any:
        earned = self.env.agent_returns if isinstance(self.env, TeamEnv) else {}
        if self._renew:
            discard(self.env)
            self.env = self._renew()
        seed = int(episode_seeds(self._stint_seed, np.array([self._resets]))[0])
        observation, self._resets = self._begin(seed), self._resets + 1
        if isinstance(self.env, TeamEnv):
            self.env.agent_returns = earned
        for memory, fresh in zip(self._memories, self._fresh, strict=True):
            memory[:] = fresh
        return observation

    def _step(self, action: Any) -> tuple[Any, Any, bool, Any]:
        if self._start:  # Before the step, which may change it.
            self._actions += _packed(action)
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._length += 1
        return observation, reward, terminated or truncated or self._length == self._limit, info

    def _actions_of(self, start: Bookmark) -> Any:
        """Decoded as a policy's are: a NumPy integer in place of an int can change a rounding."""
        if not start.actions:
            return []
        unpacker = zlib.decompressobj()
        with contextlib.suppress(zlib.error):
            packed = unpacker.decompress(start.actions, MOST_ACTION_BYTES)
        if not unpacker.eof:
            raise ValueError("resume: expected actions compressed with zlib, got other bytes")
        size = len(spaces.interface(self.env.observation_space, self.env.action_space).controls)
        if len(packed) % (8 * size):
            raise ValueError(f"resume: expected actions of {8 * size} bytes, got {len(packed)}")
        values = np.frombuffer(packed, "<f8").reshape(-1, size)
        if np.isfinite(values).all():
            actions = spaces.decoder(self.env.action_space)(values)
            if b"".join(map(_packed, actions)) == packed:
                return actions
        raise ValueError(f"resume: expected actions of {self.env.action_space}, got another's")

    def _remember(self, memories: tuple[bytes, ...]) -> None:
        sizes, given = [m.nbytes for m in self._memories], [len(m) for m in memories]
        fitting = [got in (0, size) for got, size in zip(given, sizes, strict=False)]
        if not all(fitting) or len(given) not in (0, len(sizes)):
            raise ValueError(f"resume: expected memories of {sizes} bytes, got {given}")
        for memory, packed in zip(self._memories, memories, strict=False):
            if packed:
                memory[:] = np.frombuffer(packed, FLOAT)

    def _bookmark(self) -> Bookmark:
        memories = tuple(memory.tobytes() for memory in self._memories)
        bookmark = Bookmark(self._seed, zlib.compress(self._actions, 1), memories)
        if bookmark.nbytes > limits.BOOKMARK_BYTES or len(self._actions) > MOST_ACTION_BYTES:
            raise ValueError(
                f"an episode of {self._length:,} steps is too long for a bookmark: set max_steps"
            )
        return bookmark


def _packed(action: Any) -> bytes:
    if isinstance(action, dict):
        action = tuple(action.values())
    if isinstance(action, tuple):
        return b"".join(map(_packed, action))
    return np.asarray(action, "<f8").tobytes()
