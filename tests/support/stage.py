"""The test's side of the environments in `hazards.py`."""

import numpy as np
import psutil

import evalfleet as ef
from tests.support.waiting import eventually

LINEAR = ef.MLP()
HALF = np.array([0.0, 0.5])  # Weights whose action is 0.5
PACED = "hazard/Paced-v0"
STAGED = ("--allow-env-kwarg", "stage")  # A scheduler needs this to pass a stage on.
SHORT_LEASE = (*STAGED, "--lease", 2)


def scores(seeds):
    """The returns of `HALF`."""
    return [[seed + 0.5 for seed in seeds]]


def paced(fleet, seeds=(1,), seconds=0.0, **options):
    kwargs = {"seconds": seconds}
    return fleet.submit(PACED, LINEAR, HALF, seeds=list(seeds), env_kwargs=kwargs, **options)


def assert_serves(fleet, **options):
    assert paced(fleet, [1, 2], **options).result(120).returns.tolist() == scores([1, 2])


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Stage:
    """A folder in which episodes note their starts, and look for the gate."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        (folder / "starts").touch()

    def submit(self, fleet, env="Gated", seeds=(1,), env_kwargs=None, **options):
        return fleet.submit(
            f"hazard/{env}-v0",
            LINEAR,
            HALF,
            seeds=list(seeds),
            env_kwargs={"stage": str(self.folder), **(env_kwargs or {})},
            reuse_envs=False,  # Or the probe for reuse would start some episodes twice.
            **options,
        )

    def open(self):
        (self.folder / "open").touch()

    def seeds(self):
        """The seed of each episode that has started, in order."""
        return [seed for seed, _ in self._starts()]

    def workers(self):
        return [pid for _, pid in self._starts()]

    def wait_for_start(self, number=1):
        """Gives the process in which that episode started."""
        eventually(lambda: len(self.workers()) >= number, timeout=120)
        return self.workers()[number - 1]

    def _starts(self):
        lines = (self.folder / "starts").read_text().splitlines()
        return [tuple(map(int, line.split())) for line in lines]
