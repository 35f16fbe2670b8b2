"""A service's models."""

import secrets

import numpy as np

from evalfleet.analysis.scores import Score
from evalfleet.client.remote.rpc import RpcClient
from evalfleet.spec.models import Model, ModelVersion, Reference, no_such_model
from evalfleet.spec.policy import Policy
from evalfleet.spec.weights import FLOAT, Matrix
from evalfleet.v1 import model_service_pb2 as pb
from evalfleet.wire import records


class RemoteRegistry:
    def __init__(self, rpc: RpcClient) -> None:
        self._rpc = rpc

    def publish(self, name: str, policy: Policy, row: Matrix, metadata_json: str) -> int:
        request = pb.PublishVersionRequest(
            name=name, metadata_json=metadata_json, request_id=secrets.token_hex(16)
        )
        records.encode(policy, request.policy)
        return int(self._rpc.unary_with_weights("PublishVersion", request, row).version)

    def names(self) -> list[str]:
        return [part.name for part in self._rpc.stream("ListModels", pb.ListModelsRequest())]

    def versions(self, name: str) -> list[ModelVersion]:
        parts = self._rpc.stream("ListVersions", pb.ListVersionsRequest(name=name))
        return [records.decode(part.version) for part in parts]

    def fetch(self, reference: Reference) -> Model:
        head, *rest = self._rpc.stream("FetchVersion", pb.FetchVersionRequest(model=str(reference)))
        weights = np.frombuffer(bytearray().join(part.packed for part in rest), FLOAT)
        version = vars(records.decode(head.version))
        return Model(**version, policy=records.decode(head.policy), weights=weights)

    def delete(self, reference: Reference) -> None:
        request = pb.DeleteVersionsRequest(name=reference.name, version=reference.version or 0)
        self._rpc.unary("DeleteVersions", request)

    def prune(self, name: str, keep_last: int) -> list[int]:
        request = pb.DeleteVersionsRequest(name=name, keep_last=keep_last)
        return list(self._rpc.unary("DeleteVersions", request).versions)

    def scores(self, name: str) -> list[Score]:
        parts = self._rpc.stream("ListScores", pb.ListScoresRequest(name=name))
        return [records.decode(part.score) for part in parts]

    def share(self, name: str, tenants: list[str]) -> None:
        self._rpc.unary("ShareModel", pb.ShareModelRequest(name=name, tenants=tenants))

    def shared_with(self, name: str) -> list[str]:
        for part in self._rpc.stream("ListModels", pb.ListModelsRequest()):
            if part.name == name:
                return list(part.shared_with)
        raise no_such_model(name)
