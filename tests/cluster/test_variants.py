"""Other ways to install it."""

import json
import shutil

import numpy as np

import evalfleet as ef
from tests.cluster.release import IMAGE, PATIENCE, REDIS_IMAGE, Namespace, Release
from tests.support.cluster import ROOT

TOKENS = {"client-token": "for-clients", "evaluator-token": "for-evaluators"}
CLAIM = {
    "apiVersion": "v1",
    "kind": "PersistentVolumeClaim",
    "metadata": {"name": "blobs"},
    # With one node, that is enough for several pods.
    "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
}


def test_a_fixed_pool_on_an_external_redis_with_a_volume_of_blobs(namespace, release):
    password = namespace.secret("evalfleet")["redis-password"]
    files = "ssl_ca_certs=/redis/ca.crt&ssl_certfile=/redis/tls.crt&ssl_keyfile=/redis/tls.key"
    url = f"rediss://:{password}@evalfleet-redis:6379/1?{files}"
    namespace.add_secret("their-redis", {"url": url} | namespace.secret("evalfleet-client-tls"))
    namespace.kubectl("create", "--filename=-", stdin=json.dumps(CLAIM))
    namespace.add_secret("their-tokens", TOKENS)
    values = {
        "existingSecret": "their-tokens",
        "redis": {"external": {"existingSecret": "their-redis"}},
        "blobs": {"existingClaim": "blobs"},
        "scheduler": {"replicas": 1},
        "autoscaling": {"mode": "none"},
        "pools": {"cpu": None, "small": {"workers": 1}},
    }
    other = Release(namespace, "other", values)
    # The Redis that stands in for an external one admits only its own release.
    namespace.kubectl("delete", "networkpolicy", "evalfleet", "evalfleet-redis")
    other.install_or_upgrade()
    assert "Pool small works" in other.test()
    assert other.pods("redis") == other.pods("autoscaler") == []
    with namespace.tunnel("other-evalfleet") as at, ef.connect(at, token="for-clients") as fleet:
        policy, weights = ef.MLP(hidden=(256,)), np.zeros((1000, 1794), np.float32)
        result = fleet.evaluate("CartPole-v1", policy, weights, max_steps=2, pool="small")
        assert result.fitness.tolist() == [2] * 1000
        fleet.publish("large", ef.MLP(hidden=(1024, 1024)), np.ones(1_056_770, np.float32))
    (evaluator,) = other.pod_names("evaluator")
    assert namespace.kubectl("exec", evaluator, "--", "find", "/blobs", "-size", "+1M").stdout
    namespace.helm("uninstall", other.name)


def test_the_plain_manifests_score_a_policy(tmp_path):
    shutil.copytree(ROOT / "k8s", tmp_path / "k8s")
    small = {"op": "add", "path": "/spec/template/spec/containers/0/resources", "value": {}}
    images = {"evalfleet": IMAGE.rpartition(":"), "redis": REDIS_IMAGE.rpartition(":")}
    with Namespace() as own:
        overlay = {
            "resources": ["k8s"],
            "namespace": own.name,
            "images": [{"name": k, "newName": v[0], "newTag": v[2]} for k, v in images.items()],
            "patches": [{"target": {"group": "apps"}, "patch": json.dumps([small])}],
        }
        (tmp_path / "kustomization.yaml").write_text(json.dumps(overlay))
        own.add_secret("evalfleet", TOKENS | {"redis-password": "forRedis"})
        own.kubectl("apply", "--kustomize", tmp_path)
        own.kubectl("rollout", "status", "deployment", f"--timeout={PATIENCE}s")
        with own.tunnel("evalfleet") as address, ef.connect(address, token="for-clients") as fleet:
            assert fleet.evaluate("CartPole-v1", ef.MLP(), [0] * 10, max_steps=3).fitness == [3]
