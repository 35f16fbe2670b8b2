"""Callbacks, `as_completed`, asyncio and superseding."""

import asyncio
import contextlib
import queue

import pytest

import evalfleet as ef
from tests.support.waiting import eventually

STAND, DAWDLES = "training/Stand-v0", "training/Dawdles-v0"


@contextlib.contextmanager
def endless(fleet, *model, **options):
    job = fleet.submit(DAWDLES, *model or (ef.MLP(), [0, 0]), until_stopped=True, **options)
    try:
        yield job
    finally:
        job.cancel()


def test_each_callback_is_called_once_even_after_one_that_raises(fleet):
    seen = queue.Queue()
    with endless(fleet) as job:
        job.add_done_callback(lambda _: 1 / 0)
        job.add_done_callback(lambda ended: seen.put(ended.result()))
        assert seen.empty()
        job.stop()
        assert seen.get(timeout=120).fitness == job.result().fitness
    job.add_done_callback(seen.put)
    assert seen.get_nowait() is job
    assert seen.empty()


def test_a_callback_hears_of_a_job_that_was_cancelled_or_cannot_run(fleet):
    states = queue.Queue()
    with endless(fleet) as cancelled:
        for job in (cancelled, fleet.submit(STAND, ef.MLP(), [0, 0, 0])):
            job.add_done_callback(lambda ended: states.put(ended.status().state))
    assert {states.get(timeout=120), states.get(timeout=120)} == {"cancelled", "invalid"}


def test_as_completed_yields_jobs_in_the_order_that_they_end(fleet):
    with endless(fleet) as slow:
        quick = fleet.submit(STAND, ef.MLP(), [0, 1])
        ended = ef.as_completed([slow, quick])
        assert next(ended) is quick
        with pytest.raises(ef.ResultTimeoutError, match="1 jobs"):
            list(ef.as_completed([slow, quick], timeout=0.05))
        slow.stop()
        assert list(ended) == [slow]


def test_asyncio_runs_jobs_side_by_side(fleet, name):
    async def main(client):
        slow = await client.submit(DAWDLES, ef.MLP(), [0, 0], until_stopped=True)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(slow.result(), 0.01)
        assert await client.num_params(STAND, ef.MLP()) == 2
        version = await client.publish(name, ef.MLP(), [0, 9])
        *results, samples = await asyncio.gather(
            *(client.evaluate(STAND, ef.MLP(), [0, pay]) for pay in range(5)),
            client.collect(STAND, f"{name}@{version}", steps=3),
        )
        assert [result.fitness[0] for result in results] == list(range(5))
        assert samples.rewards.tolist() == [9, 9, 9]
        assert not (await slow.status()).finished
        await (await client.job(slow.id)).stop()
        assert (await slow).ok.all()
        with pytest.raises(ef.InvalidJobError, match=r"^weights"):
            await client.evaluate(STAND, ef.MLP(), [0])
        with pytest.raises(ef.InvalidJobError, match=r"^until_stopped"):
            await client.evaluate(STAND, ef.MLP(), [0, 0], until_stopped=True)

    asyncio.run(main(ef.AsyncFleet(fleet)))


@pytest.mark.parametrize("method", ["evaluate", "collect"])
def test_cancelling_a_task_cancels_its_job(fleet, name, method):
    fleet.publish(name, ef.MLP(), [0, 0])

    def states():
        return [status.state for status in fleet.jobs() if status.model == f"{name}@1"]

    async def main():
        call = getattr(ef.AsyncFleet(fleet), method)
        task = asyncio.create_task(call(DAWDLES, f"{name}@1", episodes=10_000))
        await asyncio.to_thread(eventually, states)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert states() == ["cancelled"]


def test_a_newer_version_supersedes_only_the_waiting_jobs_of_older_ones(fleet, name):
    for model in (name, name, name, f"{name}-other"):
        fleet.publish(model, ef.MLP(), [0, 0])
    with contextlib.ExitStack() as stack:

        def waiting(model, **options):
            # No evaluator serves the pool, and an embedded fleet is kept busy by `begun`.
            job = fleet.submit(DAWDLES, model, pool="unserved", priority="low", **options)
            stack.callback(job.cancel)
            return job

        begun = stack.enter_context(endless(fleet, f"{name}@1", priority="high"))
        eventually(lambda: begun.status().episodes_done)
        old = waiting(f"{name}@1")
        spared = [begun, waiting(f"{name}@1", max_steps=5), waiting(f"{name}-other@1")]
        spared += [waiting(f"{name}@2"), waiting(f"{name}@3")]
        assert not old.done()
        spared.append(waiting(f"{name}@2", supersede=True))
        with pytest.raises(ef.JobCancelledError, match=f"superseded by {name}@2"):
            old.result(timeout=0)
        assert not any(job.done() for job in spared)


def test_only_a_version_can_supersede(fleet):
    with pytest.raises(ef.InvalidJobError, match=r"^supersede"):
        fleet.submit(STAND, ef.MLP(), [0, 0], supersede=True)
