import re
import sys

from tests.support.cluster import ROOT
from tests.support.scripts import run


def example(name, folder, *arguments):
    return run([sys.executable, str(ROOT / "examples" / name), *arguments], folder).stdout


def test_the_team_example_gives_each_agents_share_of_the_return(tmp_path):
    shown = example("team.py", tmp_path, "--generations", "2", "--population", "10")
    team, *agents = map(float, re.findall(r"^(?:team|agent_\d): (\S+)$", shown, re.MULTILINE))
    assert len(agents) == 3
    assert abs(sum(agents) - team) < 0.2


def test_fitted_q_iteration_beats_the_random_policy_at_no_greater_cost(tmp_path):
    shown = example("budgeted_fqi.py", tmp_path, "--rounds", "2")
    (reward, cost), *sweep = [
        (float(reward), float(cost))
        for reward, cost in re.findall(r"reward (\S+), cost (\S+)", shown)
    ]
    assert sweep == sorted(sweep)
    assert max(own for own, spent in sweep if spent <= cost) > reward + 2
