"""Turns the arguments of a call into what a back end takes."""

import copy
import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple, cast

import numpy as np

from evalfleet.client import environment
from evalfleet.client import weights as given
from evalfleet.client.backend import Backend
from evalfleet.client.job import warn
from evalfleet.code import packing, registrations
from evalfleet.importers import load
from evalfleet.importers.zoo.atari import usual_wrappers
from evalfleet.policies import MLP, Custom
from evalfleet.policies.network import Architecture
from evalfleet.policies.own import Callables, Pickled, as_policy, name_of
from evalfleet.policies.team import Member, Team
from evalfleet.policies.wrappers import Normalized, Wrapper, find
from evalfleet.populations.population import end_to_end
from evalfleet.spec import checks
from evalfleet.spec.agent import TrainedAgent
from evalfleet.spec.job import check_size
from evalfleet.spec.models import Reference
from evalfleet.spec.options import JobSpec, Options
from evalfleet.spec.policy import Policy
from evalfleet.spec.weights import Matrix

# An id, or a class or a function that builds an environment
Env = str | Callable[..., Any] | None
# Any of these, or an object with `predict()`
AnyPolicy = Policy | TrainedAgent | str | Callable[..., Any] | Sequence[Any] | Any

_SEEDS, _SCALARS = ("seed", "seeds"), (int, float, bool, str, type(None))
_STATISTICS_LEFT_OUT = (
    "the model was trained with VecNormalize, and its predict() is given raw observations. Wrap it "
    "as evalfleet.Normalized(model, obs_rms.mean, obs_rms.var)"
)


class Call(NamedTuple):
    """A call's arguments, with its policy as a job carries it.

    `policy` is a version's name, if that stands for the policy and the weights.
    """

    env: Env
    policy: Policy | str
    weights: Any
    options: Options
    backend: Backend

    @classmethod
    def of(
        cls,
        env: Env,
        policy: AnyPolicy,
        weights: Any,
        options: Options,
        backend: Backend,
    ) -> "Call":
        if isinstance(agent := as_agent(policy), TrainedAgent):
            merged = agent.options | {k: v for k, v in options.items() if v is not None}
            policy, options = (
                agent.policy,
                cast(Options, merged | usual_wrappers(env, agent.policy, merged)),
            )
            weights = agent.weights if weights is None else weights
        if isinstance(policy, str) and weights is None:
            return cls(env, policy, None, options, backend)
        whole = Callables.of_list(policy) if isinstance(policy, list | tuple) else as_policy(policy)
        if not whole.takes_weights():
            if weights is not None:
                expected = "none, since the policy acts as it is (evalfleet.Custom takes rows)"
                raise checks.invalid("weights", expected, weights)
            weights = np.arange(len(whole.items) if isinstance(whole, Callables) else 1)[:, None]
        return cls(env, _pickled(whole, backend.env_modules), weights, options, backend)

    def spec(self, **more: Any) -> JobSpec:
        env, options, modules = self.env, self.options, self.backend.env_modules
        if callable(env) and options.get("atari") is not None:
            expected = "none with a class or a function (wrappers has AtariPreprocessing)"
            raise checks.invalid("atari", expected, options["atari"])
        if callable(env):
            more["env_factory"], options = environment.pack(env, options, modules)
            env = name_of(env)
        elif self.backend.sends_ids and isinstance(env, str) and registrations.is_own(env):
            make = partial(registrations.make, env)
            more["env_factory"], options = environment.pack(make, options, modules)
        elif hasattr(env, "step"):
            expected = "its class, or a function that builds it, since each episode needs its own"
            raise checks.invalid("env", expected, env)
        # A version's own policy replaces this one when the job is accepted.
        policy = MLP() if isinstance(self.policy, str) else self.policy
        if (
            type(env) is str
            and not more
            and _is_worth_keeping(policy, others := _unseeded(options))
        ):
            return _kept_spec(env, policy, **others).reseeded(*map(options.get, _SEEDS))
        return JobSpec.from_options(env, policy, options, **more)  # type: ignore[arg-type]

    def request(self, collect: bool = False) -> tuple[JobSpec, Matrix | Reference | None]:
        spec = self.spec(collect=True) if collect else self.spec()
        if isinstance(self.policy, str):
            return spec, Reference.parse(self.policy)
        if self.weights is None and spec.code:
            raise checks.invalid("weights", "a row of num_params numbers for each candidate", None)
        if populations := given.populations(spec.policy, self.weights):
            lineages, origin = end_to_end(populations)
            spec = replace(spec, lineages=lineages)
            check_size(spec, len(lineages[0]))
            return spec, origin
        return spec, given.matrix(spec.policy, self.weights, partial(check_size, spec))


@lru_cache(16, typed=True)
def _kept_spec(env: str, policy: Policy, /, **options: Any) -> JobSpec:
    """A loop makes the same call again and again, but for its seeds and weights."""
    return JobSpec.from_options(env, policy, cast(Options, options))


def _unseeded(options: Options) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in _SEEDS}


def _is_worth_keeping(policy: Policy, options: dict[str, Any]) -> bool:
    is_small = isinstance(policy, Architecture) and not policy.code()
    is_small = is_small and not getattr(policy, "origin_json", "")  # Its `==` overlooks that.
    return is_small and all(type(value) in _SCALARS for value in options.values())


def as_agent(policy: AnyPolicy) -> Any:
    """A file is loaded. Anything else stays as it is."""
    is_file = isinstance(policy, str) and policy.lower().endswith((".onnx", ".safetensors", ".zip"))
    return load(policy) if is_file or isinstance(policy, os.PathLike) else policy  # type: ignore[arg-type]


def _pickled(policy: Policy, env_modules: Collection[str], is_normalized: bool = False) -> Policy:
    """The user's Python is copied now, so that nothing it does later changes the job."""
    match policy:
        case Custom(build, num_params):
            return Pickled(packing.pack("build", [build], env_modules), name_of(build), num_params)
        case Callables(items):
            if not is_normalized:
                _check_statistics(items)
            return Pickled(packing.pack("policy", items, env_modules), name_of(items[0]))
        case Wrapper(inner) if isinstance(policy.leaves()[0], Custom | Callables):
            is_normalized = is_normalized or bool(find(policy, Normalized))
            checks.set_fields(
                outer := copy.copy(policy), policy=_pickled(inner, env_modules, is_normalized)
            )
            return outer
        case Team(members):
            return Team(tuple(Member(m.agent, _pickled(m.policy, env_modules)) for m in members))
    return policy


def _check_statistics(items: Sequence[Any]) -> None:
    for item in items:
        if getattr(getattr(item, "_vec_normalize_env", None), "norm_obs", False):
            return warn([_STATISTICS_LEFT_OUT])
