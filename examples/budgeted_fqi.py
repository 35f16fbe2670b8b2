"""Fitted Q iteration with a cost budget: collect, fit, and sweep the budgets in one job.

One network learns every budget. Its hidden layer is random, so a fit is one least-squares solve.
"""

import argparse

import numpy as np

import evalfleet as ef

ENV, BUDGETS = "TollRoad-v0", np.array([1.0, 2.0, 3.0, 4.0, 5.0, 6.0])
FINE = 6.0  # for each unit spent beyond the budget
HIDDEN, SWEEPS = 200, 22

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--samples", type=int, default=3000, help="in each round")
arguments = parser.parse_args()

random = np.random.default_rng(0)
policy = ef.Contextual(ef.MLP(hidden=(HIDDEN,), activation="relu"))
# Each unit bends at a typical (toll, spent, left, budget), and half see only budget minus spent.
matrix = random.standard_normal((HIDDEN, 4)) / [0.5, 2, 10, 2]
matrix[::2, 3] = -matrix[::2, 1]
bias = -(matrix * random.uniform(0, [1, 7, 20, 7], (HIDDEN, 4))).sum(axis=1)


def row(head):
    """`head` is (2, HIDDEN + 1): each action's weights, then its bias."""
    return np.concatenate([matrix.ravel(), bias, head[:, :-1].ravel(), head[:, -1]])


def fit(batches):
    states, actions, rewards, next_states, ended = (
        np.concatenate([getattr(batch, name) for batch in batches])
        for name in ("states", "actions", "rewards", "next_states", "terminated")
    )
    # A transition teaches every budget, whichever it was gathered with.
    over_before, over_after = (np.maximum(s[:, 1:2] - BUDGETS, 0) for s in (states, next_states))
    gains = rewards[:, None] - FINE * (over_after - over_before)
    hidden = (states @ matrix[:, :3].T + bias)[:, None] + BUDGETS[:, None] * matrix[:, 3]
    features = np.concatenate([np.maximum(hidden, 0), np.ones((*gains.shape, 1))], axis=2)
    by_action = [features[actions == action].reshape(-1, HIDDEN + 1) for action in range(2)]
    solvers = [np.linalg.solve(x.T @ x + 1e-2 * np.eye(HIDDEN + 1), x.T) for x in by_action]
    head = np.zeros((2, HIDDEN + 1))
    for _ in range(SWEEPS):
        future = ef.forward(policy, row(head), next_states, BUDGETS).max(axis=2)
        targets = gains + np.where(ended[:, None], 0, future)
        head = np.array([solvers[a] @ targets[actions == a].ravel() for a in range(2)])
    return row(head)


def report(labels, result):
    costs = result.info["cost"].mean(axis=1)
    for label, reward, cost in zip(labels, result.fitness, costs, strict=True):
        print(f"{label}: reward {reward:.1f}, cost {cost:.1f}")


with ef.local(env_modules=["toll_road"]) as fleet:
    weights, batches = row(np.zeros((2, HIDDEN + 1))), []
    test = {"episodes": 300, "seed": 1000, "info": {"cost": "sum"}}
    report(["random"], fleet.evaluate(ENV, policy, policy.rows(weights, [0]), epsilon=1, **test))
    for turn in range(arguments.rounds):
        for candidate in policy.rows(weights, BUDGETS):
            options = {"steps": arguments.samples // len(BUDGETS), "epsilon": 0.3 if turn else 1}
            batches.append(fleet.collect(ENV, policy, candidate, seed=len(batches), **options))
        weights = fit(batches)
    sweep = fleet.evaluate(ENV, policy, policy.rows(weights, BUDGETS), **test)
    report([f"budget {budget:g}" for budget in BUDGETS], sweep)
