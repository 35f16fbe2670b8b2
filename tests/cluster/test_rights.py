"""What Kubernetes lets the autoscaler do."""

import json

import pytest
from kubernetes import client, config

from evalfleet.autoscaler.deployments import DELETION_COST
from tests.cluster.release import CONTEXT, soon
from tests.cluster.slow_job import FOR_EVER


@pytest.fixture
def account(namespace, release):
    return f"--as=system:serviceaccount:{namespace.name}:evalfleet-autoscaler"


@pytest.mark.parametrize(
    ("request_", "allowed"),
    [
        ("patch deployment/evalfleet-pool-cpu --subresource=scale", "yes"),
        ("patch deployment/evalfleet-scheduler --subresource=scale", "no"),
        ("patch deployment/evalfleet-pool-cpu", "no"),
        ("get secrets", "no"),
        ("create pods", "no"),
        ("patch pods --subresource=ephemeralcontainers", "no"),
        ("delete pods", "no"),
    ],
)
def test_the_autoscaler_may_scale_its_pools_and_little_else(namespace, account, request_, allowed):
    answer = namespace.kubectl("auth", "can-i", *request_.split(), account, check=False)
    assert answer.stdout.strip() == allowed


def test_it_may_change_an_evaluators_deletion_cost_and_nothing_else(
    namespace, release, account, slow_job
):
    def refusal(pod, change):
        # kubectl would read the pod first, which this account may not.
        api = client.CoreV1Api(config.new_client_from_config(context=CONTEXT))
        api.api_client.set_default_header("Impersonate-User", account.removeprefix("--as="))
        try:
            api.patch_namespaced_pod(pod, namespace.name, change, dry_run="All")
        except client.ApiException as error:
            return json.loads(error.body)["message"]
        return None

    evaluator = soon(slow_job(candidates=1, episodes=1, pause=FOR_EVER).busy_pods).pop()
    cost = {"metadata": {"annotations": {DELETION_COST: "7"}}}
    assert refusal(evaluator, cost) is None
    assert "only its own release's evaluators" in refusal("evalfleet-redis-0", cost)
    for change in [
        {"spec": {"containers": [{"name": "evaluator", "image": "another"}]}},
        {"metadata": {"labels": {"team": "another"}}},
        {"metadata": {"annotations": {"new": "one"}}},
        {"metadata": {"annotations": {"example.com/owner": None}}},
        {"metadata": {"finalizers": ["example.com/keep"]}},
    ]:
        assert "only a pod's deletion cost" in refusal(evaluator, change)
