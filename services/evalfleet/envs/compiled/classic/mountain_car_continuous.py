"""MountainCarContinuous-v0: the same valley, with a throttle.

Gymnasium starts the state in float64 and keeps it in float32 after the first step. Rounding as
it does keeps a long episode on the same path.
"""

from evalfleet.envs.compiled.classic import mountain_car
from evalfleet.envs.compiled.classic.mountain_car import EDGE, GRAVITY, TOP_SPEED, WALL
from evalfleet.envs.compiled.classic.scalar import from_equations
from evalfleet.envs.compiled.dynamics import World
from evalfleet.jit import inline
from evalfleet.jit.maths import clip, f32, sincos

GOAL, POWER, PRIZE = 0.45, 0.0015, 100.0


@inline
def _rounded(value: float, single: bool) -> float:
    return float(f32(value)) if single else value


@inline
def advance(world: World, lane: int) -> tuple[float, bool]:
    x, speed, goal_speed = world.state[0, lane], world.state[1, lane], world.constants[0]
    single = x == f32(x)
    throttle = float(f32(world.actions[0, lane]))
    slope = f32(GRAVITY * sincos(_rounded(3 * x, single))[1])
    speed += f32(clip(throttle, -1.0, 1.0)) * f32(POWER) - slope
    speed = _rounded(clip(speed, -TOP_SPEED, TOP_SPEED), single)
    x = _rounded(clip(x + speed, WALL, EDGE), single)
    speed = 0.0 if (x == _rounded(WALL, single)) & (speed < 0) else speed
    world.state[0, lane], world.state[1, lane] = f32(x), f32(speed)
    arrived = (x >= _rounded(GOAL, single)) & (speed >= _rounded(goal_speed, single))
    return (PRIZE if arrived else 0.0) - throttle * throttle * 0.1, arrived


DYNAMICS = from_equations(
    "continuous_mountain_car:Continuous_MountainCarEnv",
    advance=advance,
    observe=mountain_car.observe,
    start=mountain_car.START,
    reachable=mountain_car.REACHABLE,
    options={"goal_velocity": "goal_velocity"},
)
