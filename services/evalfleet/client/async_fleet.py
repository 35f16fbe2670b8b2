"""The client for asyncio."""

import asyncio
import contextlib
import functools
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, Self, Unpack

from evalfleet.analysis.racing import Race
from evalfleet.client import racing
from evalfleet.client.async_job import AsyncJob
from evalfleet.client.async_models import AsyncModels
from evalfleet.client.fleet import Fleet
from evalfleet.client.job import Job
from evalfleet.client.request import AnyPolicy, Call, Env
from evalfleet.spec.accounts import JobSummary, Usage
from evalfleet.spec.atari import Atari
from evalfleet.spec.environment import Wrappers
from evalfleet.spec.errors import EvalfleetError
from evalfleet.spec.options import Options
from evalfleet.spec.result import Result
from evalfleet.spec.samples import Samples
from evalfleet.spec.spaces import Spaces
from evalfleet.spec.status import FleetStatus, JobStatus


class AsyncFleet:
    """`AsyncFleet(connect(...))` or `AsyncFleet(local())`: the fleet's methods, as coroutines.

    Cancelling a task that awaits `evaluate`, `collect` or `race` cancels its job.

    Attributes:
        fleet: The blocking fleet.
        models: The versions that have been published, and their scores.
    """

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self.models = AsyncModels(fleet.models)

    async def evaluate(
        self,
        env: Env,
        policy: AnyPolicy,
        weights: Any = None,
        *,
        progress: bool | None = None,
        **options: Unpack[Options],
    ) -> Result:
        return await self._evaluate(env, policy, weights, options, progress)

    async def submit(
        self, env: Env, policy: AnyPolicy, weights: Any = None, **options: Unpack[Options]
    ) -> AsyncJob:
        return AsyncJob(await asyncio.to_thread(self.fleet.submit, env, policy, weights, **options))

    async def collect(
        self,
        env: Env,
        policy: AnyPolicy,
        weights: Any = None,
        *,
        progress: bool | None = None,
        **options: Unpack[Options],
    ) -> Samples:
        samples = (await self._evaluate(env, policy, weights, options, progress, True)).samples
        assert samples is not None
        return samples

    async def race(
        self,
        env: Env,
        policy: AnyPolicy,
        weights: Any = None,
        *,
        best: int,
        confidence: float = 0.99,
        progress: bool | None = None,
        **options: Unpack[Options],
    ) -> Race:
        call = await asyncio.to_thread(self.fleet._call, env, policy, weights, options)
        rounds = racing.rounds(call, best, confidence)
        step = await asyncio.to_thread(racing.advance, rounds, None)
        while not isinstance(step, Race):
            result = await self._run(functools.partial(self._submit_round, step), progress)
            step = await asyncio.to_thread(racing.advance, rounds, result)
        return step

    async def publish(
        self,
        name: str,
        policy: AnyPolicy,
        weights: Any = None,
        *,
        metadata: Mapping[str, Any] | None = None,
        keep_last: int | None = None,
    ) -> int:
        return await asyncio.to_thread(
            self.fleet.publish, name, policy, weights, metadata=metadata, keep_last=keep_last
        )

    async def num_params(
        self,
        env: Env,
        policy: AnyPolicy,
        *,
        env_kwargs: Mapping[str, Any] | None = None,
        atari: Atari | None = None,
        wrappers: Wrappers | None = None,
        pool: str | None = None,
    ) -> int:
        options: Any = Options(env_kwargs=env_kwargs, atari=atari, wrappers=wrappers, pool=pool)
        return await asyncio.to_thread(self.fleet.num_params, env, policy, **options)

    async def spaces(
        self,
        env: Env,
        *,
        env_kwargs: Mapping[str, Any] | None = None,
        atari: Atari | None = None,
        wrappers: Wrappers | None = None,
        pool: str | None = None,
    ) -> Spaces:
        options: Any = Options(env_kwargs=env_kwargs, atari=atari, wrappers=wrappers, pool=pool)
        return await asyncio.to_thread(self.fleet.spaces, env, **options)

    async def job(self, job_id: str) -> AsyncJob:
        return AsyncJob(await asyncio.to_thread(self.fleet.job, job_id))

    async def jobs(self, limit: int = 100) -> list[JobStatus]:
        return await asyncio.to_thread(self.fleet.jobs, limit)

    async def status(self) -> FleetStatus:
        return await asyncio.to_thread(self.fleet.status)

    async def usage(
        self, since: datetime | None = None, until: datetime | None = None
    ) -> list[Usage]:
        return await asyncio.to_thread(self.fleet.usage, since, until)

    async def history(
        self,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        env: str = "",
        model: str = "",
        state: str = "",
        who: str = "",
        tenant: str = "",
        limit: int = 100,
    ) -> list[JobSummary]:
        texts: Any = {"env": env, "model": model, "state": state, "who": who, "tenant": tenant}
        return await asyncio.to_thread(
            self.fleet.history, since=since, until=until, limit=limit, **texts
        )

    async def close(self) -> None:
        await asyncio.to_thread(self.fleet.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _evaluate(
        self,
        env: Env,
        policy: AnyPolicy,
        weights: Any,
        options: Options,
        progress: bool | None,
        collect: bool = False,
    ) -> Result:
        def submit() -> Job:
            return self.fleet._submit_to_wait(
                self.fleet._call(env, policy, weights, options), collect
            )

        return await self._run(submit, progress)

    def _submit_round(self, call: Call) -> Job:
        return self.fleet._submit_to_wait(call)._as_round()

    async def _run(self, submit: Callable[[], Job], progress: bool | None) -> Result:
        submitting = asyncio.ensure_future(asyncio.to_thread(submit))
        try:
            return await AsyncJob(await asyncio.shield(submitting)).result(progress=progress)
        except asyncio.CancelledError:
            with contextlib.suppress(EvalfleetError):
                await AsyncJob(await submitting).cancel()
            raise
