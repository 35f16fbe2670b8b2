"""The service as the generated stubs see it, on a channel with gRPC's default settings."""

from importlib import import_module

import grpc
import numpy as np

from evalfleet.store import Store
from evalfleet.v1 import evaluation_service_pb2 as pb
from evalfleet.v1 import report_service_pb2 as report_pb
from evalfleet.v1.evaluation_service_pb2_grpc import EvaluationServiceStub
from evalfleet.v1.report_service_pb2_grpc import ReportServiceStub
from tests.support.cluster import ROOT
from tests.support.waiting import eventually

Code = grpc.StatusCode
SERVICES = [
    service
    for file in sorted((ROOT / "protos/evalfleet/v1").glob("*.proto"))
    for service in import_module(
        f"evalfleet.v1.{file.stem}_pb2"
    ).DESCRIPTOR.services_by_name.values()
]
METHODS = [method for service in SERVICES for method in service.methods]


class Stock:
    def __init__(self, address):
        self.channel = grpc.insecure_channel(address)
        self.jobs = EvaluationServiceStub(self.channel)
        self.reports = ReportServiceStub(self.channel)

    def status_of(self, method, *messages, token=None, timeout=60):
        """Send any bytes to any method, and give the code and the details that end the call."""
        path = f"/{method.containing_service.full_name}/{method.name}"
        metadata = [("authorization", f"Bearer {token}")] if token else []
        call = self.channel.stream_stream(path)(iter(messages), timeout, metadata)
        try:
            list(call)
        except grpc.RpcError as error:
            return error.code(), error.details()
        return Code.OK, ""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()


def spec(env="hazard/Paced-v0", **fields):
    return {"env": env, "policy": {"mlp": {}}} | fields


def submission(request_id="", weights=None, **fields):
    weights = weights or {"values": [0.0, 0.5]}
    return pb.SubmitJobRequest(spec=spec(**fields), weights=weights, request_id=request_id)


def refusal(call, *arguments, **options):
    """The code and the details of a call that must fail."""
    try:
        answer = call(*arguments, **options)
    except grpc.RpcError as error:
        return error.code(), error.details()
    raise AssertionError(f"expected a refusal, got {answer}")


def claim(cluster, pool="cpu", evaluator="by-hand"):
    """Take a task as an evaluator would, and never renew its lease."""
    store = Store(cluster.redis_url)
    try:
        return eventually(lambda: store.queue.claim(evaluator, [pool]))
    finally:
        store.connection.close()


def report_of(task, value):
    """A report that each of the task's episodes returned `value` in one step."""
    count = len(task.episodes)
    outcomes = {
        "returns": np.full(count, value, "<f8").tobytes(),
        "lengths": np.ones(count, "<i4").tobytes(),
        "truncated": bytes(count),
    }
    return report_pb.ReportTaskRequest(
        job_id=task.job_id,
        attempt=task.attempt,
        start=task.episodes.start,
        stop=task.episodes.stop,
        report={"outcomes": outcomes, "engine": "gymnasium", "num_params": 2},
    )
