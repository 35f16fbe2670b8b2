"""What clients call to publish versions, and to read them and their scores."""

import secrets
from collections.abc import Iterator

from grpc import ServicerContext

from evalfleet.policies.own import checked_data
from evalfleet.scheduler import admission
from evalfleet.scheduler.calls import Service, rpc
from evalfleet.scheduler.metrics import Metrics
from evalfleet.scheduler.scores import keep_scores
from evalfleet.spec import checks, limits, models, plain_json
from evalfleet.spec.errors import WeightsExpiredError
from evalfleet.spec.models import Reference
from evalfleet.store import Store
from evalfleet.v1 import model_service_pb2 as pb
from evalfleet.v1.model_service_pb2_grpc import ModelServiceServicer
from evalfleet.wire import records


class ModelService(Service, ModelServiceServicer):
    def __init__(self, metrics: Metrics, store: Store) -> None:
        self.metrics = metrics
        self._store = store
        self._models = store.models

    @rpc
    def PublishVersion(
        self, request: pb.PublishVersionRequest, context: ServicerContext
    ) -> pb.PublishVersionResponse:
        name = models.checked_name(request.name)
        policy = checked_data(records.decode(request.policy), "a published version")
        checks.integer(
            "policy (its bytes)", request.policy.ByteSize(), 0, limits.VERSION_POLICY_BYTES
        )
        metadata_json = plain_json.checked_json("metadata", request.metadata_json)
        row, matrix = admission.weights_of(request.weights, self._store)
        models.check_one_row((row.candidates, row.num_params))
        if matrix is not None:
            self._store.weights.upload((1, row.num_params), [matrix[0]], admission.INLINE_LIFETIME)
        request_id = request.request_id or secrets.token_hex(16)
        number = self._models.publish(name, policy, row, metadata_json, request_id)
        return pb.PublishVersionResponse(version=number)

    @rpc
    def ListModels(
        self, request: pb.ListModelsRequest, context: ServicerContext
    ) -> Iterator[pb.ListModelsResponse]:
        for name in self._models.names():
            yield pb.ListModelsResponse(name=name)

    @rpc
    def ListVersions(
        self, request: pb.ListVersionsRequest, context: ServicerContext
    ) -> Iterator[pb.ListVersionsResponse]:
        for stored in self._models.versions(self._known(request.name)):
            yield pb.ListVersionsResponse(version=records.encode(stored.version, pb.ModelVersion()))

    @rpc
    def FetchVersion(
        self, request: pb.FetchVersionRequest, context: ServicerContext
    ) -> Iterator[pb.FetchVersionResponse]:
        stored, policy = self._models.with_policy(Reference.parse(request.model))
        version = records.encode(stored.version, pb.ModelVersion())
        yield pb.FetchVersionResponse(version=version, policy=policy)
        try:
            for packed in self._store.weights.download(stored.weights):
                yield pb.FetchVersionResponse(packed=packed)
        except WeightsExpiredError:
            raise models.no_such_model(stored.version.reference) from None

    @rpc
    def DeleteVersions(
        self, request: pb.DeleteVersionsRequest, context: ServicerContext
    ) -> pb.DeleteVersionsResponse:
        name = models.checked_name(request.name)
        match request.WhichOneof("which"):
            case "version":
                number = checks.integer("version", request.version, 1, models.MOST_VERSIONS)
                chosen, pruning = [self._models.even_if_pruned(Reference(name, number))], False
            case "keep_last":
                keep = checks.integer("keep_last", request.keep_last, 0, models.MOST_VERSIONS)
                chosen = list(self._models.versions(self._known(name)))[: -keep or None]
                pruning = True
            case _:
                raise checks.invalid("which", "a version or keep_last", None)
        deleted = [one.version.version for one in chosen if self._models.delete(one, pruning)]
        return pb.DeleteVersionsResponse(versions=deleted)

    @rpc
    def ListScores(
        self, request: pb.ListScoresRequest, context: ServicerContext
    ) -> Iterator[pb.ListScoresResponse]:
        name = self._known(request.name)
        keep_scores(self._store)  # A caller who has seen a result must find its score.
        for score in self._models.scores(name):
            yield pb.ListScoresResponse(score=score)

    def _known(self, name: str) -> str:
        return self._models.get(Reference(models.checked_name(name), None)).version.name
