import numpy as np
import pytest

import evalfleet as ef
from tests.cluster.release import soon
from tests.cluster.slow_job import FOR_EVER, assert_same_bits

# Results keep coming, for longer than any test takes.
STEADY = {"candidates": 40, "episodes": 100, "pause": 0.5}


def retries(fleet):
    return sum(pool.retries for pool in fleet.status().pools)


@pytest.mark.parametrize("how", [[], ["--grace-period=1"]], ids=["with grace", "killed"])
def test_an_evaluator_deleted_in_an_episode_loses_nothing(namespace, fleet, slow_job, how):
    slow = slow_job(candidates=8, episodes=8, pause=FOR_EVER, first_slow_seed=2)
    soon(lambda: slow.job.status().episodes_done)
    before = retries(fleet)
    namespace.kubectl("delete", "pod", *soon(slow.busy_pods), "--ignore-not-found", *how)
    soon(lambda: retries(fleet) > before)
    slow.finish_and_compare()


def test_both_schedulers_deleted_in_a_job_lose_nothing(namespace, release, slow_job):
    slow = slow_job(**STEADY)
    slow.wait_for_progress()
    doomed = release.pod_names("scheduler")
    assert len(doomed) == 2
    namespace.kubectl("delete", "pod", *doomed)
    slow.wait_for_progress()
    slow.finish_and_compare()


def test_an_upgrade_in_a_job_replaces_the_pods_and_keeps_the_secrets(namespace, release, slow_job):
    slow = slow_job(**STEADY)
    soon(lambda: len(slow.busy_pods()) == 2)
    components = ("scheduler", "evaluator", "redis", "autoscaler")
    old_pods = release.pod_ids(*components)
    tokens, tls = namespace.secret("evalfleet"), namespace.secret("evalfleet-tls")
    client_tls = namespace.secret("evalfleet-client-tls")

    release.install_or_upgrade(
        "--set=tls.extraNames={fleet.example.com},pools.cpu.graceSeconds=4",
        "--set=autoscaling.cooldownSeconds=6",
    )

    soon(lambda: old_pods.isdisjoint(release.pod_ids(*components)))
    assert namespace.get("deployment", "evalfleet-pool-cpu")["spec"]["replicas"] == 2
    assert namespace.secret("evalfleet") == tokens
    assert namespace.secret("evalfleet-client-tls") == client_tls
    reissued = namespace.secret("evalfleet-tls")
    assert reissued["ca.crt"] == tls["ca.crt"]
    assert reissued["tls.crt"] != tls["tls.crt"]
    slow.wait_for_progress()
    slow.finish_and_compare()


def test_models_and_jobs_outlive_the_redis_pod(namespace, release, fleet, slow_job):
    weights = np.random.default_rng(0).standard_normal((16, 10))
    finished = fleet.submit("CartPole-v1", ef.MLP(), weights, episodes=4)
    result = finished.result()
    version = fleet.publish("balancer", ef.MLP(), weights[3])
    slow = slow_job(**STEADY)
    slow.wait_for_progress()
    old_pod = release.pod_ids("redis")

    namespace.kubectl("delete", "pod", "evalfleet-redis-0")

    assert_same_bits(fleet.job(finished.id).result(), result)
    assert old_pod.isdisjoint(release.pod_ids("redis"))
    slow.wait_for_progress()
    slow.finish_and_compare()
    published = fleet.evaluate("CartPole-v1", f"balancer@{version}", episodes=4)
    assert published.returns.tolist() == [result.returns[3].tolist()]
