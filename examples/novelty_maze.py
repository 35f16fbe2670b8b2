"""A deceptive maze, which novelty search solves and fitness alone does not.

A robot is scored by how near the goal it ends. Between them stands a cup that opens toward the
robot, so every small improvement leads deeper into the cup. Both searches have the same optimiser,
the same seeds and the same budget of steps.

Run it as `python examples/novelty_maze.py [SEEDS]`.
"""

import math
import sys

import gymnasium
import numpy as np

import evalfleet as ef
from evalfleet.evolve import Experiment

GOAL, SOLVED, STEPS, SPEED = (0.0, 0.8), -0.1, 40, 0.1
# Each is a box: left, right, bottom, top. They are thicker than a step is long.
WALLS = [(-0.7, 0.7, 0.3, 0.45), (-0.7, -0.55, -0.6, 0.45), (0.55, 0.7, -0.6, 0.45)]


class Maze(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (3,), np.float64)  # Its place, and the time
    action_space = gymnasium.spaces.Box(-1, 1, (2,), np.float64)

    def reset(self, *, seed=None, options=None):
        self.x, self.y, self.steps = 0.0, 0.0, 0
        return np.array([0.0, 0.0, -1.0]), {}

    def step(self, action):
        right, up = action.tolist()
        self.x += SPEED * right * is_free(self.x + SPEED * right, self.y)
        self.y += SPEED * up * is_free(self.x, self.y + SPEED * up)
        self.steps += 1
        ended = self.steps == STEPS
        reward = -math.dist((self.x, self.y), GOAL) if ended else 0.0
        return np.array([self.x, self.y, 2 * self.steps / STEPS - 1]), reward, ended, False, {}


def is_free(x, y):
    inside = any(a < x < b and c < y < d for a, b, c, d in WALLS)
    return abs(x) <= 1 and abs(y) <= 1 and not inside


def search(fleet, seed, scoring):
    """The best fitness, and the steps that it took."""
    config = {
        "env": Maze,
        "policy": {"type": "mlp", "hidden": [6], "output": "tanh"},
        "optimiser": {"type": "ga", "population": 64, "sigma": 0.1},
        "scoring": {"type": "episodes"} | scoring,
        "options": {"max_batch": 64},
        "stop": {"fitness": SOLVED, "steps": 250_000},
        "seed": seed,
    }
    experiment = Experiment(config)
    evolution = experiment.start(fleet)
    while not experiment.stop.reached(evolution):
        evolution.step()
    return evolution.hall_of_fame.members[0].fitness, evolution.total_steps


SEARCHES = {
    "fitness": {},
    "novelty": {"behaviour": {"indices": [0, 1]}, "novelty": {"weight": 5, "additions": 32}},
}

if __name__ == "__main__":
    seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 10
    with ef.local() as fleet:
        for name, scoring in SEARCHES.items():
            solved = 0
            for seed in range(seeds):
                best, steps = search(fleet, seed, scoring)
                solved += best >= SOLVED
                print(f"{name}, seed {seed}: {-best:.2f} from the goal after {steps:,} steps")
            print(f"{name} solved {solved} of {seeds}")
