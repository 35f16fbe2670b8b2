"""Drives kubectl and helm, in one namespace of the cluster that the test was given."""

import base64
import contextlib
import json
import os
import secrets
import subprocess
import threading

from tests.support.cluster import ROOT, free_port
from tests.support.waiting import eventually

CONTEXT = os.environ.get("EVALFLEET_TEST_CONTEXT")
IMAGE = os.environ.get("EVALFLEET_TEST_IMAGE", "evalfleet:test")
REDIS_IMAGE = os.environ.get("EVALFLEET_TEST_REDIS_IMAGE", "redis:7.4")
RELEASED_IMAGE = os.environ.get("EVALFLEET_TEST_RELEASED_IMAGE", "evalfleet:released")

PATIENCE = 300
TEAMS = {"vision": {"tokens": ["for-vision"], "weight": 3}, "robots": {"tokens": ["for-robots"]}}


def soon(condition):
    return eventually(condition, PATIENCE, interval=0.5)


def run(*command, stdin=None, check=True):
    done = subprocess.run(list(map(str, command)), input=stdin, capture_output=True, text=True)
    assert not (check and done.returncode), f"{command} failed:\n{done.stdout}{done.stderr}"
    return done


class Namespace:
    """A new one, which enforces the restricted Pod Security Standard."""

    def __init__(self):
        self.name = f"evalfleet-test-{secrets.token_hex(3)}"
        self._kubectl = ["kubectl", "--context", CONTEXT, "--namespace", self.name]

    def __enter__(self):
        self.kubectl("create", "namespace", self.name)
        self.kubectl(
            "label", "namespace", self.name, "pod-security.kubernetes.io/enforce=restricted"
        )
        return self

    def __exit__(self, *_):
        self.kubectl("delete", "namespace", self.name, "--wait=false")

    def kubectl(self, *arguments, **how):
        return run(*self._kubectl, *arguments, **how)

    def helm(self, *arguments, **how):
        return run("helm", "--kube-context", CONTEXT, "--namespace", self.name, *arguments, **how)

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "--output=json").stdout)

    def secret(self, name):
        data = self.get("secret", name)["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def add_secret(self, name, values):
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}
        self.kubectl("create", "--filename=-", stdin=json.dumps(secret | {"stringData": values}))

    def describe(self):
        """What explains a failure."""
        logs = ("--selector=app.kubernetes.io/name=evalfleet", "--prefix", "--tail=25")
        questions = [
            ("get", "pods,deployments,pvc"),
            ("events", "--types=Warning"),
            ("logs", *logs),
        ]
        return "\n".join(self.kubectl(*question, check=False).stdout for question in questions)

    @contextlib.contextmanager
    def tunnel(self, service):
        """Gives a loopback address. A forward ends with its pod, so this starts another."""
        port, closing = free_port(), threading.Event()
        command = [*self._kubectl, "port-forward", f"service/{service}", f"{port}:grpc"]
        open_once = threading.Event()

        def keep_open():
            while not closing.is_set():
                with subprocess.Popen(
                    command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
                ) as forward:
                    if forward.stdout.readline():
                        open_once.set()
                    while forward.poll() is None and not closing.wait(0.2):
                        pass
                    forward.kill()
                closing.wait(0.5)

        keeper = threading.Thread(target=keep_open, daemon=True)
        keeper.start()
        try:
            assert open_once.wait(PATIENCE), f"{command} never listened"
            yield f"127.0.0.1:{port}"
        finally:
            closing.set()
            keeper.join(PATIENCE)


class Release:
    """The chart, with requests so small that it fits any node."""

    def __init__(self, namespace, name, values):
        self.namespace, self.name, self._values = namespace, name, values

    def install_or_upgrade(self, *flags, chart=ROOT / "helm/evalfleet", image=IMAGE):
        repository, _, tag = image.rpartition(":")
        parts = ("scheduler", "poolDefaults", "redis", "autoscaling")
        self.namespace.helm(
            *("upgrade", "--install", self.name, chart, "--values=-"),
            f"--set-string=image.repository={repository},image.tag={tag},redis.image={REDIS_IMAGE}",
            *(f"--set={part}.resources.requests.cpu=20m" for part in parts),
            *("--wait", f"--timeout={PATIENCE}s", *flags),
            stdin=json.dumps(self._values),
        )

    def pods(self, component):
        """The oldest first, with those that are starting or stopping."""
        labels = f"app.kubernetes.io/instance={self.name},app.kubernetes.io/component={component}"
        order = "--sort-by=.metadata.creationTimestamp"
        return self.namespace.get("pods", f"--selector={labels}", order)["items"]

    def pod_names(self, component):
        return [pod["metadata"]["name"] for pod in self.pods(component)]

    def pod_ids(self, *components):
        return {pod["metadata"]["uid"] for component in components for pod in self.pods(component)}

    def test(self):
        return self.namespace.helm("test", self.name, "--logs", f"--timeout={PATIENCE}s").stdout
