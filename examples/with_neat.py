"""neat-python grows networks of many shapes, and the fleet scores them as one list."""

from pathlib import Path

import neat

import evalfleet as ef

ENV = "CartPole-v1"
CONFIG = neat.Config(
    neat.DefaultGenome,
    neat.DefaultReproduction,
    neat.DefaultSpeciesSet,
    neat.DefaultStagnation,
    str(Path(__file__).with_name("with_neat.ini")),
)


def network_of(genome):
    return neat.nn.FeedForwardNetwork.create(genome, CONFIG)


with ef.local() as fleet:
    population = neat.Population(CONFIG)

    def score(genomes, _):
        networks = [network_of(genome) for _, genome in genomes]
        result = fleet.evaluate(ENV, networks, episodes=15, seed=population.generation)
        for (_, genome), fitness in zip(genomes, result.fitness.tolist(), strict=True):
            genome.fitness = fitness

    winner = population.run(score, 10)
    final = fleet.evaluate(ENV, network_of(winner), episodes=30, seed=1000)

print(f"fitness on new seeds: {final.fitness[0]:.1f}")
