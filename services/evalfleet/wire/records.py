"""Converts between a dataclass and the message whose fields have the same names.

So a new option is one line in each, and there is no third list to keep in step.
"""

import dataclasses
import functools
import math
import re
from datetime import UTC
from typing import Any, TypeVar

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message

from evalfleet.core import checks
from evalfleet.core.atari import Atari
from evalfleet.core.bookmark import Bookmark
from evalfleet.core.info import InfoValue
from evalfleet.core.lineage import Lineage
from evalfleet.core.models import ModelVersion, Score
from evalfleet.core.result import Failure
from evalfleet.core.spec import JobSpec
from evalfleet.core.statistics import Summary
from evalfleet.core.status import EvaluatorStatus, FleetStatus, JobStatus, PoolStatus
from evalfleet.policies import CNN, CTRNN, GRU, LSTM, MLP, Elman, Mask, TorchModule
from evalfleet.policies.team import Member, Team
from evalfleet.policies.wrappers import Contextual, Gaussian, Normalized

M = TypeVar("M", bound=Message)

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
}
_CLASSES: dict[str, type] = {
    "Atari": Atari,
    "Bookmark": Bookmark,
    "Cnn": CNN,
    "Contextual": Contextual,
    "Ctrnn": CTRNN,
    "Elman": Elman,
    "Evaluator": EvaluatorStatus,
    "Failure": Failure,
    "Gaussian": Gaussian,
    "GetStatusResponse": FleetStatus,
    "Gru": GRU,
    "InfoValue": InfoValue,
    "Job": JobStatus,
    "JobSpec": JobSpec,
    "Lineage": Lineage,
    "Lstm": LSTM,
    "Mask": Mask,
    "Member": Member,
    "Mlp": MLP,
    "ModelVersion": ModelVersion,
    "Normalized": Normalized,
    "Pool": PoolStatus,
    "Score": Score,
    "Summary": Summary,
    "Team": Team,
}


def encode(record: Any, message: M) -> M:
    """Fill in `message` from `record`, and give it back."""
    target: Any = message
    match message.DESCRIPTOR.name:
        case "Duration":
            target.FromNanoseconds(math.ceil(record * 1e9))
        case "Timestamp":
            target.FromDatetime(record)
        case "Policy":
            kind = next(name for cls, name in _POLICIES.items() if isinstance(record, cls))
            encode(record, getattr(message, kind))
        case _:
            for field in message.DESCRIPTOR.fields:
                if (value := getattr(record, field.name)) is not None:
                    _set(message, field, value)
    return message


def decode(message: Message) -> Any:
    """A field that is not set takes the dataclass's default. Raises InvalidJobError."""
    source: Any = message
    match name := message.DESCRIPTOR.name:
        case "Duration":
            return seconds(source)
        case "Timestamp":
            return source.ToDatetime(UTC)
        case "Policy":
            kind = message.WhichOneof("kind")
            return decode(getattr(message, kind)) if kind else None
    values = {field.name: _get(field, value) for field, value in message.ListFields()}
    if name == "TorchModule":
        return TorchModule.from_json(**values)
    if name == "Cnn":  # An empty list means no layers, not the usual ones.
        values = dict.fromkeys(("channels", "kernels", "strides", "hidden"), ()) | values
    for required in _required(name):
        if required not in values:
            field = message.DESCRIPTOR.fields_by_name[required]
            values[required] = (
                ()
                if field.is_repeated
                else None
                if field.message_type
                else getattr(message, required)
            )
    return _CLASSES[name](**values)


def seconds(duration: Duration) -> float:
    return duration.seconds + duration.nanos / 1e9


def _set(message: Message, field: Any, value: Any) -> None:
    if field.enum_type:
        setattr(message, field.name, _prefix(field.enum_type.name) + value.upper())
    elif field.is_repeated and field.message_type:
        for item in value:
            encode(item, getattr(message, field.name).add())
    elif field.is_repeated:
        getattr(message, field.name).extend(value.tolist() if hasattr(value, "tolist") else value)
    elif field.message_type:
        encode(value, getattr(message, field.name)).SetInParent()
    else:
        setattr(message, field.name, value)


def _get(field: Any, value: Any) -> Any:
    if enum := field.enum_type:
        if value not in enum.values_by_number:
            raise checks.invalid(field.name, f"one of {', '.join(enum.values_by_name)}", value)
        return enum.values_by_number[value].name.removeprefix(_prefix(enum.name)).lower()
    if field.is_repeated:
        return tuple(map(decode, value)) if field.message_type else tuple(value)
    return decode(value) if field.message_type else value


@functools.cache
def _prefix(enum: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "_", enum).upper() + "_"


@functools.cache
def _required(message: str) -> list[str]:
    return [
        field.name
        for field in dataclasses.fields(_CLASSES[message])
        if field.default is field.default_factory is dataclasses.MISSING
    ]
