"""A PettingZoo parallel environment, as one Gymnasium environment whose reward is the team's."""

import importlib.util
from functools import cached_property, partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from evalfleet.envs import spaces as flat
from evalfleet.policies.interface import Agent
from evalfleet.spec import checks, limits
from evalfleet.spec.spaces import Spaces


def registered() -> dict[str, Any]:
    if importlib.util.find_spec("pettingzoo") is None:
        return {}
    import pettingzoo

    return dict(getattr(pettingzoo, "parallel_registry", {}))


def spec_of(env_id: str) -> EnvSpec:
    return EnvSpec(env_id, entry_point=partial(_make, env_id))


def _make(env_id: str, /, **kwargs: Any) -> "TeamEnv":
    import pettingzoo

    return TeamEnv(pettingzoo.make("parallel", env_id, **kwargs))


class TeamInfo(dict[Any, Any]):
    """The agents' infos. `rewards` has each one's part of the step's reward."""

    rewards: list[float]


class TeamEnv(gymnasium.Env[Any, Any]):
    """An observation is each agent's, flattened, and then a flag for each that is in play.

    An action is a tuple with one for each agent. That of an agent who is not in play is dropped.
    """

    def __init__(self, env: Any) -> None:
        self.parallel = env
        self._agents = list(env.possible_agents)
        checks.integer("env (its agents)", len(self._agents), 1, limits.AGENTS)
        seen = [env.observation_space(agent) for agent in self._agents]
        self.action_space = spaces.Tuple([env.action_space(agent) for agent in self._agents])
        self.members: tuple[Agent, ...] = ()
        inputs = controls = slice(0, 0)
        for agent, observations, actions in zip(self._agents, seen, self.action_space, strict=True):
            own = flat.interface(observations, actions)
            inputs = slice(inputs.stop, inputs.stop + own.inputs)
            controls = slice(controls.stop, controls.stop + len(own.controls))
            self.members += (Agent(str(agent), own, inputs, controls),)
        self._encoders = [
            (lambda _: ()) if member.interface.refusal else flat.encoder(space) or np.ravel
            for member, space in zip(self.members, seen, strict=True)
        ]
        self._seen_spaces, self._action_spaces = seen, list(self.action_space)
        self._size = inputs.stop + len(self._agents)
        self.observation_space = spaces.Box(-np.inf, np.inf, (self._size,), np.float64)

    @property
    def spaces(self) -> Spaces:
        names = [member.name for member in self.members]
        own = self._seen_spaces, self._action_spaces
        return Spaces(*(spaces.Dict([*zip(names, each, strict=True)]) for each in own))

    @cached_property
    def idle_action(self) -> tuple[Any, ...]:
        """What recorders see of agents who are not in play."""
        return tuple(
            flat.decoder(space)(np.zeros((1, len(own.controls))))[0] if own.controls else None
            for space, (_, own, *_) in zip(self._action_spaces, self.members, strict=True)
        )

    def in_play(self) -> dict[int, Any]:
        """The observation of each agent who is to act, by its place among the agents."""
        playing = set(self.parallel.agents)
        return {k: self._latest[agent] for k, agent in enumerate(self._agents) if agent in playing}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        more = {} if options is None else {"options": options}
        observations, infos = self.parallel.reset(seed=seed, **more)
        self._latest: dict[Any, Any] = {}
        self._finished: set[Any] = set()
        return self._observation(observations), infos

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Any]:
        playing = set(self.parallel.agents)
        actions = {
            agent: own for agent, own in zip(self._agents, action, strict=True) if agent in playing
        }
        observations, rewards, terminations, truncations, infos = self.parallel.step(actions)
        info, total = TeamInfo(infos), 0.0
        info.rewards = [np.asarray(rewards.get(a, 0.0), np.float64).item() for a in self._agents]
        for reward in info.rewards:  # `sum` rounds otherwise from Python 3.12 on.
            total += reward
        # Some environments leave a finished agent on their list.
        ended = {agent for flags in (terminations, truncations) for agent in flags if flags[agent]}
        self._finished = (self._finished | ended) & {*self.parallel.agents}
        over = self._finished.issuperset(self.parallel.agents)
        truncated = over and any(truncations.values())
        return self._observation(observations), total, over and not truncated, truncated, info

    def close(self) -> None:
        self.parallel.close()

    def _observation(self, observations: dict[Any, Any]) -> Any:
        values, playing = np.zeros(self._size), set(self.parallel.agents)
        self._latest.update(observations)
        for k, agent in enumerate(self._agents):
            if agent in observations or agent in playing - self._finished:
                values[self.members[k].inputs] = self._encoders[k](observations[agent])
            values[k - len(self._agents)] = agent in playing
        return values
