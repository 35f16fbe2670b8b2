"""The loop that a user would write, with none of evalfleet in it. It keeps every step."""

import itertools
import random
from types import SimpleNamespace

import gymnasium
import numpy as np
import pettingzoo
import torch
from gymnasium import spaces

from tests.support import reference


def seed_globals(seed):
    random.seed(seed)
    np.random.seed(seed % 2**32)


def total(env_id, seed, action=None, **kwargs):
    """The return of one episode with a constant action, zero by default."""
    seed_globals(seed)
    with gymnasium.make(env_id, **kwargs) as env:
        env.reset(seed=seed)
        action = np.zeros(env.action_space.shape, np.float32) if action is None else action
        earned, over = 0.0, False
        while not over:
            _, reward, terminated, truncated, _ = env.step(action)
            earned, over = earned + reward, terminated or truncated
    return earned


def play(env, new_policy, seed, max_steps=None, options=None):
    """The return of an episode. `env` is an id, or builds one."""
    seed_globals(seed)
    torch.manual_seed(seed)
    env = gymnasium.make(env) if isinstance(env, str) else env()
    if hasattr(env, "possible_agents"):
        return _play_team(env, new_policy, seed)
    act = new_policy()
    seen, earned = env.reset(seed=seed, options=options)[0], 0.0
    for _ in range(max_steps or 10**6):
        seen, reward, terminated, truncated, _ = env.step(act(seen))
        earned += float(reward)
        if terminated or truncated:
            break
    env.close()
    return earned


def _play_team(env, new_policy, seed):
    acts = {agent: new_policy() for agent in env.possible_agents}
    seen, earned = env.reset(seed=seed)[0], 0.0
    while env.agents:
        seen, rewards, *_ = env.step({agent: acts[agent](seen[agent]) for agent in env.agents})
        earned += sum(rewards.values())
    return earned


def play_module(module, env_id, seed, max_steps):
    """On Pendulum, whose actions it clips."""

    def act(seen):
        return module(torch.as_tensor(seen)).detach().numpy().clip(-2, 2)

    return play(env_id, lambda: act, int(seed), max_steps)


def steps(env_id, new_actor, seed, max_steps):
    """`new_actor(observations, actions)` gives a policy with fresh memory."""
    seed_globals(seed)
    play = _team if env_id in pettingzoo.parallel_registry else _alone
    for count, step in enumerate(play(env_id, new_actor, seed), 1):
        step.truncated = bool(step.truncated or count == max_steps)
        yield step
        if step.terminated or step.truncated:
            return


def _alone(env_id, new_actor, seed):
    with gymnasium.make(env_id) as env:
        act, seen = new_actor(env.observation_space, env.action_space), env.reset(seed=seed)[0]
        for _ in itertools.count():
            step = SimpleNamespace(state=np.array(seen), action=act(seen), agent_rewards={})
            seen, step.reward, step.terminated, step.truncated, step.info = env.step(step.action)
            step.next_state = np.array(seen)
            yield step


def _team(env_id, new_actor, seed):
    """A state is every agent's observation and then a flag for each that is in play."""
    env = pettingzoo.make("parallel", env_id)
    agents, seen = env.possible_agents, env.reset(seed=seed)[0]
    acts = {a: new_actor(env.observation_space(a), env.action_space(a)) for a in agents}

    def joined(values, space_of):
        return np.hstack([values.get(a, np.zeros(space_of(a).shape)) for a in agents])

    def state():
        return np.append(joined(seen, env.observation_space), [a in env.agents for a in agents])

    for _ in itertools.count():
        actions = {agent: acts[agent](seen[agent]) for agent in env.agents}
        step = SimpleNamespace(state=state(), action=joined(actions, env.action_space))
        seen, step.agent_rewards, _, truncations, step.info = env.step(actions)
        step.reward, step.next_state = sum(step.agent_rewards.values()), state()
        step.truncated = not env.agents and any(truncations.values())
        step.terminated = not env.agents and not step.truncated
        yield step


def actor(policy, row, statistics=None, context=0):
    """A `new_actor` for an MLP or a CTRNN, with a mean and a variance, and a context in its row."""

    def new_actor(observations, actions):
        size = observations.shape[0] + context
        wider = spaces.Box(-np.inf, np.inf, (size,), np.float64)
        act = reference.actor(policy, wider, actions, row, 0)
        mean, variance = statistics or (0, 1)
        ending = row[len(row) - context :]
        return lambda seen: act(np.append((seen - mean) / np.sqrt(variance), ending))

    return new_actor
