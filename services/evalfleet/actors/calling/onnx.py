"""An ONNX model on ONNX Runtime. It is given one observation, so no batch can change its bits."""

from typing import Any

import numpy as np
import onnxruntime

from evalfleet.actors.actor import Noise
from evalfleet.actors.calling import onnx_inputs
from evalfleet.actors.calling.actor import Act, BadAction, CallingActor, layer_with
from evalfleet.actors.calling.network_io import NetworkIO
from evalfleet.policies.onnx.graph import Graph
from evalfleet.spec import checks
from evalfleet.spec.errors import InvalidJobError
from evalfleet.spec.weights import Matrix


class OnnxActor(CallingActor):
    """Raises InvalidJobError if the model does not run, or does not fit the spaces."""

    def __init__(self, graph: Graph, io: NetworkIO) -> None:
        self._graph, self._io = graph, io
        self._inputs = onnx_inputs.match(graph.inputs, io)
        self._fed = {one.name: one.values for one in self._inputs}
        for value in filter(None, [*(value for value, _ in graph.states), graph.masks]):
            self._fed[value.name] = onnx_inputs.zeros(value)
        # Each state, and the place of the next.
        self._states = {
            output: (self._fed[value.name], np.zeros_like(self._fed[value.name]))
            for value, output in graph.states
        }
        if graph.masks and (epsilon := io.sized.interface.controls[0].epsilon):
            raise checks.invalid("epsilon", "0, since a random action may be masked", epsilon)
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
        if masks := self._graph.masks:
            feeds.append((self._fed[masks.name], _mask_reader(env, self._fed[masks.name])))

        def act(observation: Any) -> Any:
            for values, read in feeds:
                values[...] = read(observation)
            if self._outputs is None:
                self._outputs = self._bind()
            run(self._binding)
            return action_of(self._outputs)

        return self._remembering(act, env) if self._states else act

    def _remembering(self, act: Act, env: Any) -> Act:
        game, states = layer_with(env, "begins_life"), self._states.values()
        for _, following in states:
            following[...] = 0

        def act_on_state(observation: Any) -> Any:
            for state, following in states:
                state[...] = 0 if game and game.begins_life else following
            return act(observation)

        return act_on_state

    def _bind(self) -> Any:
        """With its arrays bound once, a call takes half the time. A run tells their shapes."""
        output = self._session.run([self._graph.output], self._fed)[0].copy()
        self._binding = binding = self._session.io_binding()
        for name, values in self._fed.items():
            binding.bind_input(name, *_place_of(values))
        binding.bind_output(self._graph.output, *_place_of(output))
        for name, (_, following) in self._states.items():
            binding.bind_output(name, *_place_of(following))
        return output.reshape(-1)[: output.size // self._inputs[0].batch]


def _mask_reader(env: Any, room: Any) -> Act:
    if (layer := layer_with(env, "action_masks")) is None:
        raise BadAction(
            "the policy masks its actions, so it expected an environment with a method "
            "action_masks(), and got none. If training added one with ActionMasker, pass a "
            "function that builds the environment with it"
        )
    return lambda _: np.reshape(layer.action_masks(), room.shape)


def _place_of(values: Any) -> tuple[Any, ...]:
    return "cpu", 0, values.dtype, values.shape, values.ctypes.data
