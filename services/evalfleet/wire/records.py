"""Converts between a dataclass and the message whose fields have the same names.

So a new option is one line in each, and there is no third list to keep in step.
"""

import dataclasses
import functools
import math
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message

from evalfleet.analysis.scores import Score
from evalfleet.analysis.statistics import Summary
from evalfleet.policies import CNN, CTRNN, GRU, LSTM, MLP, Compiled, Elman, Mask, TorchModule
from evalfleet.policies.chain import Chain
from evalfleet.policies.onnx.policy import Onnx
from evalfleet.policies.own import Pickled
from evalfleet.policies.stages import Conv, Dense, MaxPool, Recurrent, Rescale
from evalfleet.policies.team import Member, Team
from evalfleet.policies.wrappers import Contextual, Gaussian, Normalized
from evalfleet.spec import checks
from evalfleet.spec.accounts import HistoryQuery, JobSummary, Usage
from evalfleet.spec.atari import Atari
from evalfleet.spec.behaviour import Behaviour
from evalfleet.spec.bookmark import Bookmark
from evalfleet.spec.code import Code, Library
from evalfleet.spec.environment import EnvWrapper, Sweep
from evalfleet.spec.info import InfoValue
from evalfleet.spec.lineage import Lineage
from evalfleet.spec.models import ModelVersion
from evalfleet.spec.options import RECORDERS, JobSpec, Options
from evalfleet.spec.result import Failure
from evalfleet.spec.status import EvaluatorStatus, FleetStatus, JobStatus, PoolStatus
from evalfleet.v1 import job_pb2

M = TypeVar("M", bound=Message)
Setter = Callable[[Any, str, Any], object]
Getter = Callable[[Any], object]

_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)
# A recorder with no field of its own travels by name, so a new one needs no change to the protos.
_NAMED_RECORDERS = [
    name
    for name in RECORDERS
    if name in Options.__annotations__ and name not in job_pb2.JobSpec.DESCRIPTOR.fields_by_name
]
_POLICIES = {
    MLP: "mlp",
    CTRNN: "ctrnn",
    Elman: "elman",
    GRU: "gru",
    LSTM: "lstm",
    CNN: "cnn",
    TorchModule: "torch_module",
    Normalized: "normalized",
    Gaussian: "gaussian",
    Contextual: "contextual",
    Team: "team",
    Onnx: "onnx",
    Pickled: "pickled",
    Compiled: "compiled",
    Chain: "chain",
    Dense: "dense",
    Recurrent: "recurrent",
    Conv: "conv",
    MaxPool: "max_pool",
    Rescale: "rescale",
}
_CLASSES: dict[str, type] = {
    **{one.__name__: one for one in (Behaviour, Chain, Conv, Dense, MaxPool, Recurrent, Rescale)},
    "Atari": Atari,
    "Bookmark": Bookmark,
    "Cnn": CNN,
    "Code": Code,
    "Compiled": Compiled,
    "Contextual": Contextual,
    "Ctrnn": CTRNN,
    "Elman": Elman,
    "EnvWrapper": EnvWrapper,
    "Evaluator": EvaluatorStatus,
    "Failure": Failure,
    "Gaussian": Gaussian,
    "GetStatusResponse": FleetStatus,
    "Gru": GRU,
    "InfoValue": InfoValue,
    "Job": JobStatus,
    "JobSpec": JobSpec,
    "JobSummary": JobSummary,
    "ListHistoryRequest": HistoryQuery,
    "Library": Library,
    "Lineage": Lineage,
    "Lstm": LSTM,
    "Mask": Mask,
    "Member": Member,
    "Mlp": MLP,
    "ModelVersion": ModelVersion,
    "Normalized": Normalized,
    "Onnx": Onnx,
    "Pickled": Pickled,
    "Pool": PoolStatus,
    "Score": Score,
    "Summary": Summary,
    "Sweep": Sweep,
    "Team": Team,
    "Usage": Usage,
}


