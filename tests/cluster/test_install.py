import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import evalfleet as ef
from tests.cluster.release import CONTEXT, IMAGE, PATIENCE, soon
from tests.cluster.slow_job import FOR_EVER
from tests.support.cluster import free_port


def test_helm_test_passes_under_the_restricted_standard(namespace, release):
    unrestricted = namespace.kubectl("run", "plain", f"--image={IMAGE}", check=False)
    assert 'violates PodSecurity "restricted' in unrestricted.stderr
    assert "Pool cpu works: fitness 500" in release.test()


def test_the_commands_in_the_notes_score_a_policy(namespace, release, tmp_path):
    notes = namespace.helm("get", "notes", release.name).stdout
    script = "\n".join(line for line in notes.splitlines() if line.startswith("  "))
    script = script.replace("kubectl", f"kubectl --context {CONTEXT}")
    script = script.replace("50051", str(free_port()))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with (tmp_path / "output").open("w") as output:
        shell = subprocess.Popen(
            ["sh", "-ec", script],
            stdout=output,
            stderr=output,
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            start_new_session=True,
        )
    try:
        shell.wait(PATIENCE)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)  # The port-forward that it leaves running
    assert "Pool cpu works" in (tmp_path / "output").read_text()
    assert shell.returncode == 0


def test_a_call_with_no_token_is_refused(address, tls):
    with (
        ef.connect(address, **tls) as stranger,
        pytest.raises(ef.AccessDeniedError, match="got none"),
    ):
        stranger.submit("CartPole-v1", ef.MLP(), np.zeros(10))


@pytest.mark.parametrize("files", [[], ["tls_ca"]], ids=["in clear text", "with no certificate"])
def test_a_call_without_mutual_tls_is_not_served(namespace, address, tls, files):
    token = namespace.secret("evalfleet")["client-token"]
    with (
        ef.connect(
            address, token=token, patience=1, **{name: tls[name] for name in files}
        ) as fleet,
        pytest.raises(ef.UnavailableError),
    ):
        fleet.status()


def test_the_hooks_reach_every_running_pod(namespace, release, slow_job):
    evaluator = soon(slow_job(candidates=1, episodes=1, pause=FOR_EVER).busy_pods).pop()
    others = [release.pod_names(part)[0] for part in ("scheduler", "redis", "autoscaler")]
    for name in (evaluator, *others):
        shown = namespace.kubectl("exec", name, "--", "sh", "-c", "echo $TEAM $LICENCE /prepared/*")
        assert shown.stdout.split() == ["lab", "granted", "/prepared/file"]
        pod = namespace.get("pod", name)
        assert pod["metadata"]["labels"]["team"] == "lab"
        assert pod["metadata"]["annotations"]["example.com/owner"] == "lab"
        assert (pod["spec"]["serviceAccountName"] == "lab") != ("autoscaler" in name)


def test_a_users_own_environment_runs_from_the_example_image(fleet):
    opposes, idles = fleet.evaluate("Thermostat-v0", ef.MLP(), [[-1, 0], [0, 0]]).fitness
    assert idles < opposes < 0


def test_weights_larger_than_dev_shm_are_scored(fleet):
    policy = ef.MLP(hidden=(256, 256))
    weights = np.zeros((400, fleet.num_params("CartPole-v1", policy)), np.float32)
    assert weights.nbytes > 100e6
    assert fleet.evaluate("CartPole-v1", policy, weights, max_steps=2).fitness.tolist() == [2] * 400


def test_a_pod_compiles_nothing(namespace, fleet, slow_job):
    for env in ("Acrobot-v1", "Pendulum-v1", "Hopper-v5"):
        for policy in (ef.MLP(hidden=(8,)), ef.CTRNN(4)):
            weights = np.zeros((64, fleet.num_params(env, policy)))
            assert fleet.evaluate(env, policy, weights, max_steps=5).engine == "compiled"
    slow = slow_job(candidates=1, episodes=1, pause=FOR_EVER)  # It keeps the pod there.
    for pod in soon(slow.busy_pods):
        namespace.kubectl("exec", pod, "--", "diff", "-rq", "/opt/kernels", "/tmp/kernels")


def test_the_metrics_service_leads_to_the_metrics_of_every_service(namespace, release, slow_job):
    slow = slow_job(candidates=1, episodes=1, pause=FOR_EVER)
    evaluator = soon(slow.busy_pods).pop()
    expected = {
        **dict.fromkeys(release.pod_names("scheduler"), "evalfleet_redis_up 1"),
        **dict.fromkeys(release.pod_names("autoscaler"), 'evalfleet_autoscaler_pods{pool="cpu"}'),
        evaluator: "evalfleet_workers 1",
    }

    def listed_ports():
        selector = "--selector=kubernetes.io/service-name=evalfleet-metrics"
        ports = {
            endpoint["targetRef"]["name"]: port["port"]
            for part in namespace.get("endpointslices", selector)["items"]
            for port in part["ports"] or ()
            for endpoint in part["endpoints"] or ()
        }
        return ports.keys() >= expected.keys() and ports

    ports = soon(listed_ports)
    for pod, line in expected.items():
        path = f"/api/v1/namespaces/{namespace.name}/pods/{pod}:{ports[pod]}/proxy/metrics"
        assert line in namespace.kubectl("get", "--raw", path).stdout
