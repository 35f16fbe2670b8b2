"""A submitted job, for asyncio."""

import asyncio
import contextlib
import math
import threading
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any

from evalfleet.client.job import Job
from evalfleet.client.progress import ProgressDisplay
from evalfleet.spec import checks
from evalfleet.spec.result import Result
from evalfleet.spec.status import JobStatus

PROGRESS_INTERVAL = 0.25
# A bar polls the fleet, and a terminal has no room for one for each of a thousand jobs.
MOST_UNASKED_BARS = 8
_unasked_bars = threading.Semaphore(MOST_UNASKED_BARS)


class AsyncJob:
    """`Job`'s methods, as coroutines. `await job` gives the result.

    Giving up the wait leaves the job running.
    """

    def __init__(self, job: Job) -> None:
        self.id = job.id
        self._job = job

    def __repr__(self) -> str:
        return f"AsyncJob({self.id!r})"

    def __await__(self) -> Generator[Any, None, Result]:
        return self.result().__await__()

    async def result(self, timeout: float | None = None, *, progress: bool | None = None) -> Result:
        seconds = math.inf if timeout is None else checks.number("timeout", timeout, low=0)
        give_up, ended = time.monotonic() + seconds, asyncio.Event()
        self.add_done_callback(lambda _: ended.set())
        with _display(progress) as display:
            while not ended.is_set() and (left := give_up - time.monotonic()) > 0:
                # The fleet is polled only for a bar. The end itself comes by the callback.
                await _wait(ended, min(left, PROGRESS_INTERVAL) if display.may_draw else left)
                if display.may_draw:
                    display.show(await self.status())
        return await asyncio.to_thread(
            self._job.result, None if timeout is None else 0, progress=False
        )

    async def status(self) -> JobStatus:
        return await asyncio.to_thread(self._job.status)

    async def done(self) -> bool:
        return await asyncio.to_thread(self._job.done)

    def add_done_callback(self, callback: Callable[["AsyncJob"], object]) -> None:
        """Call `callback(job)` on the running event loop when the job ends in any way."""
        loop = asyncio.get_running_loop()

        def schedule(_: object) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(callback, self)

        self._job._watched().add_done_callback(schedule)

    async def stop(self) -> None:
        await asyncio.to_thread(self._job.stop)

    async def cancel(self) -> bool:
        return await asyncio.to_thread(self._job.cancel)


@contextlib.contextmanager
def _display(progress: bool | None) -> Iterator[ProgressDisplay]:
    with contextlib.ExitStack() as stack:
        if progress is None and _unasked_bars.acquire(blocking=False):
            stack.callback(_unasked_bars.release)
        else:
            progress = bool(progress)
        yield stack.enter_context(contextlib.closing(ProgressDisplay(progress)))


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), None if math.isinf(seconds) else seconds)
