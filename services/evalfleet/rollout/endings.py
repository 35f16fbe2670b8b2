"""Rules for when a job's episode ends. They are the same for every loop."""

import contextlib
import itertools
import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from evalfleet.envs.environment import Environment
from evalfleet.envs.spaces import controls_of
from evalfleet.rollout.loop import Play
from evalfleet.spec import limits
from evalfleet.spec.bookmark import Bookmark
from evalfleet.spec.episodes import Episodes
from evalfleet.spec.report import ENDLESS, ended_early
from evalfleet.spec.seeds import episode_seeds
from evalfleet.spec.weights import FLOAT


def play_once(play: Play, episodes: Episodes, limit: int | None, longest: int) -> None:
    """With no `limit`, an episode that is still going at `longest` is taken to be endless."""
    outcomes, episodes.stops[:] = episodes.outcomes, limit or longest
    play(np.arange(len(episodes)))
    if limit:
        outcomes.truncated |= outcomes.lengths == limit
        return
    for episode in np.flatnonzero(
        episodes.ok & ~episodes.terminated & ~outcomes.truncated
    ).tolist():
        outcomes.fail(episode, ENDLESS)


def play_stint(
    play: Play, episodes: Episodes, seeds: NDArray[np.int64], limit: int | None, steps: int
) -> None:
    """Each goes on through resets for so many steps. Its return and its noise carry over.

    Afterwards `terminated` says whether the environment's own episode ended on the last step.
    """
    outcomes, playing = episodes.outcomes, np.flatnonzero(episodes.ok)
    for resets in itertools.count():
        ends = episodes.starts + (limit or 2**62)
        np.minimum(ends, steps, out=episodes.stops)
        play(playing)
        playing = playing[episodes.ok[playing] & (outcomes.lengths[playing] < steps)]
        if not len(playing):
            break
        episodes.seeds[playing] = episode_seeds(seeds[playing].astype(np.uint64), resets)
        episodes.starts[playing], episodes.memories[playing] = outcomes.lengths[playing], np.nan
        for episode in episodes.replays.keys() & playing.tolist() if episodes.replays else ():
            del episodes.replays[episode]
    episodes.terminated |= outcomes.truncated | (outcomes.lengths == ends)
    outcomes.truncated = episodes.ok


def resume(
    episodes: Episodes, bookmarks: Sequence[Bookmark], environment: Environment, limit: int | None
) -> None:
    """Start each episode from its row's bookmark. One that does not fit fails its episode."""
    for episode, row in enumerate(episodes.rows.tolist()):
        bookmark = bookmarks[row]
        try:
            actions = _actions(bookmark, environment)
            if limit and len(actions) >= limit:
                raise ValueError(ended_early(limit))
            episodes.memories[episode] = _memories(bookmark, episodes.memory_sizes)
        except ValueError as error:
            episodes.outcomes.fail(episode, str(error))
            continue
        if bookmark.seed is not None:
            episodes.seeds[episode], episodes.starts[episode] = bookmark.seed, -len(actions)
            episodes.replays[episode] = actions


def _actions(bookmark: Bookmark, environment: Environment) -> NDArray[np.float64]:
    unpacker, packed, size = zlib.decompressobj(), b"", len(environment.interface.controls)
    with contextlib.suppress(zlib.error):
        packed = unpacker.decompress(bookmark.actions, limits.REPLAY_BYTES)
    if bookmark.actions and not unpacker.eof:
        raise ValueError("resume: expected actions compressed with zlib, got other bytes")
    if len(packed) % (8 * size):
        raise ValueError(f"resume: expected actions of {8 * size} bytes, got {len(packed)}")
    values = np.frombuffer(packed, "<f8").reshape(-1, size)
    if np.isfinite(values).all():
        decoded = environment.decode(values)
        parts, space = (
            [decoded] if isinstance(decoded, np.ndarray) else decoded,
            environment.action_space,
        )
        if b"".join(controls_of(space, part).tobytes() for part in parts) == packed:
            return values
    raise ValueError(f"resume: expected actions of {environment.action_space}, got another's")


def _memories(bookmark: Bookmark, sizes: list[int]) -> NDArray[np.float32]:
    expected, given = [4 * size for size in sizes], [len(one) for one in bookmark.memories]
    fitting = [got in (0, size) for got, size in zip(given, expected, strict=False)]
    if not all(fitting) or len(given) not in (0, len(expected)):
        raise ValueError(f"resume: expected memories of {expected} bytes, got {given}")
    if any(np.isnan(np.frombuffer(one, FLOAT)).any() for one in bookmark.memories):
        raise ValueError("resume: expected memories of numbers, got NaN")
    pairs = itertools.zip_longest(sizes, bookmark.memories)
    return np.hstack([np.frombuffer(own, FLOAT) if own else [np.nan] * n for n, own in pairs])
