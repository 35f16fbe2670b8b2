"""What clients call to publish versions, and to read them and their scores."""

import secrets
from collections.abc import Iterator
from dataclasses import replace

from evalfleet.policies.own import checked_data
from evalfleet.scheduler import admission
from evalfleet.scheduler.access import Access
from evalfleet.scheduler.call import Call
from evalfleet.scheduler.model_names import Located, locate
from evalfleet.scheduler.scores import keep_scores
from evalfleet.spec import checks, limits, models, plain_json
from evalfleet.spec.errors import InvalidJobError, WeightsExpiredError
from evalfleet.spec.models import Reference
from evalfleet.spec.tenants import EVERY_TENANT, shared_name, split_owner
from evalfleet.store import Store
from evalfleet.store.sharing import is_among
from evalfleet.v1 import model_service_pb2 as pb
from evalfleet.wire import records


class ModelService:
    def __init__(self, store: Store, access: Access) -> None:
        self._store, self._access = store, access

    def PublishVersion(
        self, request: pb.PublishVersionRequest, call: Call
    ) -> pb.PublishVersionResponse:
        name = models.checked_name(request.name)
        policy = checked_data(records.decode(request.policy), "a published version")
        checks.integer(
            "policy (its bytes)", request.policy.ByteSize(), 0, limits.VERSION_POLICY_BYTES
        )
        metadata_json = plain_json.checked_json("metadata", request.metadata_json)
        row, matrix = admission.weights_of(request.weights, self._store, call.tenant)
        models.check_one_row((row.candidates, row.num_params))
        if matrix is not None:
            shape, lifetime = (1, row.num_params), admission.INLINE_LIFETIME
            self._store.weights.upload(shape, [matrix[0]], lifetime, call.tenant)
        request_id = request.request_id or secrets.token_hex(16)
        own = self._store.models(call.tenant)
        with admission.repeatable_if_lost(request.weights):
            number = own.publish(name, policy, row, metadata_json, request_id)
        call.audit("version published", model=f"{name}@{number}")
        return pb.PublishVersionResponse(version=number)

    def ListModels(
        self, request: pb.ListModelsRequest, call: Call
    ) -> Iterator[pb.ListModelsResponse]:
        readers = self._store.sharing.readers()
        for name in self._store.models(call.tenant).names():
            shared_with = readers.get(shared_name(call.tenant, name))
            yield pb.ListModelsResponse(name=name, shared_with=shared_with)
        others = [name for name, tenants in readers.items() if is_among(call.tenant, tenants)]
        if call.is_operator:
            owners = {*self._store.listings.tenants(), *self._access.tenants}
            others = [
                shared_name(t, name) for t in owners for name in self._store.models(t).names()
            ]
        for name in sorted(others):
            if split_owner(name)[0] != call.tenant:
                yield pb.ListModelsResponse(name=name)

    def ListVersions(
        self, request: pb.ListVersionsRequest, call: Call
    ) -> Iterator[pb.ListVersionsResponse]:
        model = self._known(request.name, call)
        for stored in self._store.models(model.owner).versions(model.reference.name):
            version = replace(stored.version, name=model.name)
            yield pb.ListVersionsResponse(version=records.encode(version, pb.ModelVersion()))

    def FetchVersion(
        self, request: pb.FetchVersionRequest, call: Call
    ) -> Iterator[pb.FetchVersionResponse]:
        model = locate(Reference.parse(request.model), call, self._store)
        stored, policy = self._store.models(model.owner).with_policy(model.reference)
        version = replace(stored.version, name=model.name)
        yield pb.FetchVersionResponse(
            version=records.encode(version, pb.ModelVersion()), policy=policy
        )
        try:
            for packed in self._store.weights.download(stored.weights, model.owner):
                yield pb.FetchVersionResponse(packed=packed)
        except WeightsExpiredError:
            raise models.no_such_model(version.reference) from None

    def DeleteVersions(
        self, request: pb.DeleteVersionsRequest, call: Call
    ) -> pb.DeleteVersionsResponse:
        model = self._changeable(request.name, call)
        stored, name = self._store.models(model.owner), model.reference.name
        match request.WhichOneof("which"):
            case "version":
                number = checks.integer("version", request.version, 1, models.MOST_VERSIONS)
                chosen, pruning = [stored.even_if_pruned(Reference(name, number))], False
            case "keep_last":
                keep = checks.integer("keep_last", request.keep_last, 0, models.MOST_VERSIONS)
                stored.get(model.reference)
                chosen, pruning = list(stored.versions(name))[: -keep or None], True
            case _:
                raise checks.invalid("which", "a version or keep_last", None)
        if deleted := [one.version.version for one in chosen if stored.delete(one, pruning)]:
            facts = {"count": len(deleted), "first": deleted[0], "last": deleted[-1]}
            call.audit("versions deleted", model=model.name, **facts)
        return pb.DeleteVersionsResponse(versions=deleted)

    def ListScores(
        self, request: pb.ListScoresRequest, call: Call
    ) -> Iterator[pb.ListScoresResponse]:
        model = self._known(request.name, call)
        keep_scores(self._store)  # A caller who has seen a result must find its score.
        for score in self._store.models(model.owner).scores(model.reference.name):
            score.name = model.name
            yield pb.ListScoresResponse(score=score)

    def ShareModel(self, request: pb.ShareModelRequest, call: Call) -> pb.ShareModelResponse:
        model, readers = self._changeable(request.name, call), sorted({*request.tenants})
        if readers and not self._access.tenants:
            raise InvalidJobError("tenants: expected none, since the service has no --tenants")
        if unknown := [one for one in readers if one not in (*self._access.tenants, EVERY_TENANT)]:
            raise checks.invalid("tenants", f"names of tenants, or {EVERY_TENANT!r}", unknown[0])
        self._store.sharing.share(model.owner, model.reference.name, readers)
        call.audit("model shared", model=model.name, readers=readers)
        return pb.ShareModelResponse()

    def _located(self, name: str, call: Call) -> Located:
        return locate(Reference(models.checked_any_name(name), None), call, self._store)

    def _known(self, name: str, call: Call) -> Located:
        model = self._located(name, call)
        self._store.models(model.owner).get(model.reference)
        return model

    def _changeable(self, name: str, call: Call) -> Located:
        if (model := self._located(name, call)).owner != call.tenant and not call.is_operator:
            raise call.refusal("the model is another tenant's, and is shared only for reading")
        return model
