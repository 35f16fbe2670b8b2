"""The jobs of a chaos run, each with what an undisturbed run gives on each version."""

import dataclasses

import numpy as np

import evalfleet as ef
from tests.chaos.versions import ANY_VERSION, VERSIONED, VERSIONS
from tests.support.cluster import HAZARDS

# Environment, policy, candidates, options
KINDS = [
    ("CartPole-v1", ef.MLP(hidden=[8]), 500, {"episodes": 20}),
    ("Pendulum-v1", ef.CTRNN(4, noise=0.1), 100, {"episodes": 5, "independent_seeds": True}),
    ("Acrobot-v1", ef.MLP(), 6, {"episodes": 4, "max_steps": 100, "engine": "gymnasium"}),
    ("hazard/Wide-v0", ef.MLP(), 30, {"env_kwargs": {"inputs": 20_000}}),  # It is uploaded.
    (VERSIONED, ef.MLP(), 20, {"episodes": 4, "env_kwargs": {"seconds": 0.01}}),
    (VERSIONED, ef.MLP(), 3, {"env_kwargs": {"seconds": 0.3}}),
    (VERSIONED, ef.MLP(), 1, {"steps": 40, "env_kwargs": {"seconds": 0.01}}),
]
# Only a result's `software` may differ between a service and `local()`.
FIELDS = [field.name for field in dataclasses.fields(ef.Result) if field.name != "software"]


@dataclasses.dataclass
class Case:
    """`expected` has a result for each version, or one under None if versions do not matter."""

    arguments: tuple
    options: dict
    expected: dict[int | None, ef.Result]

    def differences(self, result, status):
        """By version. A result that is right has none on one of them."""
        return {
            version: self._differences(result, status, expected)
            for version, expected in self.expected.items()
        }

    def _differences(self, result, status, expected):
        found = [n for n in FIELDS if _bits(getattr(result, n)) != _bits(getattr(expected, n))]
        counts = expected.returns.size, expected.lengths.sum()
        # A job with a budget of steps also counts the episodes that it played beyond that.
        if (
            status
            and "steps" not in self.options
            and (status.episodes_done, status.steps) != counts
        ):
            found.append("its counts")
        return found


def undisturbed_cases(seed):
    rng, cases = np.random.default_rng(seed), []
    with ef.local(1, [HAZARDS, "tests.chaos.versions"]) as fleet:
        for number, (env, policy, candidates, options) in enumerate(KINDS * 2):
            options = options | {"seed": number}
            if env == VERSIONED:
                weights = rng.standard_normal((candidates, 2))
                expected = {v: _on_version(fleet, v, policy, weights, options) for v in VERSIONS}
            else:
                size = fleet.num_params(env, policy, env_kwargs=options.get("env_kwargs"))
                weights = rng.standard_normal((candidates, size))
                expected = {None: fleet.evaluate(env, policy, weights, **options)}
            cases.append(Case((env, policy, weights), options, expected))
    return cases


def _on_version(fleet, version, policy, weights, options):
    options = options | {"env_kwargs": {"version": version}}
    result = fleet.evaluate(ANY_VERSION, policy, weights, **options)
    return dataclasses.replace(result, fallback=result.fallback.replace(ANY_VERSION, VERSIONED))


def _bits(value):
    return value.tobytes() if isinstance(value, np.ndarray) else value
