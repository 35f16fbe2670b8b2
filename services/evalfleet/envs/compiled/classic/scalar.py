"""Makes `Dynamics` from the equations of a single episode."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalfleet.envs.compiled.dynamics import (
    Doubles,
    Dynamics,
    Equations,
    World,
    kernel_for,
)
from evalfleet.envs.compiled.seeding import uniform_draws
from evalfleet.jit.loops import side_by_side

Ranges = Sequence[tuple[float, float]]


def from_equations(
    entry_point: str,
    *,
    advance: Callable[[World, int], tuple[float, bool]],
    observe: Callable[[World, int], None],
    start: Ranges,
    reachable: Ranges,
    options: Mapping[str, str] | None = None,
    start_dtype: type[np.floating[Any]] = np.float64,
    cached: int = 0,
) -> Dynamics:
    """The dynamics of an environment that keeps all of its state in `env.state`.

    Args:
        advance: Moves one lane's state on, and gives the reward and whether it terminated.
        observe: Writes one lane's observation, rounded to float32 as Gymnasium's is.
        start: The ranges that `reset` draws each state variable from, in order.
        reachable: The ranges in which the equations are checked against Gymnasium.
        options: The modelled `env_kwargs`, each with the attribute that holds it. They become
            `World.constants`, in this order.
        start_dtype: What `reset` rounds its draws to.
        cached: How many further rows of the state `observe` writes, for `advance` to use.
    """
    attributes = dict(options or {})
    low, high = np.array([*start, *[(0, 0)] * cached], float).T.copy()
    span = high - low

    def begin(world: World, lane: int) -> None:
        observe(world, lane)

    def step(world: World) -> None:
        side_by_side(advance, world, len(world.rewards), world.rewards, world.terminated)
        side_by_side(observe, world, len(world.rewards))

    def starts(seeds: NDArray[np.int64]) -> Doubles:
        states = uniform_draws(seeds, low, span)
        return states if start_dtype is np.float64 else states.astype(start_dtype).astype(float)

    def state_of(env: Any) -> Doubles:
        return np.append(env.state, np.zeros(cached))

    def scatter(env: Any, random: np.random.Generator) -> Doubles:
        env.state = random.uniform(*np.array(reachable).T)
        return state_of(env)

    return Dynamics(
        entry_point=f"gymnasium.envs.classic_control.{entry_point}",
        options=frozenset(attributes),
        constants=lambda env: [getattr(env, name) for name in attributes.values()],
        state_of=state_of,
        starts=starts,
        scatter=scatter,
        begin=kernel_for(advance, begin),
        step=kernel_for(advance, step),
        wide=True,
        equations=Equations(advance, observe),
    )
