"""What only the service has: plain gRPC, and Redis."""

import contextlib

import numpy as np
import pytest

import evalfleet as ef
from evalfleet.spec.models import Reference
from evalfleet.store import Store, keys
from evalfleet.v1 import evaluation_service_pb2 as pb
from evalfleet.v1 import job_pb2
from evalfleet.v1 import model_service_pb2 as model_pb
from evalfleet.v1.model_service_pb2_grpc import ModelServiceStub
from evalfleet.wire import records
from tests.support.cluster import DURABLE, Cluster
from tests.support.stock import Code, Stock, refusal, spec
from tests.support.waiting import eventually

STAND = "training/Stand-v0"


@pytest.fixture
def stock(service):
    with Stock(service.address) as stock:
        stock.models = ModelServiceStub(stock.channel)
        yield stock


def publish(stock, name, pay, **fields):
    fields = {"policy": {"mlp": {}}, "weights": {"values": [0, pay]}} | fields
    return stock.models.PublishVersion(model_pb.PublishVersionRequest(name=name, **fields)).version


def test_a_version_lives_its_whole_life_over_plain_grpc(stock, name):
    assert [publish(stock, name, pay, metadata_json='{"step": 5}') for pay in (7, 8)] == [1, 2]
    answer = stock.jobs.Evaluate(pb.EvaluateRequest(spec={"env": STAND}, model=f"{name}@latest"))
    assert (answer.result.model, answer.result.fitness) == (f"{name}@2", [8])
    (listed,) = stock.models.ListScores(model_pb.ListScoresRequest(name=name))
    assert (listed.score.version, listed.score.summary.mean) == (2, 8)
    assert name in [part.name for part in stock.models.ListModels(model_pb.ListModelsRequest())]
    head, body = stock.models.FetchVersion(model_pb.FetchVersionRequest(model=f"{name}@1"))
    assert (head.version.metadata_json, head.policy.HasField("mlp")) == ('{"step":5}', True)
    assert np.frombuffer(body.packed, "<f4").tolist() == [0, 7]
    deleted = stock.models.DeleteVersions(model_pb.DeleteVersionsRequest(name=name, keep_last=1))
    left = stock.models.ListVersions(model_pb.ListVersionsRequest(name=name))
    assert (deleted.versions, [part.version.version for part in left]) == ([1], [2])


def test_a_repeated_request_makes_no_second_version_or_job(stock, name):
    assert [publish(stock, name, 1, request_id="once") for _ in range(2)] == [1, 1]
    request = pb.SubmitJobRequest(spec={"env": STAND}, model=f"{name}@latest", request_id="once")
    first = stock.jobs.SubmitJob(request).job
    publish(stock, name, 2)
    again = stock.jobs.SubmitJob(request).job
    assert (again.id, again.model) == (first.id, f"{name}@1")


def test_stop_job_ends_an_open_ended_job_with_a_result(stock):
    endless = spec("training/Dawdles-v0", until_stopped=True)
    job = stock.jobs.SubmitJob(pb.SubmitJobRequest(spec=endless, weights={"values": [0, 0]})).job
    stock.jobs.StopJob(pb.StopJobRequest(id=job.id))
    *_, last = stock.jobs.WatchJob(pb.WatchJobRequest(id=job.id, include_result=True))
    returns, seeds = np.frombuffer(last.result.returns), np.frombuffer(last.result.seeds, "<i8")
    assert len(returns) > 0
    np.testing.assert_array_equal(returns, seeds.astype(float))
    assert stock.jobs.StopJob(pb.StopJobRequest(id=job.id)).job.state == job_pb2.JOB_STATE_DONE


