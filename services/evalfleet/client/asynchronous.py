"""The client for asyncio."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Generator
from typing import Any, Self, Unpack

from evalfleet.client.fleet import Fleet
from evalfleet.client.job import Job
from evalfleet.spec.errors import EvalfleetError
from evalfleet.spec.options import Options
from evalfleet.spec.policy import Policy
from evalfleet.spec.result import Result
from evalfleet.spec.samples import Samples
from evalfleet.spec.status import JobStatus


class AsyncJob:
    """A job whose result is had with `await job`. Giving up the wait leaves it running."""

    def __init__(self, job: Job) -> None:
        self.id = job.id
        self._job = job

    def __await__(self) -> Generator[Any, None, Result]:
        return self.result().__await__()

    async def result(self) -> Result:
        loop, ended = asyncio.get_running_loop(), asyncio.Event()

        def wake(_: Job) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(ended.set)

        self._job.add_done_callback(wake)
        await ended.wait()
        return await asyncio.to_thread(self._job.result, progress=False)

    async def status(self) -> JobStatus:
        return await asyncio.to_thread(self._job.status)

    async def stop(self) -> None:
        await asyncio.to_thread(self._job.stop)

    async def cancel(self) -> bool:
        return await asyncio.to_thread(self._job.cancel)


class AsyncFleet:
    """`AsyncFleet(connect(...))` or `AsyncFleet(local())`: its methods, as coroutines.

    Attributes:
        fleet: The fleet itself. Its other calls are short, and `asyncio.to_thread` suits them.
    """

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet

    async def submit(
        self, env: str, policy: Policy | str, weights: Any = None, **options: Unpack[Options]
    ) -> AsyncJob:
        return AsyncJob(await asyncio.to_thread(self.fleet.submit, env, policy, weights, **options))

    async def evaluate(
        self, env: str, policy: Policy | str, weights: Any = None, **options: Unpack[Options]
    ) -> Result:
        """Cancelling the task cancels the job."""
        return await self._run(env, policy, weights, options)

    async def collect(
        self, env: str, policy: Policy | str, weights: Any = None, **options: Unpack[Options]
    ) -> Samples:
        """Cancelling the task cancels the job."""
        samples = (await self._run(env, policy, weights, options, collect=True)).samples
        assert samples is not None
        return samples

    async def publish(self, name: str, policy: Policy, weights: Any, **options: Any) -> int:
        return await asyncio.to_thread(self.fleet.publish, name, policy, weights, **options)

    async def num_params(self, env: str, policy: Policy, **options: Any) -> int:
        return await asyncio.to_thread(self.fleet.num_params, env, policy, **options)

    async def job(self, job_id: str) -> AsyncJob:
        return AsyncJob(await asyncio.to_thread(self.fleet.job, job_id))

    async def close(self) -> None:
        await asyncio.to_thread(self.fleet.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _run(
        self, env: str, policy: Policy | str, weights: Any, options: Options, collect: bool = False
    ) -> Result:
        submitting = asyncio.ensure_future(
            asyncio.to_thread(self.fleet._submit_to_wait, env, policy, weights, options, collect)
        )
        try:
            return await AsyncJob(await asyncio.shield(submitting))
        except asyncio.CancelledError:
            with contextlib.suppress(EvalfleetError):
                await AsyncJob(await submitting).cancel()
            raise
