"""Shows a run as it goes: a table, and on a terminal a bar under it."""

import math
import time
from typing import TYPE_CHECKING, Any, Self

from evalfleet.cli import output

if TYPE_CHECKING:
    from evalfleet.evolve.evolution import Generation

_ROW_SECONDS = 0.25  # Faster generations than this are not all shown.
_ROW = "{:>10}  {:>10}  {:>10}  {:>14}  {:>8}"


class GenerationDisplay:
    def __init__(self, title: str, generations: int | None) -> None:
        self._title, self._generations = title, generations
        self._bar: Any = None
        self._shown_at = -math.inf
        self._unshown: Generation | None = None
        self.count = 0

    def show(self, line: "Generation") -> None:
        from tqdm import tqdm

        if self._bar is None:
            if line.generation > 1:
                output.echo(f"Resumed after generation {line.generation - 1:,}.")
            output.echo(_ROW.format("GENERATION", "BEST", "MEAN", "STEPS", "SECONDS"))
            self._bar = tqdm(
                desc=self._title,
                total=self._generations,
                initial=line.generation - 1,
                unit=" generations",
                disable=None,
            )
        self.count += 1
        self._bar.update()
        self._unshown = line
        if line.generation == self._generations:
            self._close()
        elif time.monotonic() - self._shown_at >= _ROW_SECONDS:
            self._print()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def _print(self) -> None:
        from tqdm import tqdm

        if line := self._unshown:
            self._shown_at, self._unshown = time.monotonic(), None
            fitness = f"{line.best:.6g}", f"{line.mean:.6g}"
            with tqdm.external_write_mode():
                output.echo(
                    _ROW.format(line.generation, *fitness, f"{line.steps:,}", f"{line.seconds:.3f}")
                )

    def _close(self) -> None:
        if self._bar is not None:
            self._print()
            self._bar.close()
