"""Where a stint left off, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from evalfleet.spec import checks, limits


@dataclass(frozen=True)
class Bookmark:
    """An episode in progress. `Bookmark()` is a new episode with fresh memory.

    An environment's state is named by how it was reached, which takes only numbers. It asks
    nothing of the environment but that it repeats itself.

    Attributes:
        seed: What the episode was reset with, or None for a new episode.
        actions: Its actions so far, a little-endian float64 for each number, compressed with zlib.
        memories: Each agent's memory as little-endian float32. An empty or absent one is fresh.
    """

    seed: int | None = None
    actions: bytes = field(default=b"", repr=False)
    memories: tuple[bytes, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        if self.seed is not None:
            checks.set_fields(self, seed=checks.integer("seed", self.seed, 0, limits.SEED))
        if not isinstance(self.actions, bytes) or (self.actions and self.seed is None):
            raise checks.invalid("actions", "bytes, and none without a seed", self.actions)
        memories: object = self.memories
        if not isinstance(memories, tuple | list) or not all(type(m) is bytes for m in memories):
            raise checks.invalid("memories", "bytes for each agent", memories)
        checks.set_fields(self, memories=tuple(memories))

    @property
    def nbytes(self) -> int:
        return 32 + len(self.actions) + sum(4 + len(memory) for memory in self.memories)


def checked(name: str, bookmarks: object) -> tuple[Bookmark, ...]:
    if not isinstance(bookmarks, Sequence) or not all(type(b) is Bookmark for b in bookmarks):
        raise checks.invalid(name, "an evalfleet.Bookmark for each candidate", bookmarks)
    if (size := sum(bookmark.nbytes for bookmark in bookmarks)) > limits.RESUME_BYTES:
        raise checks.invalid(name, f"at most {limits.RESUME_BYTES:,} bytes", size)
    return tuple(bookmarks)
