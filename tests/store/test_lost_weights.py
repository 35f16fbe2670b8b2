"""A failover between the storing of a request's weights and the script that takes hold of them."""

import threading
from unittest import mock

import pytest

import evalfleet as ef
from evalfleet.scheduler.admission import Allowed
from evalfleet.scheduler.dispatcher import Dispatcher
from evalfleet.scheduler.evaluation_service import EvaluationService
from evalfleet.scheduler.model_service import ModelService
from evalfleet.scheduler.waiters import Waiters
from evalfleet.scheduler.waiting_service import WaitingService
from evalfleet.spec.errors import UnavailableError, WeightsExpiredError
from evalfleet.store import Store, keys
from evalfleet.v1 import evaluation_service_pb2 as pb
from evalfleet.v1 import job_pb2, model_service_pb2, policy_pb2
from evalfleet.wire import records

POLICY = records.encode(ef.MLP(), policy_pb2.Policy())
SPEC = job_pb2.JobSpec(env="CartPole-v1", policy=POLICY)
CALL = mock.Mock(tenant="default", peer="peer", **{"caller.who": ""})


def submit(store, weights):
    service = EvaluationService(store, Dispatcher(store, None, 60), Allowed(), ())
    return service.SubmitJob(pb.SubmitJobRequest(spec=SPEC, weights=weights), CALL)


def evaluate(store, weights):
    dispatcher = Dispatcher(store, mock.MagicMock(), 60)
    service = WaitingService(store, dispatcher, Allowed(), Waiters(store.events))
    return next(service.Evaluate(pb.EvaluateRequest(spec=SPEC, weights=weights), CALL))


def publish(store, weights):
    request = model_service_pb2.PublishVersionRequest(name="m", policy=POLICY, weights=weights)
    return ModelService(store, None).PublishVersion(request, CALL)


@pytest.mark.parametrize("method", [submit, evaluate, publish])
def test_the_caller_is_told_to_repeat_only_a_request_that_has_the_weights(
    cluster, tmp_path, method
):
    (blobs := tmp_path / "blobs").mkdir()
    store = Store(cluster.redis_url, str(blobs))
    assert store.wait_until_ready(threading.Event(), True)
    upload, weights = store.weights.upload, job_pb2.Weights(packed=bytes(100_000))

    def upload_and_lose(*arguments):
        cluster.redis_client().delete(keys.weights(upload(*arguments).digest))

    losing = mock.patch.object(store.weights, "upload", upload_and_lose)
    with losing, pytest.raises(UnavailableError, match="lost the weights"):
        method(store, weights)
    with pytest.raises(WeightsExpiredError):
        method(store, job_pb2.Weights(digest="0" * 64))
    assert method(store, weights)
