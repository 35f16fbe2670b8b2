from dataclasses import replace

import numpy as np
import pytest

import evalfleet as ef
from benchmarks.contestants._fleet import evaluate_on
from benchmarks.workloads import WORKLOADS

pytest.importorskip("ale_py", reason="needs the atari extra")
nature = pytest.importorskip("benchmarks.policies.nature", reason="needs the torch extra")

ATARI = replace(WORKLOADS["atari"], episodes=1, max_steps=30)


@pytest.mark.filterwarnings("ignore:`torch.jit")
def test_the_peers_network_acts_as_evalfleets_does():
    (weights,) = ATARI.draw(np.random.default_rng(0))
    with ef.local(workers=0) as fleet:
        assert evaluate_on(fleet, ATARI)(weights, 0).steps == 30
        options = {"atari": ef.Atari(), "max_steps": 30}
        steps = fleet.collect(ATARI.env, ef.CNN(), weights[0], episodes=1, **options)
    frames = steps.states.reshape(-1, 4, 84, 84).astype(np.uint8)
    assert nature.start(ATARI.policy, weights[0])(frames).tolist() == steps.actions.ravel().tolist()
