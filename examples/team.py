"""Evolves one recurrent policy that the three agents of mpe2's simple_spread share.

Needs: pip install ".[teams]" mpe2
"""

import argparse

import numpy as np

import evalfleet as ef

ENV, POLICY = "mpe/simple_spread-v4", ef.GRU(8)
ELITE = 8

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--generations", type=int, default=40)
parser.add_argument("--population", type=int, default=64)
arguments = parser.parse_args()

random = np.random.default_rng(0)
with ef.local(env_modules=["mpe2"]) as fleet:
    centre = np.zeros(fleet.num_params(ENV, POLICY))
    for generation in range(arguments.generations):
        population = centre + 0.1 * random.standard_normal((arguments.population, len(centre)))
        fitness = fleet.evaluate(ENV, POLICY, population, episodes=4, seed=generation).fitness
        centre = population[np.argsort(fitness)[-ELITE:]].mean(axis=0)
        print(f"generation {generation}: mean {fitness.mean():.1f}, best {fitness.max():.1f}")
    final = fleet.evaluate(ENV, POLICY, centre, episodes=50, seed=arguments.generations)

print(f"team: {final.fitness[0]:.1f}")
for agent, returns in final.agent_returns.items():
    print(f"{agent}: {returns.mean():.1f}")
