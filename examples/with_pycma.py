"""pycma asks, and the fleet scores."""

import cma

import evalfleet as ef

ENV, POLICY = "CartPole-v1", ef.MLP()

with ef.local() as fleet:
    start = [0] * fleet.num_params(ENV, POLICY)
    strategy = cma.CMAEvolutionStrategy(start, 1.0, {"popsize": 32, "seed": 1, "verbose": -9})
    for generation in range(20):
        rows = strategy.ask()
        fitness = fleet.evaluate(ENV, POLICY, rows, episodes=4, seed=generation).fitness
        strategy.tell(rows, list(-fitness))  # pycma minimises.
    final = fleet.evaluate(ENV, POLICY, strategy.mean, episodes=100, seed=1000)

print(f"fitness on new seeds: {final.fitness[0]:.1f}")
