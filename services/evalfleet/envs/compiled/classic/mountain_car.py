"""MountainCar-v0: Moore's underpowered car in a valley."""

from evalfleet.envs.compiled.classic.scalar import from_equations
from evalfleet.envs.compiled.dynamics import World
from evalfleet.jit import inline
from evalfleet.jit.maths import clip, f32, sincos

WALL, EDGE, TOP_SPEED, GRAVITY = -1.2, 0.6, 0.07, 0.0025
GOAL, POWER = 0.5, 0.001
START = [(-0.6, -0.4), (0.0, 0.0)]
REACHABLE = [(WALL, EDGE), (-TOP_SPEED, TOP_SPEED)]


@inline
def advance(world: World, lane: int) -> tuple[float, bool]:
    x, speed, goal_speed = world.state[0, lane], world.state[1, lane], world.constants[0]
    speed += (world.actions[0, lane] - 1.0) * POWER - GRAVITY * sincos(3 * x)[1]
    speed = clip(speed, -TOP_SPEED, TOP_SPEED)
    x = clip(x + speed, WALL, EDGE)
    speed = 0.0 if (x == WALL) & (speed < 0) else speed
    world.state[0, lane], world.state[1, lane] = x, speed
    return -1.0, (x >= GOAL) & (speed >= goal_speed)


@inline
def observe(world: World, lane: int) -> None:
    world.observations[0, lane] = f32(world.state[0, lane])
    world.observations[1, lane] = f32(world.state[1, lane])


DYNAMICS = from_equations(
    "mountain_car:MountainCarEnv",
    advance=advance,
    observe=observe,
    start=START,
    reachable=REACHABLE,
    options={"goal_velocity": "goal_velocity"},
)
