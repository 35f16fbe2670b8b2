"""Where each stint left off, unless its last episode ended there."""

import zlib

import numpy as np

from evalfleet.recorders.recorder import Recorder, by_episode
from evalfleet.spec import limits
from evalfleet.spec.bookmark import Bookmark
from evalfleet.spec.report import Outcomes
from evalfleet.spec.samples import Columns


class Bookmarks(Recorder):
    signals = ("controls",)

    def add(self, steps: Columns) -> None:
        self.keep(steps, self.signals)

    def write(self, outcomes: Outcomes) -> None:
        episodes, steps = self.episodes, self.kept()
        for episode, actions in by_episode(steps["episodes"], steps["controls"]).items():
            if episodes.terminated[episode]:
                outcomes.bookmarks[episode] = Bookmark()
                continue
            since_reset = actions[max(episodes.starts[episode], 0) :]
            taken = np.concatenate([episodes.replays.get(episode, actions[:0]), since_reset])
            memories = np.split(episodes.memories[episode], np.cumsum(episodes.memory_sizes)[:-1])
            bookmark = Bookmark(
                int(episodes.seeds[episode]),
                zlib.compress(taken.astype("<f8").tobytes(), 1),
                tuple(memory.tobytes() for memory in memories),
            )
            if bookmark.nbytes > limits.BOOKMARK_BYTES or taken.nbytes > limits.REPLAY_BYTES:
                cause = f"an episode of {len(taken):,} steps is too long for a bookmark"
                outcomes.fail(episode, f"{cause}: set max_steps")
            else:
                outcomes.bookmarks[episode] = bookmark


RECORDER = Bookmarks