def encode(record: Any, message: M) -> M:
    """Fill in `message` from `record`, and give it back."""
    target: Any = message
    match message.DESCRIPTOR.name:
        case "Duration":
            target.FromNanoseconds(math.ceil(record * 1e9))
        case "Timestamp":
            target.seconds, micros = divmod((record - _EPOCH) // _MICROSECOND, 10**6)
            target.nanos = 1000 * micros
        case "Policy" | "Stage":
            kind = next(name for cls, name in _POLICIES.items() if isinstance(record, cls))
            encode(record, getattr(message, kind))
        case _:
            for name, setter, unset in _setters(message.DESCRIPTOR):
                if (value := getattr(record, name)) is not None and value is not unset:
                    setter(message, name, value)
    return message


def decode(message: Message) -> Any:
    """A field that is not set takes the dataclass's default. Raises InvalidJobError."""
    source: Any = message
    match name := message.DESCRIPTOR.name:
        case "Duration":
            return seconds(source)
        case "Timestamp":
            return _EPOCH + timedelta(0, source.seconds, source.nanos // 1000)
        case "Policy" | "Stage":
            kind = message.WhichOneof("kind")
            return decode(getattr(message, kind)) if kind else None
    getters = _getters(message.DESCRIPTOR)
    values: dict[str, Any] = {}
    for field, value in message.ListFields():
        key, getter = getters[field]
        values[key] = getter(value) if getter else value
    if recorders := values.pop("recorders", ()):
        checks.known_keys("recorder", recorders, _NAMED_RECORDERS)
        values |= dict.fromkeys(recorders, True)
    if name == "TorchModule":
        return TorchModule.from_json(**values)
    if name == "Cnn":  # An empty list means no layers, not the usual ones.
        values = dict.fromkeys(("channels", "kernels", "strides", "hidden"), ()) | values
    for required in _required(name):
        if required not in values:
            absent = message.DESCRIPTOR.fields_by_name[required]
            values[required] = (
                ()
                if _is_repeated(absent)
                else None
                if absent.message_type
                else getattr(message, required)
            )
    return Compiled.of_code(**values) if name == "Compiled" else _CLASSES[name](**values)


def seconds(duration: Duration) -> float:
    return duration.seconds + duration.nanos / 1e9


@functools.cache
def _setters(descriptor: Any) -> list[tuple[str, Setter, object]]:
    """Each field's name, how to set it, and a value that needs no setting."""
    return [
        (field.name, _setter(field), () if _is_repeated(field) else None)
        for field in descriptor.fields
        if field.full_name != "evalfleet.v1.JobSpec.wrapped"
    ]


def _setter(field: Any) -> Setter:
    if field.name == "recorders":
        return lambda message, name, names: _extend(
            message, name, [one for one in names if one in _NAMED_RECORDERS]
        )
    if field.enum_type:
        numbers = {word: number for number, word in _words(field.enum_type).items()}
        return lambda message, name, word: setattr(message, name, numbers[word])
    if _is_repeated(field):
        return _add_each if field.message_type else _extend
    if field.message_type:
        return lambda message, name, value: encode(value, getattr(message, name)).SetInParent()
    return setattr


def _add_each(message: Message, name: str, records: Any) -> None:
    for record in records:
        encode(record, getattr(message, name).add())


def _extend(message: Message, name: str, values: Any) -> None:
    getattr(message, name).extend(values.tolist() if hasattr(values, "tolist") else values)


@functools.cache
def _getters(descriptor: Any) -> dict[Any, tuple[str, Getter | None]]:
    return {field: (field.name, _getter(field)) for field in descriptor.fields}


def _getter(field: Any) -> Getter | None:
    if enum := field.enum_type:
        words = _words(enum)

        def word_of(number: int) -> str:
            if number not in words:
                raise checks.invalid(field.name, f"one of {', '.join(enum.values_by_name)}", number)
            return words[number]

        return word_of
    if _is_repeated(field):
        return (lambda items: tuple(map(decode, items))) if field.message_type else tuple
    return decode if field.message_type else None


def _is_repeated(field: Any) -> bool:
    """protobuf 5 has no `is_repeated`, and 7 has no `label`."""
    return isinstance(field.default_value, list)


def _words(enum: Any) -> dict[int, str]:
    prefix = re.sub(r"(?<=.)(?=[A-Z])", "_", enum.name).upper() + "_"
    return {value.number: value.name.removeprefix(prefix).lower() for value in enum.values}


@functools.cache
def _required(message: str) -> list[str]:
    return [
        field.name
        for field in dataclasses.fields(_CLASSES[message])
        if field.default is field.default_factory is dataclasses.MISSING
    ]
