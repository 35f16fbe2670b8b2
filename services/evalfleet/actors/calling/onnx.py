"""An ONNX model on ONNX Runtime. It is given one observation, so no batch can change its bits."""

from typing import Any

import numpy as np
import onnxruntime

from evalfleet.actors.actor import Noise
from evalfleet.actors.calling import onnx_inputs
from evalfleet.actors.calling.actor import Act, CallingActor
from evalfleet.actors.calling.network_io import NetworkIO
from evalfleet.policies.onnx.graph import Graph
from evalfleet.spec.errors import InvalidJobError
from evalfleet.spec.weights import Matrix


class OnnxActor(CallingActor):
    """Raises InvalidJobError if the model does not run, or does not fit the spaces."""

    def __init__(self, graph: Graph, io: NetworkIO) -> None:
        self._graph, self._io = graph, io
        self._inputs = onnx_inputs.match(graph.inputs, io)
        self._row = np.empty(0, np.float32)
        self._outputs: Any = None
        try:
            self.prepare(np.zeros(graph.num_params, np.float32))
        except Exception as error:
            raise InvalidJobError(f"policy: ONNX Runtime cannot run the model: {error}") from None
        try:
            outputs = self._bind()
        except Exception:  # Zeros may be at fault. If not, each episode says so.
            return
        if misfit := io.misfit(outputs):
            raise InvalidJobError(misfit)

    def prepare(self, row: Matrix) -> None:
        """Each row has a session of its own. Weights that come with a call round otherwise."""
        if np.array_equal(row := row[: self._graph.num_params], self._row):
            return
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # What goes wrong is raised too.
        model = self._graph.with_weights(row)
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self._row, self._outputs = row.copy(), None

    def begin(self, row: Matrix, noise: Noise, env: Any) -> Act:
        run, action_of = self._session.run_with_iobinding, self._io.actions(noise)
        feeds = [(one.values, one.reader(row)) for one in self._inputs]

        def act(observation: Any) -> Any:
            for values, read in feeds:
                values[...] = read(observation)
            if self._outputs is None:
                self._outputs = self._bind()
            run(self._binding)
            return action_of(self._outputs)

        return act

    def _bind(self) -> Any:
        """With its arrays bound once, a call takes half the time. A run tells their shapes."""
        output = self._session.run(None, {one.name: one.values for one in self._inputs})[0].copy()
        self._binding = binding = self._session.io_binding()
        for one in self._inputs:
            binding.bind_input(one.name, *_place_of(one.values))
        binding.bind_output(self._graph.model.graph.output[0].name, *_place_of(output))
        return output.reshape(-1)[: output.size // self._inputs[0].batch]


def _place_of(values: Any) -> tuple[Any, ...]:
    return "cpu", 0, values.dtype, values.shape, values.ctypes.data
