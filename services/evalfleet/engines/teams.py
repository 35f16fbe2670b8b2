"""A PettingZoo parallel environment, as one Gymnasium environment whose reward is the team's."""

import importlib.util
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from evalfleet.engines import spaces as flat
from evalfleet.spec import checks, limits


def registered() -> dict[str, Any]:
    if importlib.util.find_spec("pettingzoo") is None:
        return {}
    import pettingzoo

    return dict(getattr(pettingzoo, "parallel_registry", {}))


def spec_of(env_id: str) -> EnvSpec:
    return EnvSpec(env_id, entry_point=partial(TeamEnv, env_id))


class TeamEnv(gymnasium.Env[Any, Any]):
    """An observation is each agent's, flattened, and then a flag for each that is in play.

    An action is a tuple with one for each agent. That of an agent who is not in play is dropped.

    Attributes:
        interfaces: Each agent's own spaces, by its name.
        places: Where each agent's observation is.
        agent_returns: Each agent's return so far in this episode.
    """

    def __init__(self, env_id: str, /, **kwargs: Any) -> None:
        import pettingzoo

        self.parallel = env = pettingzoo.make("parallel", env_id, **kwargs)
        self._registration = env_id, pettingzoo.parallel_registry[env_id]
        self._agents = list(env.possible_agents)
        checks.integer("env (its agents)", len(self._agents), 1, limits.AGENTS)
        seen = [env.observation_space(agent) for agent in self._agents]
        self.action_space = spaces.Tuple([env.action_space(agent) for agent in self._agents])
        self.interfaces = {
            str(agent): flat.interface(observations, actions)
            for agent, observations, actions in zip(
                self._agents, seen, self.action_space, strict=True
            )
        }
        ends = accumulate((interface.inputs for interface in self.interfaces.values()), initial=0)
        self.places = [slice(*ends) for ends in pairwise(ends)]
        self._encoders = [flat.encoder(space) or np.ravel for space in seen]
        self._size = self.places[-1].stop + len(self._agents)
        self.observation_space = spaces.Box(-np.inf, np.inf, (self._size,), np.float64)
        self.agent_returns: dict[str, float] = {}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        observations, infos = self.parallel.reset(seed=seed)
        self.agent_returns = dict.fromkeys(self.interfaces, 0.0)
        return self._observation(observations), infos

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Any]:
        playing = set(self.parallel.agents)
        actions = {
            agent: own for agent, own in zip(self._agents, action, strict=True) if agent in playing
        }
        observations, rewards, _, truncations, infos = self.parallel.step(actions)
        total = 0.0
        for agent in self._agents:
            reward = np.asarray(rewards.get(agent, 0.0), np.float64).item()
            self.agent_returns[str(agent)] += reward
            total += reward
        over = not self.parallel.agents
        truncated = over and any(truncations.values())
        return self._observation(observations), total, over and not truncated, truncated, infos

    def is_current(self) -> bool:
        env_id, spec = self._registration
        return registered().get(env_id) is spec

    def close(self) -> None:
        self.parallel.close()

    def _observation(self, observations: dict[Any, Any]) -> Any:
        values, playing = np.zeros(self._size), set(self.parallel.agents)
        for k, agent in enumerate(self._agents):
            if agent in playing or agent in observations:
                values[self.places[k]] = self._encoders[k](observations[agent])
            values[k - len(self._agents)] = agent in playing
        return values
