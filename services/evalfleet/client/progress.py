"""Shows a person what a job is doing."""

import logging
import sys
import time
from typing import Any

from evalfleet.spec.status import JobStatus

log = logging.getLogger("evalfleet")

QUIET_SECONDS = 0.5


class ProgressDisplay:
    """A bar if `wanted`, or if that is None and the work on a terminal turns out to be long."""

    def __init__(self, wanted: bool | None) -> None:
        self._wanted = wanted
        self._began = time.monotonic()
        self._bar: Any = None
        self._said = ""

    @property
    def may_draw(self) -> bool:
        return bool(sys.stderr and sys.stderr.isatty() if self._wanted is None else self._wanted)

    def show(self, status: JobStatus) -> None:
        is_long = time.monotonic() - self._began > QUIET_SECONDS and not status.finished
        if self._bar is None and (self._wanted or (is_long and self.may_draw)):
            from tqdm import tqdm  # Most jobs are over too soon to pay for this import.

            self._bar = tqdm(
                desc=status.env,
                total=status.episodes_total,
                initial=status.episodes_done,
                unit=" episodes",
                unit_scale=status.episodes_total >= 10_000,
                leave=bool(self._wanted),
                miniters=0,
                smoothing=0,
            )
        waiting = "" if status.finished else status.message
        if self._bar is not None:
            self._bar.set_postfix_str(waiting, refresh=False)
            self._bar.update(status.episodes_done - self._bar.n)
        elif is_long and waiting != self._said:
            self._said = waiting
            say_why_it_waits(status)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def say_why_it_waits(status: JobStatus) -> None:
    if status.message:
        is_ordinary = status.message.startswith("waiting behind")
        level = logging.INFO if is_ordinary else logging.WARNING
        log.log(level, "job %s is %s", status.id, status.message)
