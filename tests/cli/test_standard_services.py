"""What any gRPC tool expects of a server."""

import grpc
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

EVALUATION = "evalfleet.v1.EvaluationService"


@pytest.fixture
def channel(service):
    with grpc.insecure_channel(service.address) as channel:
        yield channel


@pytest.mark.parametrize("name", ["", EVALUATION, "evalfleet.v1.ReportService"])
def test_a_scheduler_reports_its_health(channel, name):
    answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=name))
    assert answer.status == health_pb2.HealthCheckResponse.SERVING


def test_reflection_describes_every_call(channel):
    database = ProtoReflectionDescriptorDatabase(channel)
    assert {EVALUATION, "grpc.health.v1.Health"} <= set(database.get_services())
    methods = DescriptorPool(database).FindServiceByName(EVALUATION).methods_by_name
    assert {"Evaluate", "SubmitJob", "WatchJob", "FetchResult", "ListJobs", "CancelJob"} <= {
        *methods
    }
    assert "spec" in methods["Evaluate"].input_type.fields_by_name
