import re
import sys

import pytest

from tests.support.cluster import ROOT
from tests.support.scripts import run


def example(name, folder):
    return run([sys.executable, str(ROOT / f"examples/{name}.py")], folder).stdout


def test_neat_solves_cartpole(tmp_path):
    assert float(re.search(r"on new seeds: (\S+)", example("with_neat", tmp_path))[1]) >= 475


@pytest.mark.parametrize("name", ["numba_network", "onnx_export"])
def test_a_network_solves_cartpole_on_the_compiled_engine(name, tmp_path):
    fitness, engine = re.search(r": (\S+), on the (\w+) engine", example(name, tmp_path)).groups()
    assert float(fitness) >= 475
    assert engine == "compiled"
