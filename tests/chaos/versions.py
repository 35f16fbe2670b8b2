"""An environment whose reward depends on the evaluator's software, so that a mixed job shows."""

import os

import gymnasium

from tests.support.cluster import clean_environment
from tests.support.hazards import Paced

VERSIONED = "chaos/Versioned-v0"
VERSIONS = (1, 2)
MODULE = "installed_version"
SOURCE = """\
import gymnasium

gymnasium.register({env!r}, "tests.chaos.versions:Versioned", kwargs={{"version": {version}}})
"""


class Versioned(Paced):
    def __init__(self, version, **kwargs):
        super().__init__(**kwargs)
        self.version = version

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward * self.version, *rest


# For the undisturbed runs, which name the version.
gymnasium.register(ANY_VERSION := "chaos/AnyVersion-v0", Versioned)


class Installation:
    """One evaluator's own copy of the module that registers `VERSIONED`."""

    def __init__(self, folder):
        folder.mkdir()
        self._file, self._version = folder / f"{MODULE}.py", VERSIONS[-1]
        self.flags = "--env-module", MODULE
        path = os.pathsep.join([clean_environment()["PYTHONPATH"], str(folder)])
        self.variables = {"PYTHONPATH": path}
        self.change_version()

    def change_version(self):
        (self._version,) = set(VERSIONS) - {self._version}
        draft = self._file.with_suffix(".new")
        draft.write_text(SOURCE.format(env=VERSIONED, version=self._version))
        draft.replace(self._file)
