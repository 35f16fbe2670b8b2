"""Versions of one `--env-module`, whose environments pay different rewards."""

import os

import numpy as np

import evalfleet as ef
from tests.support.cluster import clean_environment
from tests.support.waiting import eventually

MODULE = "paying"
SOURCE = '''
import gymnasium

from tests.support import hazards


class Paying(hazards.Paced):
    """The episode with seed 1000 waits for the stage's gate."""

    def step(self, action):
        if self.seed == 1000 and not (self.stage / "open").exists():
            return hazards.Gated.step(self, action)
        observation, _, *rest = super().step(action)
        return observation, {reward}, *rest


gymnasium.register("Paying-v0", Paying)
'''


def write(folder, reward, more=""):
    """Gives the variables with which a process finds the module."""
    folder.mkdir(exist_ok=True)
    (folder / f"{MODULE}.py").write_text(SOURCE.format(reward=reward) + more)
    path = os.pathsep.join([str(folder), clean_environment()["PYTHONPATH"]])
    return {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"}


def add_evaluator(cluster, reward, more="", *flags, **options):
    variables = write(cluster.folder / f"pays-{reward}", reward, more)
    return cluster.add_evaluator("--env-module", MODULE, *flags, variables=variables, **options)


def software_of(evaluator):
    return evaluator.logged("evaluator ready")[-1]["software"]


def submit_half_gated(fleet, stage):
    """Twenty episodes. It returns once some are done, and the last waits for the gate."""
    kwargs = {"env_kwargs": {"stage": str(stage.folder)}, "seeds": [*range(19), 1000]}
    job = fleet.submit("Paying-v0", ef.MLP(), np.zeros(2), **kwargs, reuse_envs=False)
    eventually(lambda: job.status().episodes_done and 1000 in stage.seeds())
    return job
