"""A model as one safetensors file: the weights as a tensor, and the rest as JSON in its header."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from google.protobuf import json_format

from evalfleet.importers.files import File, as_path, check_version, reading, replacing
from evalfleet.importers.kinds import Kind, check_kind
from evalfleet.policies.own import checked_data
from evalfleet.spec import checks
from evalfleet.spec.errors import CheckpointError
from evalfleet.spec.policy import Policy
from evalfleet.spec.weights import Matrix, as_matrix
from evalfleet.v1 import policy_pb2
from evalfleet.wire import records

FORMAT, FORMAT_VERSION = "evalfleet", "1"


def save_model(
    path: File, policy: Policy, weights: Any, metadata: Mapping[str, Any] | None = None
) -> None:
    """Write a policy, with its statistics, and one row of weights. Never leaves half a file.

    Raises:
        InvalidJobError: An argument is wrong.
        CheckpointError: The file cannot be written.
    """
    checked_data(policy, "a model file")
    row = _one_row(weights)
    header = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "policy": json_format.MessageToJson(
            records.encode(policy, policy_pb2.Policy()),
            indent=None,
            preserving_proto_field_name=True,
        ),
        "metadata": _metadata_json({} if metadata is None else metadata),
    }
    header["sha256"] = _checksum(header, row)
    with replacing(as_path("path", path)) as draft:
        draft.write_bytes(_in_order(safetensors.numpy.save({"weights": row}, header)))


def load_model(path: File) -> tuple[Policy, Matrix, dict[str, Any]]:
    """The policy, the `(n,)` weights and the metadata that `save_model` wrote.

    Raises:
        CheckpointError: The file is damaged, of another kind, or from a later release.
    """
    path = as_path("path", path)
    check_kind(path, expected := "a model in a safetensors file", Kind.SAFETENSORS)
    with reading(path, expected):
        with safetensors.safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            _check_format(header)
            row = _one_row(file.get_tensor("weights"))
        if header["sha256"] != _checksum(header, row):
            raise CheckpointError("the contents do not match their checksum: the file is damaged")
        policy = records.decode(json_format.Parse(header["policy"], policy_pb2.Policy()))
        if policy is None:
            raise checks.invalid("policy", "an architecture", header["policy"])
        return checked_data(policy, "a model file"), row, dict(json.loads(header["metadata"]))


def _in_order(file: bytes) -> bytes:
    """safetensors shuffles its header's keys, and equal models should be equal files."""
    end = 8 + int.from_bytes(file[:8], "little")
    header = json.dumps(json.loads(file[8:end]), sort_keys=True, separators=(",", ":"))
    return file[:8] + header.encode().ljust(end - 8) + file[end:]


def _check_format(header: Mapping[str, str]) -> None:
    if header.get("format") != FORMAT:
        raise CheckpointError("expected a file from save_model, got tensors with no policy")
    check_version(header.get("format_version"), FORMAT_VERSION)


def _one_row(weights: Any) -> Matrix:
    matrix = as_matrix(weights)
    if len(matrix) != 1:
        raise checks.invalid("weights", "one candidate, shape (n,)", matrix.shape)
    return matrix.reshape(-1)


def _metadata_json(metadata: object) -> str:
    def plain(value: object) -> object:
        if not isinstance(value, np.generic):
            raise TypeError
        return value.item()

    try:
        if isinstance(metadata, Mapping) and all(isinstance(key, str) for key in metadata):
            return json.dumps(dict(metadata), default=plain)
    except (TypeError, ValueError, RecursionError):
        pass
    raise checks.invalid("metadata", "a dict of names and values that JSON can hold", metadata)


def _checksum(header: Mapping[str, str], row: Matrix) -> str:
    return hashlib.sha256((header["policy"] + header["metadata"]).encode() + row.data).hexdigest()
