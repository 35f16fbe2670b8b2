"""Holds all that an engine records against another engine's."""

from functools import partial

import numpy as np

from tests.support.populations import population

close = partial(np.testing.assert_allclose, rtol=1e-3, atol=1e-3)
RECORDED = {"moments": True, "final_observations": True, "squared_actions": True}


def check_recorders(fleet, env, policy, engine, reference, **options):
    """Gives the result on `engine`."""
    weights, options = 0.5 * population(fleet, env, policy, 2), {"seeds": [3, 4], **options}
    ours, theirs = (
        fleet.evaluate(env, policy, weights, engine=one, **RECORDED, **options)
        for one in (engine, reference)
    )
    assert ours.lengths.tolist() == theirs.lengths.tolist()
    assert ours.truncated.tolist() == theirs.truncated.tolist()
    for name in ("returns", "final_observations", "squared_actions"):
        close(getattr(ours, name), getattr(theirs, name), err_msg=name)
    assert ours.moments.count == theirs.moments.count
    close(ours.moments.mean, theirs.moments.mean)
    for name in theirs.info:
        close(ours.info[name], theirs.info[name], err_msg=name)
    if "stint" not in options:
        got, expected = (
            fleet.collect(env, policy, weights[0], engine=one, **options)
            for one in (engine, reference)
        )
        for name in ("states", "actions", "rewards", "next_states", "terminated", "truncated"):
            close(getattr(got, name), getattr(expected, name), err_msg=name)
    return ours
