"""The policies and an episode in plain float64 NumPy, sharing no code with evalfleet.

A reference policy takes its genes from an iterator, so it also tells how long a row is.
"""

import itertools
import math

import gymnasium
import numpy as np
from gymnasium import spaces

ACTIVATIONS = {"tanh": np.tanh, "relu": lambda x: np.maximum(x, 0)}


def take(values, *shape):
    return np.array([next(values) for _ in range(math.prod(shape))], float).reshape(shape)


def leaves(space, value=None):
    """Each space that is not a container, with its part of `value`."""
    if not isinstance(space, spaces.Tuple | spaces.Dict):
        return [(space, value)]
    keys = space.keys() if isinstance(space, spaces.Dict) else range(len(space))
    return [pair for key in keys for pair in leaves(space[key], value and value[key])]


def choices(leaf):
    """How many values each discrete number has, and the first of them."""
    counts = leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec
    return list(zip(np.ravel(counts).tolist(), np.ravel(leaf.start).tolist(), strict=True))


def is_choice(leaf):
    return isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete)


def size(space):
    return sum(
        sum(count for count, _ in choices(leaf)) if is_choice(leaf) else math.prod(leaf.shape)
        for leaf, _ in leaves(space)
    )


def inputs(space, observation, normalize_to=None):
    flat = []
    for leaf, value in leaves(space, observation):
        values = np.ravel(value).tolist()
        if is_choice(leaf):
            for chosen, (count, start) in zip(values, choices(leaf), strict=True):
                flat += [chosen == start + option for option in range(count)]
        elif isinstance(leaf, spaces.Box) and normalize_to:
            bounds = zip(values, leaf.low.ravel().tolist(), leaf.high.ravel().tolist(), strict=True)
            for x, low, high in bounds:
                bounded = low > -3e38 and high < 3e38
                flat.append((2 * (x - low) / (high - low) - 1) * normalize_to if bounded else x)
        else:
            flat += values
    return np.array(flat, float)


def action(space, outputs, for_box):
    if isinstance(space, spaces.Tuple):
        return tuple(action(part, outputs, for_box) for part in space)
    if isinstance(space, spaces.Dict):
        return {key: action(part, outputs, for_box) for key, part in space.items()}
    if is_choice(space):
        chosen = [start + int(take(outputs, count).argmax()) for count, start in choices(space)]
        if isinstance(space, spaces.Discrete):
            return space.dtype.type(chosen[0])
        return np.array(chosen, space.dtype).reshape(space.shape)
    values = take(outputs, *space.shape)
    if isinstance(space, spaces.MultiBinary):
        return (values > 0).astype(space.dtype)
    values = for_box(values, space.low.astype(float), space.high.astype(float))
    return np.asarray(values if space.dtype.kind == "f" else np.rint(values), space.dtype)


def mlp(policy, observations, actions, genes, seed):
    sizes = [size(observations), *policy.hidden, size(actions)]
    layers = [
        (take(genes, outputs, inputs), take(genes, outputs) if policy.bias else 0)
        for inputs, outputs in itertools.pairwise(sizes)
    ]

    def squash(x, low, high):
        return low + (np.tanh(x) + 1) / 2 * (high - low)

    def act(observation):
        x = inputs(observations, observation)
        for matrix, bias in layers[:-1]:
            x = ACTIVATIONS[policy.activation](matrix @ x + bias)
        x = layers[-1][0] @ x + layers[-1][1]
        return action(actions, iter(x), np.clip if policy.output == "clip" else squash)

    return act


def ctrnn(policy, observations, actions, genes, seed):
    n = policy.neurons
    in_v = cells(policy.v_mask, n, size(observations), 0)
    v = matrix(policy.v_mask, np.hstack([in_v, np.ones((n, int(policy.bias)), bool)]), genes)
    w = matrix(policy.w_mask, cells(policy.w_mask, n, n, 1), genes)
    t = matrix(policy.t_mask, cells(policy.t_mask, n, size(actions), 2), genes)
    if policy.negative_diagonal:
        np.fill_diagonal(w, -np.abs(w.diagonal()))
    y = take(genes, n) if policy.initial_state else np.zeros(n)
    if policy.bounds == "fixed":
        low, high = policy.clip_min, policy.clip_max
    else:
        count = 1 if policy.bounds == "global" else n
        low, high = -np.abs(take(genes, count)), np.abs(take(genes, count))
    if policy.bounds == "legacy":
        low, high = low.max(), high.min()
    noise = gaussians(seed)

    def act(observation):
        nonlocal y
        u = np.append(inputs(observations, observation, policy.normalize_to), [1] * policy.bias)
        a = ACTIVATIONS[policy.activation](y)
        y = (a if policy.inplace else y) + policy.delta_t * (w @ a + v @ u)
        y = np.clip(y + policy.noise * take(noise, n), low, high)
        return action(actions, iter(np.tanh(t.T @ y)), lambda x, low, high: x)

    return act


def cells(mask, n, m, number):
    if mask.kind == "random":
        return take(uniforms(3 * mask.seed + number), n, m) < mask.param
    if mask.kind != "logarithmic":
        return np.ones((n, m), bool)
    powers = math.floor(math.log(max(n, m), mask.param) + 1e-9)
    if m > n:
        diagonal = [(round(j * (n - 1) / m), j) for j in range(m)]
    else:
        diagonal = [(i, round(i * (m - 1) / n)) for i in range(n)]
    found = np.zeros((n, m), bool)
    for (i, j), k, sign in itertools.product(diagonal, range(powers + 1), (1, -1)):
        found[i, (j + sign * math.floor(mask.param**k)) % m] = True
    return found


def matrix(mask, has_gene, genes):
    values = np.zeros(has_gene.shape)
    for i, j in np.argwhere(has_gene):
        values[i, j] = next(genes)
    if mask.kind == "learned":
        values[np.abs(values) < np.percentile(np.abs(values), mask.param, method="higher")] = 0
    return values


def mix(z):
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def uniforms(state):
    """SplitMix64."""
    while True:
        state = (state + 0x9E3779B97F4A7C15) % 2**64
        yield (mix(state) >> 11) / 2**53


def gaussians(seed):
    draws = uniforms(mix(seed))
    while True:
        yield math.sqrt(-2 * math.log(1 - next(draws))) * math.cos(math.tau * next(draws))


def actor(policy, observations, actions, genes, seed):
    build = ctrnn if hasattr(policy, "neurons") else mlp
    return build(policy, observations, actions, iter(genes), seed)


def num_params(policy, observations, actions):
    counter = itertools.count()
    actor(policy, observations, actions, counter, 0)
    return next(counter)


def episode(env_id, policy, row, seed, max_steps=None, env_kwargs=None):
    """The return, the length and `truncated` of one episode on a new instance."""
    with gymnasium.make(env_id, **env_kwargs or {}) as env:
        act = actor(policy, env.observation_space, env.action_space, np.float32(row), int(seed))
        observation, total = env.reset(seed=int(seed))[0], 0.0
        for length in itertools.count(1):
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            total += float(reward)
            if terminated or truncated or length == max_steps:
                return total, length, truncated or length == max_steps
