"""A device plays a job only once a few steps on it have agreed with the CPU's kernels.

Those have been checked against Gymnasium in their turn.
"""

import weakref
from dataclasses import replace

import numpy as np

from evalfleet.actors.kernels.exploration import first_noise
from evalfleet.actors.sizing import SizedPolicy
from evalfleet.devices.device import Device, OutOfMemory
from evalfleet.devices.retries import retry
from evalfleet.envs.compiled.checked import CompiledEnv
from evalfleet.envs.compiled.dynamics import Doubles
from evalfleet.envs.environment import Environment
from evalfleet.rollout.compiled.loop import CompiledLoop
from evalfleet.rollout.cuda.loop import CudaLoop
from evalfleet.rollout.loop import Recording
from evalfleet.spec.episodes import Episodes
from evalfleet.spec.errors import Unsupported
from evalfleet.spec.heartbeat import Heartbeat
from evalfleet.spec.job import Batch
from evalfleet.spec.options import Setup
from evalfleet.spec.samples import Columns

STEPS = 2  # A memory takes part, and a difference in the last bit has no time to grow.

_passed: weakref.WeakKeyDictionary[CompiledEnv, set[object]] = weakref.WeakKeyDictionary()


def check_against_cpu(
    kind: type[CudaLoop],
    setup: Setup,
    environment: Environment,
    env: CompiledEnv,
    sized: SizedPolicy,
    device: Device,
    heartbeat: Heartbeat,
) -> None:
    """Raises Unsupported unless the returns and the last observations agree."""
    if (key := (kind, sized.policy)) in _passed.setdefault(env, set()):
        return
    count, least, tolerance = kind.CHECK
    setup = replace(setup, episode_timeout=None, max_batch=None)
    parts = setup, environment, env.scattered(), sized
    on_device, on_cpu = kind(*parts, device), CompiledLoop(*parts)
    try:
        got = retry(lambda: play(on_device, setup, sized, count, heartbeat), heartbeat.busy)
    except OutOfMemory as error:
        raise Unsupported(f"the device has no memory for {count} episodes: {error}") from None
    expected = play(on_cpu, setup, sized, count, heartbeat)
    close = np.isclose(got, expected, tolerance, tolerance, equal_nan=True)
    if (agreeing := close.all(axis=1).sum()) < least:
        episode, place = np.argwhere(~close)[0]
        what = f"observation[{place - 1}]" if place else "return"
        raise Unsupported(
            f"only {agreeing} of {count} short episodes on the device agreed with the CPU's. "
            f"One's {what} was {got[episode, place]:.7g}, not {expected[episode, place]:.7g}"
        )
    _passed[env].add(key)


def play(
    loop: CompiledLoop, setup: Setup, sized: SizedPolicy, count: int, heartbeat: Heartbeat
) -> Doubles:
    """A row for each of so many short episodes: its return, and then its last observation."""
    size, seeds = sized.num_params, np.arange(count)
    weights = np.random.default_rng(0).standard_normal((1, size), np.float32) / size**0.5
    episodes = Episodes(Batch(setup, weights, 0 * seeds, seeds, 1), first_noise(seeds, 1), [])
    episodes.stops[:] = STEPS
    table = np.zeros((count, 1 + sized.agent.interface.inputs))

    def add(steps: Columns) -> None:
        table[steps["ends"], 1:] = steps["final_inputs"]

    with loop.load(
        weights, episodes, Recording(frozenset({"final_inputs"}), add), heartbeat
    ) as run:
        run(seeds)
    table[:, 0] = episodes.outcomes.returns
    return table
