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
    def __init__(self, title: str, generations: int) -> None:
        self._title, self._generations = title, generations
        self._bar: Any = None
        self._shown_at = -math.inf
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
        now = time.monotonic()
        if now - self._shown_at >= _ROW_SECONDS or line.generation == self._generations:
            self._shown_at = now
            fitness = f"{line.best:.6g}", f"{line.mean:.6g}"
            with tqdm.external_write_mode():
                output.echo(
                    _ROW.format(line.generation, *fitness, f"{line.steps:,}", f"{line.seconds:.3f}")
                )
        if line.generation == self._generations:
            self._bar.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
