"""Gets work done on a device that is shared, and so may be full or restarted."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from evalfleet.devices.device import DeviceRestarted, OutOfMemory
from evalfleet.spec.heartbeat import NO_EPISODE, Heartbeat
from evalfleet.spec.job import Batch
from evalfleet.spec.planning import split
from evalfleet.spec.report import Outcomes

Reply = TypeVar("Reply")

MOST_RESTARTS = 20
CROWDED_SECONDS = 120.0

_jitter = random.Random()  # An environment may be relying on the global generator.


def run_with_retries(
    run: Callable[[Batch, Heartbeat], Outcomes], batch: Batch, heartbeat: Heartbeat
) -> Outcomes:
    """Run the batch through restarts of the device, and in halves if it does not fit."""
    try:
        return retry(lambda: run(batch, heartbeat), heartbeat.busy, len(batch) == 1)
    except OutOfMemory as error:
        cause = f"the device has no memory for even one episode: {error}"
    outcomes = Outcomes.blank(len(batch))
    if len(batch) == 1:
        outcomes.fail(0, cause)
        return outcomes
    for half in split(range(len(batch)), 2):
        shifted = _Shifted(heartbeat, half.start)
        outcomes.place(half.start, run_with_retries(run, batch.part(half), shifted))
    return outcomes


def retry(
    attempt: Callable[[], Reply], waiting: Callable[[], None], wait_for_room: bool = True
) -> Reply:
    """Try again after a fault that another worker's task is to blame for."""
    give_up, restarts = time.monotonic() + CROWDED_SECONDS, 0
    while True:
        try:
            return attempt()
        except DeviceRestarted:
            if (restarts := restarts + 1) == MOST_RESTARTS:
                raise
        except OutOfMemory as error:
            if not (wait_for_room and error.crowded and time.monotonic() < give_up):
                raise
        waiting()
        time.sleep(_jitter.uniform(0, 0.2))  # Or two workers would keep crowding each other out.


class _Shifted:
    """The heartbeat of a batch's part, which names episodes as the whole batch does."""

    def __init__(self, heartbeat: Heartbeat, start: int) -> None:
        self._heartbeat, self._start = heartbeat, start

    def stepping(self, episode: int) -> None:
        self._heartbeat.stepping(self._start + episode)

    turn = stepping

    def busy(self, episode: int = NO_EPISODE) -> None:
        self._heartbeat.busy(self._start + episode if episode >= 0 else episode)
