"""Environments that exist for one test, and so only for a fleet with `workers=0`."""

import contextlib
import copy
import itertools
from unittest import mock

import gymnasium
from gymnasium.envs.registration import EnvSpec

_numbers = itertools.count()


def temporarily_registered(env_id, entry_point, **settings):
    return mock.patch.dict(gymnasium.registry, {env_id: EnvSpec(env_id, entry_point, **settings)})


class Recorder(gymnasium.Env):
    """Shows random observations, and writes each down with the action that answered it."""

    def __init__(self, observations, actions, steps, transcript):
        self.observation_space, self.action_space = copy.deepcopy(observations), actions
        self.steps, self.transcript = steps, transcript

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.shown = self.observation_space.sample()
        return self.shown, {}

    def step(self, action):
        self.transcript.append((self.shown, action))
        self.shown = self.observation_space.sample()
        return self.shown, 0.0, len(self.transcript) == self.steps, False, {}


@contextlib.contextmanager
def recording(observations, actions, steps):
    """The id of a new `Recorder`, and the list that its one episode fills."""
    env_id, transcript = f"test/Recorder{next(_numbers)}-v0", []
    with temporarily_registered(env_id, lambda: Recorder(observations, actions, steps, transcript)):
        yield env_id, transcript


def actions_for(fleet, policy, row, observations, actions, steps=1, seed=0):
    """What one candidate does in one episode of a `Recorder`."""
    with recording(observations, actions, steps) as (env_id, transcript):
        fleet.evaluate(env_id, policy, row, seeds=[seed])
    return [action for _, action in transcript]