def test_refusals_have_their_codes_and_name_the_field(stock, name):
    publish(stock, name, 1)

    def evaluate(**fields):
        return refusal(stock.jobs.Evaluate, pb.EvaluateRequest(**fields))

    row = {"values": [0, 0]}
    invalid = {
        "model": evaluate(spec=spec(STAND), model=f"{name}@1"),
        "until_stopped": evaluate(spec=spec(STAND, until_stopped=True), weights=row),
        "failure_fitness": evaluate(spec=spec(STAND, collect=True, failure_fitness=0), weights=row),
        "metadata": refusal(publish, stock, name, 1, metadata_json="[1]"),
        "policy": refusal(publish, stock, name, 1, policy=None),
        "weights": refusal(publish, stock, name, 1, weights=row | {"candidates": 2}),
        "which": refusal(stock.models.DeleteVersions, model_pb.DeleteVersionsRequest(name=name)),
    }
    for field, (code, details) in invalid.items():
        assert (code, details[: len(field)]) == (Code.INVALID_ARGUMENT, field)
    assert evaluate(spec={"env": STAND}, model=f"{name}@2")[0] == Code.NOT_FOUND
    assert refusal(stock.jobs.StopJob, pb.StopJobRequest(id="abc"))[0] == Code.NOT_FOUND


def test_weights_expire_only_when_no_version_and_no_job_has_them(service, service_fleet, name):
    fleet, redis, row = service_fleet, service.redis_client(), [0.125, 61.75]
    for _ in range(2):
        fleet.publish(name, ef.MLP(), row)
    key = keys.weights(fleet.models.fetch(f"{name}@1").digest)
    fleet.evaluate(STAND, ef.MLP(), row)
    fleet.models.delete(f"{name}@1")
    assert redis.pttl(key) == -1
    job = fleet.submit(STAND, f"{name}@2", pool="unserved")
    fleet.models.delete(f"{name}@2")
    assert redis.pttl(key) == -1
    job.cancel()
    assert redis.pttl(key) != -1
    assert redis.keys(f"*{name}*") == []


def test_a_lookup_of_latest_survives_deletions_between_its_reads(service, service_fleet, name):
    fleet, store = service_fleet, Store(service.redis_url)
    models = store.models()
    fleet.publish(name, ef.MLP(), [0, 1])

    def get_and_be_overtaken(reference):
        del models.get
        stored = models.get(reference)
        fleet.publish(name, ef.MLP(bias=False), [63.5], keep_last=1)
        return stored

    models.get = get_and_be_overtaken
    with contextlib.closing(store.connection):
        stored, policy = models.pin(Reference(name, None), "request")
        assert (stored.version.version, records.decode(policy)) == (2, ef.MLP(bias=False))
        # As if the upload were long past.
        service.redis_client().hdel(keys.weights(stored.weights.digest), "keep_until")
        models.delete(stored)
        assert store.weights.rows(stored.weights, range(1)).tolist() == [[63.5]]


def test_closing_a_connection_wakes_the_callbacks_of_its_jobs(service, service_fleet):
    ended = []
    with ef.connect(service.address) as fleet:
        job = fleet.submit(STAND, ef.MLP(), [0, 0], pool="unserved")
        job.add_done_callback(ended.append)
    assert eventually(lambda: ended) == [job]
    assert service_fleet.job(job.id).cancel()


def test_versions_scores_and_queued_jobs_outlive_every_process(tmp_path):
    with Cluster(tmp_path, *DURABLE) as cluster:
        scheduler = cluster.add_scheduler(wait=False)
        evaluator = cluster.add_evaluator()
        scheduler.wait_until_ready()
        fleet = cluster.connect()
        fleet.publish("model", ef.MLP(), [0, 1], metadata={"step": 10})
        fleet.evaluate(STAND, "model@1")
        evaluator.terminate()
        jobs = [fleet.submit(STAND, "model@latest", episodes=3)]
        fleet.publish("model", ef.MLP(), [0, 2])
        jobs.append(fleet.submit(STAND, "model@latest", episodes=3))
        cluster.redis.restart()
        scheduler.restart(wait=False)
        evaluator.start()
        results, versions = [job.result() for job in jobs], fleet.models.versions("model")
        assert [(r.model, r.fitness[0]) for r in results] == [("model@1", 1), ("model@2", 2)]
        assert [r.weights_digest for r in results] == [version.digest for version in versions]
        assert versions[0].metadata == {"step": 10}
        assert [score.version for score in fleet.models.scores("model")] == [1, 1, 2]
        assert fleet.publish("model", ef.MLP(), [0, 3]) == 3
