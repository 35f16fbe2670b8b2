"""Matches an ONNX model's inputs to an observation."""

import math
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import onnx
from gymnasium import spaces

from evalfleet.actors.calling.network_io import NetworkIO
from evalfleet.policies.onnx.graph import shape_of
from evalfleet.spec import checks
from evalfleet.spec.weights import Matrix


class Input:
    """It takes the whole observation, or the part of a Dict under `key`.

    Attributes:
        values: Room for it. If the model's batch has a fixed size, each row holds the observation.
        batch: The number of those rows.
    """

    def __init__(self, value: onnx.ValueInfoProto, io: NetworkIO, key: str | None) -> None:
        self.name, self._io, self._key, declared = value.name, io, key, shape_of(value)
        self._space = space = io.spaces.observation if key is None else io.spaces.observation[key]
        is_choice = isinstance(space, spaces.Discrete) and not io.is_preprocessed
        is_choice = is_choice and not getattr(io.sized.policy, "origin_json", "")
        self._is_number = is_choice and math.prod(declared[1:]) == 1  # And not one-hot
        self._given = given = self._shape_given()
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        batch, *each = declared or (1, *given)
        fitting = [shape for shape in (given, (math.prod(given),)) if _fits(each, shape)]
        if fitting:
            self.batch, self.values = batch or 1, np.zeros((batch or 1, *fitting[0]), dtype)
        elif declared == given:  # It was exported with no batch.
            self.batch, self.values = 1, np.zeros(given, dtype)
        else:
            field = f"policy: the model's input {self.name!r:.60}"
            raise checks.invalid(field, f"a batch of observations of shape {given}", tuple(each))

    def reader(self, row: Matrix) -> Callable[[Any], Any]:
        """From an observation to what `values` can be set to."""
        read, given = self._reader(row), self._given
        if self.values.shape[self.values.ndim - len(given) :] == given:
            return read
        return lambda observation: np.ravel(read(observation))

    def _reader(self, row: Matrix) -> Callable[[Any], Any]:
        key, space = self._key, self._space
        if key is None:
            return np.asarray if self._is_number else self._io.inputs(row)
        if self._is_number or isinstance(space, spaces.Box):
            return itemgetter(key)
        return lambda observation: spaces.flatten(space, observation[key])

    def _shape_given(self) -> tuple[int, ...]:
        if self._is_number:
            return ()
        if self._key is None:
            self._io.sized.interface.check_flat()
            return self._io.sized.interface.shape
        is_box = isinstance(self._space, spaces.Box)
        return self._space.shape if is_box else (spaces.flatdim(self._space),)


def match(values: Sequence[onnx.ValueInfoProto], io: NetworkIO) -> list[Input]:
    names, space = [value.name for value in values], io.spaces.observation
    keys = space.spaces if isinstance(space, spaces.Dict) and not io.is_preprocessed else ()
    if names and {*names} <= {*keys}:
        return [Input(value, io, value.name) for value in values]
    if len(names) != 1:
        expected = "a model with one input, or with inputs named for the keys of a Dict observation"
        raise checks.invalid("policy", expected, names)
    return [Input(values[0], io, None)]


def zeros(value: onnx.ValueInfoProto) -> Any:
    """Room for an input, with each open size taken as 1."""
    dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
    return np.zeros([size or 1 for size in shape_of(value)], dtype)


def _fits(declared: Sequence[int], shape: tuple[int, ...]) -> bool:
    sizes = zip(declared, shape, strict=False)
    return len(declared) == len(shape) and all(own in (0, size) for own, size in sizes)
