"""Quality diversity with pyribs: a controller for each place and speed that the cart can end at.

Needs: pip install ribs
"""

import numpy as np
from ribs.archives import GridArchive
from ribs.emitters import EvolutionStrategyEmitter
from ribs.schedulers import Scheduler

import evalfleet as ef

ENV, POLICY = "CartPole-v1", ef.MLP()

with ef.local() as fleet:
    size = fleet.num_params(ENV, POLICY)
    archive = GridArchive(solution_dim=size, dims=[10, 10], ranges=[(-2.4, 2.4), (-2, 2)], seed=0)
    emitter = EvolutionStrategyEmitter(archive, x0=np.zeros(size), sigma0=1, batch_size=64, seed=0)
    scheduler = Scheduler(archive, [emitter])
    for _ in range(30):
        result = fleet.evaluate(ENV, POLICY, scheduler.ask(), episodes=4, final_observations=True)
        scheduler.tell(result.fitness, result.final_observations[:, :, :2].mean(axis=1))

print(
    f"{len(archive)} of 100 cells are filled, and the best fitness is {archive.stats.obj_max:.1f}"
)
