import time

import numpy as np

import evalfleet as ef
from tests.cluster.release import soon
from tests.cluster.slow_job import FOR_EVER, assert_same_bits


def wait_for_no_pods(release):
    soon(lambda: not release.pods("evaluator"))


def test_a_job_wakes_a_pool_gives_the_bits_of_local_and_lets_it_sleep(release, fleet, local_fleet):
    policy = ef.MLP(hidden=(16,))
    weights = np.random.default_rng(0).standard_normal((256, 81))
    wait_for_no_pods(release)
    result = fleet.evaluate("Pendulum-v1", policy, weights, episodes=8, seed=1)
    expected = local_fleet.evaluate("Pendulum-v1", policy, weights, episodes=8, seed=1)
    assert_same_bits(result, expected)
    assert result.engine == expected.engine == "compiled"
    wait_for_no_pods(release)


def test_a_dry_run_of_a_team_that_is_not_the_autoscalers_wakes_a_pool(release, connect):
    wait_for_no_pods(release)
    assert connect("for-robots").num_params("CartPole-v1", ef.MLP()) == 10


def test_a_pool_grows_for_waiting_work_and_sheds_its_idle_pod_first(release, slow_job):
    slow = slow_job(candidates=1, episodes=2, pause=FOR_EVER)
    soon(slow.busy_pods)
    # An idle pod gets a copy of a task that takes half as long again as the first did. After so
    # long a first, the pool has shrunk before then.
    long_enough = time.monotonic() + 30
    soon(lambda: len(slow.busy_pods()) == 2 and time.monotonic() > long_enough)
    # Left to itself, Kubernetes prefers to delete the newer.
    older, newer = (pod for pod in release.pod_names("evaluator") if pod in slow.busy_pods())
    slow.hurry(older)
    soon(lambda: len(release.pods("evaluator")) == 1)
    assert release.pod_names("evaluator") == [newer]
    assert slow.busy_pods() == {newer}
    slow.finish_and_compare()
