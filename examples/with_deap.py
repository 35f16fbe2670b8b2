"""DEAP's own algorithm, with the fleet as the `map` that scores a generation.

Needs: pip install deap
"""

import random

from deap import algorithms, base, creator, tools

import evalfleet as ef

ENV, POLICY = "CartPole-v1", ef.MLP()

creator.create("Fitness", base.Fitness, weights=(1.0,))
creator.create("Individual", list, fitness=creator.Fitness)
toolbox = base.Toolbox()
toolbox.register("mate", tools.cxTwoPoint)
toolbox.register("mutate", tools.mutGaussian, mu=0, sigma=0.5, indpb=0.3)
toolbox.register("select", tools.selTournament, tournsize=3)

random.seed(0)
with ef.local() as fleet:
    toolbox.register("evaluate", fleet.evaluate, ENV, POLICY, episodes=16)
    toolbox.register("map", lambda evaluate, rows: zip(evaluate(rows).fitness) if rows else [])
    size = fleet.num_params(ENV, POLICY)
    population = [creator.Individual(random.gauss() for _ in range(size)) for _ in range(64)]
    algorithms.eaSimple(population, toolbox, cxpb=0.5, mutpb=0.5, ngen=20, verbose=False)
    final = fleet.evaluate(ENV, POLICY, tools.selBest(population, 1), episodes=100, seed=1000)

print(f"fitness on new seeds: {final.fitness[0]:.1f}")
