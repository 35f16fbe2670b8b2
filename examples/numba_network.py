"""A network of one's own design, compiled by Numba and trained by pycma.

It balances CartPole without seeing either speed, so it has to remember where things were.
"""

import math

import cma

import evalfleet as ef

ENV = "CartPole-v1"


def forward(row, state, obs, out):
    """`state` has the last position of the cart and the last angle of the pole."""
    for k in range(2):
        place = obs[2 * k]
        out[1] += row[2 * k] * place + row[2 * k + 1] * math.tanh(50 * (place - state[k]))
        state[k] = place


POLICY = ef.Compiled(forward, num_params=4, state=2)

with ef.local() as fleet:
    strategy = cma.CMAEvolutionStrategy([0] * 4, 1.0, {"popsize": 32, "seed": 1, "verbose": -9})
    for generation in range(20):
        rows = strategy.ask()
        fitness = fleet.evaluate(ENV, POLICY, rows, episodes=8, seed=generation).fitness
        strategy.tell(rows, list(-fitness))  # pycma minimises.
    final = fleet.evaluate(ENV, POLICY, strategy.mean, episodes=100, seed=1000)

print(f"fitness on new seeds: {final.fitness[0]:.1f}, on the {final.engine} engine")
