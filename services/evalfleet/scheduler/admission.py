"""Turns a request into a job, or refuses it."""

import contextlib
import hashlib
import json
import re
import secrets
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from evalfleet.policies import TorchModule
from evalfleet.scheduler.call import Call
from evalfleet.scheduler.model_names import locate
from evalfleet.spec import checks, weights
from evalfleet.spec.code import not_allowed
from evalfleet.spec.errors import (
    FleetFullError,
    InvalidJobError,
    UnavailableError,
    WeightsExpiredError,
)
from evalfleet.spec.job import AcceptedJob
from evalfleet.spec.models import Reference
from evalfleet.spec.options import JobSpec
from evalfleet.spec.tenants import job_id_for
from evalfleet.spec.weights import FLOAT, NO_WEIGHTS, Matrix, WeightsRef
from evalfleet.store import Store
from evalfleet.v1 import evaluation_service_pb2 as pb
from evalfleet.v1 import job_pb2
from evalfleet.wire import arrays, specs

Request = pb.EvaluateRequest | pb.SubmitJobRequest

# From the upload of weights that came in a request to the script that takes hold of them.
INLINE_LIFETIME = 10.0

_FILE_KEY = re.compile(r"(file|filename|path|dir|directory|folder|url|uri|xml|module)s?$", re.I)
_FILE_VALUE = re.compile(r"[/\\]|^~|^\.\.?$|\w\.[A-Za-z]\w*$|^\.[a-z]\w+$|\w:[A-Za-z_]")


class Allowed(NamedTuple):
    """What the operator lets clients send: `env_kwargs` that may name files, and code."""

    env_kwargs: Collection[str] = ()
    code: bool = False

    def check_code(self, call: Call) -> None:
        if not self.code:
            raise not_allowed("the scheduler")
        if not call.caller.tenant.allow_code:
            raise call.refusal(
                f"code: the tenant {call.tenant!r} may not send code. The operator can set "
                "allow_code for it in the tenants file"
            )


def admit(
    request: Request, call: Call, store: Store, allowed: Allowed
) -> tuple[AcceptedJob, Matrix | None]:
    """The job, and its weights unless they are stored already."""
    specs.unwrap(request.spec)
    model, matrix = "", None
    if request.model:
        model, named = _pin_model(request, call, store)
    spec = specs.decode(packed := request.spec.SerializeToString(deterministic=True))
    if spec.code:  # It can open any file by itself.
        allowed.check_code(call)
    else:
        for field, arguments_json in _arguments(spec):
            _refuse_files(field, arguments_json, allowed.env_kwargs)
    if request.dry_run:
        if request.weights.ListFields() or model or spec.lineages:
            raise InvalidJobError("weights: expected none, and no model or lineage, in a dry run")
        named = NO_WEIGHTS
    elif spec.lineages and not model and not request.weights.ListFields():
        named = NO_WEIGHTS
    elif not model:
        named, matrix = weights_of(request.weights, store, call.tenant)
    content = hashlib.sha256(packed)
    content.update(f"{named.digest} {model} {request.request_id or secrets.token_hex(16)}".encode())
    job = AcceptedJob(job_id_for(call.tenant, content.hexdigest()[:20]), spec, named, model)
    if matrix is not None and store.weights.belong_in_blobs(matrix):
        with contextlib.suppress(FleetFullError):  # A repeated request needs no room.
            store.weights.upload(
                (len(matrix), named.num_params), [matrix.reshape(-1)], INLINE_LIFETIME, call.tenant
            )
            return job, None
    return job, matrix


@contextlib.contextmanager
def repeatable_if_lost(sent: job_pb2.Weights) -> Iterator[None]:
    """Weights that come in a request may be stored a step ahead, which a failover can undo."""
    try:
        yield
    except WeightsExpiredError:
        if sent.values or sent.packed:
            raise UnavailableError("Redis lost the weights that came with the request") from None
        raise


def _arguments(spec: JobSpec) -> Iterator[tuple[str, str]]:
    for text in spec.sweep.env_kwargs_json if spec.sweep else [spec.env_kwargs_json]:
        yield "env_kwargs", text
    if spec.reset_options_json:
        yield "reset_options", spec.reset_options_json
    for wrapper in spec.wrappers:
        yield f"wrappers[{wrapper.name!r}]", wrapper.arguments_json
    for leaf in spec.policy.leaves():
        if isinstance(leaf, TorchModule):
            yield "arguments", leaf.arguments_json


def _refuse_files(field: str, arguments_json: str, allowed: Collection[str]) -> None:
    for name, value in json.loads(arguments_json).items() if arguments_json != "{}" else ():
        if name not in allowed and _may_name_a_file(name, value):
            raise InvalidJobError(
                f"{field}[{name!r:.60}]: a client may not name files or modules on an evaluator. "
                "The operator can allow this argument with --allow-env-kwarg, or register a "
                "variant that has it"
            )


def _may_name_a_file(key: str, value: object) -> bool:
    if isinstance(value, dict):
        return any(_may_name_a_file(key, k) or _may_name_a_file(k, v) for k, v in value.items())
    if isinstance(value, list):
        return any(_may_name_a_file(key, item) for item in value)
    return isinstance(value, str) and bool(_FILE_KEY.search(key) or _FILE_VALUE.search(value))


def _pin_model(request: Request, call: Call, store: Store) -> tuple[str, WeightsRef]:
    """Resolve the version that the request names, and give the request its policy."""
    if request.spec.HasField("policy") or request.weights.ListFields():
        raise InvalidJobError("model: expected either a model, or a policy and weights; got both")
    model = locate(Reference.parse(request.model), call, store)
    request_id = request.request_id
    if request_id and model.owner != call.tenant:
        request_id = f"{call.tenant}/{request_id}"
    stored, policy = store.models(model.owner).pin(model.reference, request_id)
    request.spec.policy.CopyFrom(policy)
    return f"{model.name}@{stored.version.version}", stored.weights


def weights_of(
    message: job_pb2.Weights, store: Store, tenant: str
) -> tuple[WeightsRef, Matrix | None]:
    """The weights' name, and their values unless they were uploaded."""
    given = {field.name: value for field, value in message.ListFields()}
    given.pop("candidates", None)
    if len(given) != 1:
        raise checks.invalid("weights", "exactly one of values, packed and digest", list(given))
    if "digest" not in given:
        matrix = _matrix(message, given.get("packed"))
        return weights.name(matrix), matrix
    if not re.fullmatch(r"[0-9a-f]{64}", message.digest):
        raise checks.invalid("weights.digest", "64 hexadecimal digits", message.digest)
    named = store.weights.describe(message.digest, tenant)
    if message.candidates not in (0, named.candidates):
        raise checks.invalid("weights.candidates", f"{named.candidates}", message.candidates)
    return named, None


def _matrix(message: job_pb2.Weights, packed: bytes | None) -> Matrix:
    if packed is None:
        values = np.array(message.values, FLOAT)
    else:
        values = arrays.unpack("weights.packed", packed, FLOAT)
    candidates = message.candidates or 1
    if candidates < 0 or len(values) % candidates:
        expected = f"a positive number that divides the {len(values)} values"
        raise checks.invalid("weights.candidates", expected, candidates)
    return values.reshape(candidates, -1)
