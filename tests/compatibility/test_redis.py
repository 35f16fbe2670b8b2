"""Today's scheduler and evaluator, started on a Redis that an older fleet left behind."""

from types import SimpleNamespace

import pytest

from tests.compatibility import FIXTURES, cases, redis_contents
from tests.compatibility.documents import TOLERANCE, differences, plain, read
from tests.compatibility.envs import ENVS, WALK
from tests.compatibility.jobs import MLP
from tests.support.cluster import Cluster
from tests.support.waiting import eventually

EXPECTED = read(FIXTURES / "redis/expected.json")


def named(prefix):
    return [name for name in EXPECTED if name.startswith(prefix)]


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    """`fleet`, and the `models` and `jobs` that it showed before an evaluator could change them."""
    with Cluster(tmp_path_factory.mktemp("upgraded")) as cluster:
        redis_contents.load(cluster.redis_client(), read(FIXTURES / "redis/contents.json"))
        cluster.add_scheduler()
        fleet = cluster.connect()
        models, jobs = cases.published(fleet), {status.id: status for status in fleet.jobs()}
        cluster.add_evaluator("--env-module", ENVS)
        yield SimpleNamespace(fleet=fleet, models=models, jobs=jobs)


def test_published_models_and_their_scores_are_unchanged(upgraded):
    assert upgraded.models.keys() == EXPECTED["models"].keys()
    assert not differences(EXPECTED["models"], upgraded.models)


def test_a_version_has_the_policy_that_it_was_published_with(upgraded):
    for number, job in enumerate(cases.MODELS.values(), 1):
        assert upgraded.fleet.models.fetch(f"a/b: é@{number}").policy == job.policy


@pytest.mark.parametrize("name", named("finished/"))
def test_a_finished_job_is_listed_and_gives_the_same_ending(upgraded, name):
    job = upgraded.fleet.job(EXPECTED[name]["id"])
    seen = cases.ending(job) | {"id": job.id, "status": plain(upgraded.jobs[job.id])}
    assert not differences(EXPECTED[name], seen)


@pytest.mark.parametrize("name", named("unfinished/"))
def test_an_unfinished_job_is_finished(upgraded, name):
    expected = EXPECTED[name]
    job = upgraded.fleet.job(expected["id"])
    before = upgraded.jobs[job.id]
    assert before.state == ("running" if name.endswith("half-done") else "queued")
    seen = cases.ending(job) | {"id": job.id}
    if "/auto/" in name:
        seen["result"]["engine"] = expected["result"]["engine"]
    assert not differences(expected, seen, TOLERANCE)


def test_a_queued_job_on_a_version_adds_to_its_curve(upgraded):
    fleet, expected = upgraded.fleet, EXPECTED["on-version"]
    job = fleet.job(expected["id"])
    assert not differences(expected["result"], plain(job.result(timeout=120)), TOLERANCE)
    eventually(lambda: fleet.models.curve("walker", WALK)[-1].job_id == job.id)
    assert [score.version for score in fleet.models.curve("walker", WALK)] == [1, 3]


def test_the_number_of_a_deleted_version_is_not_given_again(upgraded):
    weights = upgraded.fleet.models.fetch("walker@1").weights
    assert upgraded.fleet.publish("walker", MLP, weights) == 5
