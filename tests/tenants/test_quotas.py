"""A quota stops its own team, on any scheduler, and says what it is."""

import numpy as np
import pytest

import evalfleet as ef
from evalfleet.store import keys
from tests.support.cluster import Cluster
from tests.support.stage import HALF, LINEAR, PACED, assert_serves, paced
from tests.support.waiting import eventually
from tests.tenants.lab import Lab, team

WIDE = ef.MLP(hidden=[20_000])


def row(seed, size=60_001):
    return np.random.default_rng(seed).standard_normal(size)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    teams = {
        "jobs": team("jobs", max_queued_jobs=3),
        "episodes": team("episodes", max_queued_episodes=100),
        "free": team("free"),
        "Лаборатория робототехники и зрения": team("loop", max_stored_bytes="600KB"),
        "default": team("default", max_stored_bytes="600KB"),
        **{
            name: team(name, max_stored_bytes="600KB", allow_code=True)
            for name in ("models", "large", "owner")
        },
    }
    with Cluster(tmp_path_factory.mktemp("quotas")) as cluster:
        before = cluster.add_scheduler()
        for seed in range(2):
            cluster.connect().publish("early", WIDE, row(seed))
        before.kill()
        cluster.schedulers.clear()
        lab = Lab(cluster, teams)
        for _ in range(2):
            lab.add_scheduler("--allow-code", "--blobs", cluster.folder / "blobs")
        lab.add_evaluator("--blobs", cluster.folder / "blobs")
        yield lab


def test_queued_jobs_are_counted_over_both_schedulers_and_a_restart(lab):
    first, second = (ef.connect(one.address, token="s3cret-jobs") for one in lab.cluster.schedulers)
    with first, second:
        jobs = [paced(fleet, pool="nowhere") for fleet in (first, second, first)]
        lab.cluster.schedulers[1].restart()
        with pytest.raises(ef.FleetFullError, match=r"'jobs' has a quota of 3 queued jobs \(max_"):
            paced(second)
        assert_serves(lab.connect("free"))
        jobs[0].cancel()
        assert_serves(second)


def test_a_reader_that_holds_a_deleted_version_does_not_fill_its_owners_quota(lab):
    owner = lab.connect("owner")
    for seed in range(2):
        owner.publish("m", WIDE, row(seed))
    owner.models.share("m", ["free"])
    job = lab.connect("free").submit(PACED, "@owner/m@1", pool="nowhere")
    owner.models.delete("m@1")
    assert owner.publish("m", WIDE, row(2)) == 3
    job.cancel()


def test_queued_episodes(lab):
    fleet = lab.connect("episodes")
    paced(fleet, range(60), pool="nowhere")
    with pytest.raises(
        ef.FleetFullError, match=r"quota of 100 queued episodes.*the 60 that it has"
    ):
        paced(fleet, range(41))
    assert paced(fleet, range(40)).result(120).ok.all()
    assert lab.audited("call refused")[-1]["tenant"] == "episodes"


def test_versions_fill_a_quota_until_they_are_deleted(lab):
    fleet = lab.connect("models")
    for seed in (0, 1, 1):  # Equal weights are stored once.
        fleet.publish("m", WIDE, row(seed))
    with pytest.raises(ef.FleetFullError, match=r"quota of 600,000 stored bytes.*models prune"):
        fleet.publish("m", WIDE, row(2))
    with pytest.raises(ef.FleetFullError, match="quota of 600,000 stored bytes"):
        fleet.submit(PACED, WIDE, row(2))
    assert lab.connect("free").publish("m", WIDE, row(2)) == 1
    fleet.models.prune("m", keep_last=1)
    redis = lab.cluster.redis_client()
    (unused,) = [k for k in redis.keys(keys.weights("*", "models")) if redis.ttl(k) > 0]
    redis.delete(unused)  # As it would be after 10 s
    assert fleet.publish("m", WIDE, row(2)) == 4


def test_what_was_stored_before_the_file_is_the_default_tenants_and_counts(lab):
    fleet = lab.connect("default")
    assert fleet.models.names() == ["early"]
    assert "early" not in lab.connect("free").models.names()
    with pytest.raises(ef.FleetFullError, match="'default' has a quota of 600,000"):
        fleet.publish("early", WIDE, row(2))


def test_results_count_until_they_are_fetched(lab):
    fleet, options = lab.connect("loop"), {"episodes": 30_000, "max_steps": 1}

    def submit():
        return fleet.submit("CartPole-v1", LINEAR, np.zeros(10), **options)

    unfetched = []
    for _ in range(2):  # Each has 390,000 bytes of results, of which the larger parts are blobs.
        unfetched.append(submit())
        eventually(unfetched[-1].done, timeout=120)
    with pytest.raises(ef.FleetFullError, match="Fetch its finished jobs"):
        paced(fleet)
    assert all(job.result().ok.all() for job in unfetched)
    with ef.connect(lab.cluster.address, token="s3cret-loop") as again:
        eventually(lambda: _is_accepted(again))


def _is_accepted(fleet):
    try:
        return paced(fleet)
    except ef.FleetFullError:
        return None


def test_an_upload_that_could_never_fit_is_refused_and_leaves_nothing(lab):
    fleet, noise = lab.connect("large"), row(0, 200_000)
    with pytest.raises(ef.FleetFullError, match="quota of 600,000 stored bytes"):
        fleet.submit(PACED, LINEAR, np.zeros((300_000, 2)))
    with pytest.raises(ef.FleetFullError, match="quota of 600,000 stored bytes"):
        fleet.submit(PACED, lambda _: noise[:1])
    assert lab.cluster.redis_client().keys(keys.of("large", "*")) == [
        keys.of("large", keys.LIMITS).encode()
    ]
    assert fleet.evaluate(PACED, LINEAR, HALF).ok.all()


def test_a_quota_holds_at_once_when_redis_comes_back_empty(cluster):
    lab = Lab(cluster, {"a": team("a", max_queued_jobs=1)})
    lab.add_scheduler()
    cluster.redis_client().flushall()
    paced(fleet := lab.connect("a"))
    with pytest.raises(ef.FleetFullError, match="quota of 1 queued jobs"):
        paced(fleet)
