import re
import sys

from evalfleet.importers import load_model
from tests.support.cluster import ROOT
from tests.support.scripts import run


def test_the_ppo_example_learns_and_keeps_its_best_version(tmp_path):
    command = [sys.executable, ROOT / "examples/ppo.py", "--steps", "4096", "--best", "best"]
    printed = run(command, tmp_path).stdout
    untrained, *later, final = map(float, re.findall(r": ([\d.]+) \[", printed))
    assert len(later) == 2
    assert final > 2 * untrained
    assert "on 1,000 fresh seeds" in printed
    assert load_model(tmp_path / "best")[2]["step"] > 0
