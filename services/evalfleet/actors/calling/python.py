"""The user's own Python: a function, an object with `predict()`, or a network."""

import inspect
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from evalfleet.actors.actor import Noise
from evalfleet.actors.calling.actor import Act, BadAction, CallingActor, cannot_sample, layer_with
from evalfleet.actors.calling.copies import Copies
from evalfleet.actors.calling.network_io import NetworkIO
from evalfleet.code import classes
from evalfleet.code.opening import Pickles
from evalfleet.policies.own import Pickled, can_act
from evalfleet.spec import checks
from evalfleet.spec.weights import Matrix

if TYPE_CHECKING:
    from evalfleet.actors.calling.module import CalledModule


class PythonActor(CallingActor):
    def __init__(self, policy: Pickled, io: NetworkIO, sampled: bool) -> None:
        self._copies, self._num_params = Copies(Pickles(policy.pickles)), policy.num_params
        self._io, self._sampled = io, sampled
        self._stateless: dict[int, CalledModule] = {}  # The latest, which needs no fresh copy

    def prepare(self, row: Matrix) -> None:
        self._copies.prepare(self._place(row))

    def finish(self) -> None:
        self._copies.check()

    def begin(self, row: Matrix, noise: Noise, env: Any) -> Act:
        if (place := self._place(row)) in self._stateless:
            return self._stateless[place].begin(row, noise)
        policy, io = self._copies.take(place, getattr(env, classes.ATTRIBUTE, {})), self._io
        if self._num_params and not can_act(policy := policy(row[: self._num_params].copy())):
            expected = "it to return a function, an object with predict() or a torch module"
            raise BadAction(str(checks.invalid("build", expected, policy)))
        if callable(reset := getattr(policy, "reset", None)):
            reset()
        torch = sys.modules.get("torch")
        if callable(getattr(policy, "predict", None)):
            act = self._predicting(policy.predict, env)
        elif torch and isinstance(policy, torch.nn.Module):
            return self._module(policy, place).begin(row, noise)
        elif not callable(policy):  # As neat-python's networks have it
            inputs, action_of = io.inputs(row), io.actions(noise)
            return lambda seen: action_of(np.array(policy.activate(inputs(seen).tolist()), float))
        elif self._sampled:
            raise cannot_sample("a function")
        else:
            act = policy
        check = io.check
        if io.is_preprocessed:
            inputs = io.inputs(row)
            return io.exploring(lambda seen: check(act(inputs(seen))), noise)
        return io.exploring(lambda seen: check(act(seen)), noise)

    def _place(self, row: Matrix) -> int:
        return 0 if self._num_params or len(self._copies) == 1 else int(row[0])

    def _predicting(self, predict: Callable[..., Any], env: Any) -> Act:
        """It is given those of Stable-Baselines3's arguments that it takes."""
        parameters = inspect.signature(predict).parameters
        takes_any = any(one.kind == one.VAR_KEYWORD for one in parameters.values())
        offered = {
            "state": None,
            "episode_start": np.array([True]),
            "deterministic": not self._sampled,
        }
        arguments = {
            name: value for name, value in offered.items() if takes_any or name in parameters
        }
        if self._sampled and "deterministic" not in arguments:
            raise cannot_sample("a predict() with no argument `deterministic`")
        masking = layer_with(env, "action_masks") if "action_masks" in parameters else None
        game = layer_with(env, "begins_life") if "episode_start" in arguments else None
        gives_pair = arguments or not isinstance(self._io.spaces.action, spaces.Tuple)

        def act(observation: Any) -> Any:
            if masking is not None:
                arguments["action_masks"] = masking.action_masks()
            if game and game.begins_life:
                arguments["episode_start"] = np.array([True])
            action = predict(observation, **arguments)
            if "episode_start" in arguments:
                arguments["episode_start"] = np.array([False])
            if gives_pair and type(action) is tuple and len(action) == 2:
                action, state = action
                if "state" in arguments:
                    arguments["state"] = state
            return action

        return act

    def _module(self, module: Any, place: int) -> "CalledModule":
        from evalfleet.actors.calling.module import CalledModule

        called = CalledModule(module, self._io, self._sampled)
        if called.is_stateless and not self._num_params and not hasattr(module, "reset"):
            self._stateless = {place: called}
            self._copies.forget()
        return called
