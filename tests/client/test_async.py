"""The asyncio client does all that the blocking one does."""

import asyncio
import inspect
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import evalfleet as ef
from tests.support.populations import LINEAR, constant
from tests.support.waiting import eventually

ECHO, SLOW = "test/ActionEcho-v0", "test/Slow-v0"


def public_methods(kind):
    return {
        name: [
            (
                p.name,
                p.kind,
                p.default,
                str(p.annotation).replace("Async", "").replace("async_", ""),
            )
            for p in inspect.signature(method, eval_str=True).parameters.values()
        ]
        for name, method in inspect.getmembers(kind, inspect.isfunction)
        if not name.startswith("_")
    }


@pytest.mark.parametrize(
    ("blocking", "asynchronous"),
    [(ef.Fleet, ef.AsyncFleet), (ef.Job, ef.AsyncJob), (ef.Models, ef.AsyncModels)],
)
def test_both_clients_have_the_same_methods_with_the_same_arguments(blocking, asynchronous):
    assert public_methods(asynchronous) == public_methods(blocking)


@pytest.mark.parametrize("progress", [True, False, None])
@pytest.mark.parametrize(
    ("method", "more"), [("evaluate", {}), ("collect", {}), ("race", {"best": 1})]
)
def test_a_bar_is_shown_when_asked_for(fleet, capsys, method, more, progress):
    call = getattr(ef.AsyncFleet(fleet), method)
    asyncio.run(call(ECHO, LINEAR, [0, 2], episodes=3, progress=progress, **more))
    assert ("3/3" in capsys.readouterr().err) == bool(progress)


def test_more_races_than_the_loop_has_threads_give_the_blocking_results(fleet):
    race = {"env": ECHO, "policy": LINEAR, "weights": constant(1, 3, 2), "best": 1, "episodes": 8}

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
        before = threading.active_count()
        races = asyncio.gather(*(ef.AsyncFleet(fleet).race(**race) for _ in range(40)))
        while not races.done():
            assert threading.active_count() < before + 10
            await asyncio.sleep(0.005)
        return await races

    expected = fleet.race(**race)
    assert expected.best.tolist() == [1]
    for found in asyncio.run(main()):
        np.testing.assert_array_equal(found.returns, expected.returns)


def test_cancelling_a_race_cancels_its_job(fleet):
    def states():
        return [status.state for status in fleet.jobs() if status.episodes_total == 54_321]

    async def main():
        race = ef.AsyncFleet(fleet).race(SLOW, LINEAR, [0, 0], best=1, episodes=54_321)
        task = asyncio.create_task(race)
        await asyncio.to_thread(eventually, states)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert states() == ["cancelled"]


def test_a_job_outlasts_a_timeout_and_calls_back_on_the_loop(fleet):
    async def main(client):
        job, ended = await client.submit(SLOW, LINEAR, [0, 0], until_stopped=True), asyncio.Queue()
        job.add_done_callback(lambda job: ended.put_nowait((job, asyncio.get_running_loop())))
        with pytest.raises(ef.ResultTimeoutError):
            await job.result(timeout=0.05)
        assert not await job.done()
        assert job.id in [status.id for status in await client.jobs()]
        assert sum(pool.jobs for pool in (await client.status()).pools)
        await job.stop()
        assert (await job.result(timeout=120)).ok.all()
        assert await ended.get() == (job, asyncio.get_running_loop())

    asyncio.run(main(ef.AsyncFleet(fleet)))


def test_models_are_read_and_deleted(fleet):
    name = uuid.uuid4().hex

    async def main(client, models):
        for pay in (5, 7, 6):
            await client.publish(name, LINEAR, [0, pay], metadata={"pay": pay})
            await client.evaluate(ECHO, f"{name}@latest")
        assert name in await models.names()
        assert (await models.fetch(f"{name}@1")).metadata == {"pay": 5}
        assert await models.scores(name) == await models.curve(name) == fleet.models.curve(name)
        assert (await models.best(name)).version == 2
        assert await models.prune(name, keep_last=2) == [1]
        await models.delete(f"{name}@3")
        assert [version.version for version in await models.versions(name)] == [2]

    client = ef.AsyncFleet(fleet)
    asyncio.run(main(client, client.models))
