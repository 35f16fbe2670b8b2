"""Usage and history."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from click.testing import CliRunner

import evalfleet as ef
from evalfleet.cli import main
from evalfleet.spec import limits, weights
from evalfleet.spec.accounts import HistoryQuery
from evalfleet.spec.job import AcceptedJob
from evalfleet.spec.options import JobSpec
from evalfleet.spec.report import Outcomes, Report
from evalfleet.store import Store, keys
from tests.support.cluster import Cluster
from tests.support.stage import HALF, LINEAR, PACED, paced
from tests.support.waiting import eventually
from tests.tenants.lab import Lab, team

HOUR = timedelta(hours=1)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Its jobs have expired, and its scheduler is not the one that ran them."""
    teams = {
        "a": {"tokens": {"ada": "s3cret-ada", "abe": "s3cret-abe"}},
        "b": team("b"),
        "admin": {"operator_tokens": ["s3cret-operator"]},
    }
    with Cluster(tmp_path_factory.mktemp("accounts")) as cluster:
        lab = Lab(cluster, teams)
        scheduler = lab.add_scheduler("--retention", 1)
        lab.add_evaluator(workers=2)
        ada, abe = lab.connect("ada"), lab.connect("abe")
        ada.publish("m", LINEAR, HALF)
        ada.evaluate(PACED, "m@1", seeds=range(10), env_kwargs={"seconds": 0.05})
        abe.num_params(PACED, LINEAR)
        paced(abe, pool="nowhere").cancel()
        lab.connect("b").evaluate("Pendulum-v1", LINEAR, np.zeros(4), episodes=3, max_steps=7)
        eventually(lambda: not cluster.redis_client().keys(keys.job("*")))
        scheduler.restart()
        yield lab


def command(lab, *arguments, name="operator"):
    flags = "--connect", lab.cluster.address, "--token", f"s3cret-{name}"
    return CliRunner().invoke(main, [*arguments, *flags])


def test_usage_is_by_team_and_a_team_sees_its_own(lab):
    used = {one.tenant: one for one in lab.connect("operator").usage()}
    counts = {name: (one.episodes, one.steps, one.gpu_seconds) for name, one in used.items()}
    assert counts == {"a": (10, 10, 0), "b": (3, 21, 0), "admin": (0, 0, 0), "default": (0, 0, 0)}
    assert used["a"].cpu_seconds > 0.5
    assert [(one.tenant, one.episodes) for one in lab.connect("b").usage()] == [("b", 3)]
    now = datetime.now(UTC)
    for period in ((now - 2 * HOUR, now - HOUR), (now + HOUR, None)):
        assert lab.connect("b").usage(*period)[0].episodes == 0


def test_a_summary_outlasts_its_job(lab):
    cancelled, done = lab.connect("ada").history()
    assert (cancelled.who, cancelled.state, cancelled.mean_return) == ("abe", "cancelled", None)
    assert (done.who, done.model, done.episodes_done, done.engine) == (
        "ada",
        "m@1",
        10,
        "gymnasium",
    )
    assert done.conditions == PACED + ' env_kwargs={"seconds":0.05}'
    assert (done.min_return, done.mean_return, done.max_return) == (0.5, 5.0, 9.5)
    assert done.weights_digest == lab.connect("ada").models.fetch("m@1").digest


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ({}, ["tokens[0]", "abe", "ada"]),
        ({"limit": 1}, ["tokens[0]"]),
        ({"tenant": "a"}, ["abe", "ada"]),
        ({"env": "Pendulum-v1"}, ["tokens[0]"]),
        ({"model": "m"}, ["ada"]),
        ({"model": "m@2"}, []),
        ({"state": "cancelled"}, ["abe"]),
        ({"who": "ada"}, ["ada"]),
        ({"until": datetime(2020, 1, 1)}, []),
        ({"since": datetime(2999, 1, 1)}, []),
    ],
)
def test_history_is_filtered(lab, query, found):
    assert [job.who for job in lab.connect("operator").history(**query)] == found


def test_the_commands(lab):
    table = command(lab, "usage", "--since", "7d").output.splitlines()
    assert table[2].split() == ["TENANT", "EPISODES", "STEPS", "CPU-SECONDS", "GPU-SECONDS"]
    assert table[5].split()[:3] == ["b", "3", "21"]
    (own,) = json.loads(command(lab, "usage", "--json", "--until", "2020-01-01", name="b").output)
    assert (own["tenant"], own["episodes"]) == ("b", 0)
    assert "Pendulum-v1 max_steps=7" in command(lab, "history", "--tenant", "b").output
    assert len(json.loads(command(lab, "history", "--json", "--state", "done").output)) == 2
    assert "such as 2026-03-01" in command(lab, "usage", "--since", "last week").output
    assert (
        "until: expected a time after"
        in command(lab, "usage", "--since", "1d", "--until", "2d").output
    )
    assert "shared with b" in command(lab, "models", "share", "m", "b", name="ada").output
    assert "@a/m@1" in command(lab, "models", "list", name="b").output
    assert "with nobody" in command(lab, "models", "share", "m", "--stop", name="ada").output


def run_job(store, name, device="cpu"):
    matrix = np.zeros((1, 2), np.float32)
    job = AcceptedJob(name, JobSpec(env="Any-v0", policy=LINEAR), weights.name(matrix))
    store.jobs.submit(job, matrix, [range(1)], 60)
    task, report = (
        store.queue.claim("one", ["cpu"]),
        Report(Outcomes.blank(1), "torch", device=device),
    )
    report.worker_seconds = 2
    for _ in range(2):  # A repeated report counts once.
        store.jobs.commit(job, task, report)


def test_usage_is_found_for_any_period_by_the_minute_and_later_by_the_hour(cluster):
    store, redis, now = Store(cluster.redis_url), cluster.redis_client(), datetime.now(UTC)

    def move_back(age):
        for key in (f"{keys.USAGE}:minutes", f"{keys.USAGE}:hours"):
            for member, _ in redis.zrange(key, 0, -1, withscores=True):
                redis.zincrby(key, -age // timedelta(minutes=1), member)
        redis.hincrby(keys.USAGE, "minute", -age // timedelta(minutes=1))

    for name, device, age in [
        ("a", "cuda", 1000 * HOUR),
        ("b", "cpu", HOUR),
        ("c", "cuda", 0 * HOUR),
    ]:
        run_job(store, name, device)
        move_back(age)

    def used(since, until):
        usage = store.accounts.usage("default", now - since * HOUR, now - until * HOUR)
        return usage.episodes, usage.cpu_seconds, usage.gpu_seconds

    assert used(2000, -1) == (3, 6, 4)
    assert used(1002, 1000) == (1, 2, 2)
    assert used(990, 1.1) == (0, 0, 0)
    assert used(1.1, 0.9) == (1, 2, 0)


def test_a_summary_goes_once_it_is_old(cluster, monkeypatch):
    run_job(store := Store(cluster.redis_url), "a")
    store.listings.forget_expired("default", 0)
    assert [job.id for job in store.accounts.history("default", HistoryQuery())] == ["a"]
    monkeypatch.setattr(limits, "HISTORY_SECONDS", 0)
    eventually(
        lambda: (
            store.listings.forget_expired("default", 0)
            or not cluster.redis_client().exists(keys.HISTORY)
        )
    )


def test_a_local_fleet_says_that_it_keeps_neither(inline_fleet):
    for ask in (inline_fleet.usage, inline_fleet.history):
        with pytest.raises(ef.EvalfleetError, match="a service keeps"):
            ask()
