"""Other ways to install it."""

import json
import shutil

import evalfleet as ef
from tests.cluster.release import IMAGE, PATIENCE, REDIS_IMAGE, Namespace, Release
from tests.support.cluster import ROOT

TOKENS = {"client-token": "for-clients", "evaluator-token": "for-evaluators"}


def test_a_fixed_pool_on_an_external_redis_with_existing_secrets(namespace, release, authority):
    password = namespace.secret("evalfleet")["redis-password"]
    url = f"rediss://:{password}@evalfleet-redis:6379/1?ssl_ca_certs=/redis/ca.crt"
    namespace.add_secret("their-redis", {"url": url, "ca.crt": authority.read_text()})
    namespace.add_secret("their-tokens", TOKENS)
    values = {
        "existingSecret": "their-tokens",
        "redis": {"external": {"existingSecret": "their-redis"}},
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
