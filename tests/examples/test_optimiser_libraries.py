import re
import sys

import pytest

from tests.support.cluster import ROOT
from tests.support.scripts import run


def example(library, folder):
    return run([sys.executable, str(ROOT / f"examples/with_{library}.py")], folder).stdout


@pytest.mark.parametrize("library", ["pycma", "deap"])
def test_a_librarys_optimiser_solves_cartpole(library, tmp_path):
    assert float(re.search(r"on new seeds: (\S+)", example(library, tmp_path))[1]) >= 475


def test_pyribs_finds_controllers_that_end_in_many_places(tmp_path):
    cells, best = re.search(r"(\d+) of 100 .* is (\S+)", example("pyribs", tmp_path)).groups()
    assert int(cells) >= 30
    assert float(best) >= 475


def test_novelty_solves_the_maze_and_fitness_alone_does_not(tmp_path):
    printed = run([sys.executable, str(ROOT / "examples/novelty_maze.py"), "1"], tmp_path).stdout
    assert "fitness solved 0 of 1" in printed
    assert "novelty solved 1 of 1" in printed
