"""Gives an environment a compiled form, and scores one population on both engines.

Imported, it only registers `Lander-v0`: evalfleet compile Lander-v0 --env-module examples.lander
"""

import time

import gymnasium
import numpy as np
from gymnasium import spaces

import evalfleet as ef

DT, ENGINE, CEILING = 0.05, 12.0, 30.0


def advance(env, action):
    """Burning costs a little, touching down fast costs much, and flying away costs most."""
    throttle = float(action[0]) if env.fuel > 0 else 0.0
    env.fuel -= throttle * DT
    env.speed += (ENGINE * throttle - env.gravity) * DT
    env.height += env.speed * DT
    if env.height <= 0:
        return 10 - env.speed**2, True
    if env.height > CEILING:
        return -500.0, True
    return -throttle * DT, False


def observe(env):
    return env.height / 10, env.speed / 10, env.fuel


class Lander(gymnasium.Env):
    """It calls the same two functions, so the dynamics are written once."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,))
    action_space = spaces.Box(0, 1, (1,))

    def __init__(self, gravity=3.7):
        self.gravity = gravity

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.height, self.speed, self.fuel = self.np_random.uniform(10, 20), 0.0, 3.0
        return np.float32(observe(self)), {}

    def step(self, action):
        reward, terminated = advance(self, action)
        return np.float32(observe(self)), reward, terminated, False, {}


if __name__ != "__main__":
    gymnasium.register("Lander-v0", Lander, max_episode_steps=400)
    ef.register_compiled(
        "Lander-v0",
        advance=advance,
        observe=observe,
        state={"height": (0, CEILING), "speed": (-30, 30), "fuel": (-0.5, 3)},
        constants=["gravity"],
    )
else:
    policy = ef.MLP((8,))
    with ef.local(env_modules=["lander"]) as fleet:
        shape = 500, fleet.num_params("Lander-v0", policy)
        weights = np.random.default_rng(0).standard_normal(shape)
        for engine in ("gymnasium", "compiled"):
            fleet.evaluate("Lander-v0", policy, weights, engine=engine)  # A warm-up.
            began = time.perf_counter()
            result = fleet.evaluate("Lander-v0", policy, weights, episodes=8, engine=engine)
            rate = result.lengths.sum() / (time.perf_counter() - began)
            print(f"{engine}: best {result.fitness.max():.3f}, {rate:,.0f} steps a second")
