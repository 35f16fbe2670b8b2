"""Neuroevolution on a fleet: optimisers, and runs that can be stopped and resumed."""

from evalfleet.evolve.cma_es import CMAES, SeparableCMAES
from evalfleet.evolve.config import Experiment
from evalfleet.evolve.diversity import Elites
from evalfleet.evolve.episodes import Episodes, Racing
from evalfleet.evolve.evolution import Evolution, Finalist, Generation
from evalfleet.evolve.genetic import Trials, TruncationGA
from evalfleet.evolve.hall_of_fame import HallOfFame
from evalfleet.evolve.map_elites import CMAMAE, MapElites
from evalfleet.evolve.mu_lambda import MuPlusLambda
from evalfleet.evolve.novelty import Novelty
from evalfleet.evolve.optimiser import Optimiser
from evalfleet.evolve.running import run
from evalfleet.evolve.scoring import Contender, Scores, Scoring
from evalfleet.evolve.strategies import EvolutionStrategies

__all__ = [
    "CMAES",
    "CMAMAE",
    "Contender",
    "Elites",
    "Episodes",
    "Evolution",
    "EvolutionStrategies",
    "Experiment",
    "Finalist",
    "Generation",
    "HallOfFame",
    "MapElites",
    "MuPlusLambda",
    "Novelty",
    "Optimiser",
    "Racing",
    "Scores",
    "Scoring",
    "SeparableCMAES",
    "Trials",
    "TruncationGA",
    "run",
]
