"""`evalfleet check --device`: each way of using a GPU plays a few steps, beside the CPU."""

import time
from importlib.util import find_spec
from typing import Any, NamedTuple

import click
import gymnasium
import numpy as np
from numpy.typing import NDArray

from evalfleet.cli.output import echo
from evalfleet.client import Fleet, local
from evalfleet.policies import CNN, GRU, MLP
from evalfleet.spec.errors import EvalfleetError, how_to_install
from evalfleet.spec.policy import Policy

CANDIDATES, EPISODES, STEPS = 2, 4, 5
TOLERANCE = 1e-4  # TF32 would miss it.


class Noise(gymnasium.Env[Any, Any]):
    """Shows random images, and pays its action."""

    observation_space = gymnasium.spaces.Box(0, 255, (4, 36, 36), np.uint8)
    action_space = gymnasium.spaces.Box(-1e6, 1e6, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self._image(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return self._image(), float(action[0]), False, False, {}

    def _image(self) -> NDArray[np.uint8]:
        return self.np_random.integers(0, 256, (4, 36, 36), np.uint8)


class Trial(NamedTuple):
    title: str
    engine: str
    engine_on_cpu: str
    env: Any
    policy: Policy


TRIALS = (
    Trial("The torch engine", "torch", "gymnasium", "Pendulum-v1", GRU(8)),
    Trial("Pixels", "torch", "torch", Noise, CNN(hidden=(32,))),
    Trial("CUDA rollouts", "compiled", "compiled", "Pendulum-v1", MLP((8,))),
    Trial("MuJoCo Warp", "warp", "compiled", "Hopper-v5", MLP((8,))),
)


def check_device(device: str) -> None:
    """Raises ConfigurationError if the device cannot be used at all."""
    failed = []
    with local(0, device=device) as fleet, local(0) as on_cpu:
        echo(f"The driver and torch work on {device}.")
        for trial in TRIALS:
            if trial.engine == "warp" and not all(map(find_spec, ("warp", "mujoco_warp"))):
                echo(f"{trial.title}: not checked, as it is missing. {how_to_install('warp')}")
                continue
            try:
                echo(f"{trial.title}: {_compare(trial, fleet, on_cpu)}.")
            except EvalfleetError as error:
                failed.append(trial.title)
                echo(f"{trial.title}: FAILED. {error}")
    if failed:
        raise click.ClickException(f"device {device}: these do not work: {', '.join(failed)}")


def _compare(trial: Trial, fleet: Fleet, on_cpu: Fleet) -> str:
    _, engine, engine_on_cpu, env, policy = trial
    began, shape = time.monotonic(), (CANDIDATES, on_cpu.num_params(env, policy))
    weights = 0.1 * np.random.default_rng(0).standard_normal(shape)
    options: Any = {"episodes": EPISODES, "max_steps": STEPS, "max_batch": CANDIDATES * EPISODES}
    got = fleet.evaluate(env, policy, weights, engine=engine, **options)  # type: ignore[arg-type]
    expected = on_cpu.evaluate(env, policy, weights, engine=engine_on_cpu, **options)  # type: ignore[arg-type]
    difference = np.max(abs(got.returns - expected.returns) / (1 + abs(expected.returns)))
    if not difference <= TOLERANCE:
        raise EvalfleetError(
            f"expected returns within {TOLERANCE} of the CPU's, got {difference:.2g}"
        )
    return f"within {difference:.1g} of the CPU, in {time.monotonic() - began:.1f} s"
