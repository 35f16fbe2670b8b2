"""`evalfleet autoscaler`, between a real scheduler and a stand-in for Kubernetes' API."""

import json
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import evalfleet as ef
from evalfleet.autoscaler import Autoscaler, Deployments, Pool, ScalingTimes, read_pools
from evalfleet.autoscaler.deployments import DELETION_COST
from evalfleet.spec.status import EvaluatorStatus, FleetStatus, PoolStatus
from tests.support.cluster import Process, clean_environment, evalfleet_command, free_port
from tests.support.waiting import eventually

SETTINGS = {"deployment": "pool-cpu", "workers": 1, "maxReplicas": 4}


class Api(ThreadingHTTPServer):
    """Holds `replicas` for each Deployment, and records `patches` as (name, body)."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.replicas, self.patches, self.forbidden = {"pool-cpu": 0}, [], set()
        self.kubeconfig = folder / "kubeconfig"
        server = f"http://127.0.0.1:{self.server_port}"
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": server}}],
        }
        self.kubeconfig.write_text(json.dumps(config))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self, change=None):
        kind, name, *_ = self.path.partition("?")[0].split("/namespaces/lab/")[1].split("/")
        if name in self.server.forbidden:
            return self.answer(403, {"message": f"{name} is forbidden"})
        if change:
            self.server.patches.append((name, change))
        if kind == "pods":
            return self.answer(200, {})
        if change:
            self.server.replicas[name] = change["spec"]["replicas"]
        replicas = self.server.replicas[name]
        return self.answer(200, {"spec": {"replicas": replicas} if replicas else {}})

    def do_PATCH(self):
        self.do_GET(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def api(tmp_path):
    with Api(tmp_path) as api:
        threading.Thread(target=api.serve_forever, args=(0.05,), daemon=True).start()
        yield api
        api.shutdown()


@pytest.fixture
def pools_file(tmp_path):
    (tmp_path / "pools.json").write_text(json.dumps({"cpu": SETTINGS}))
    return tmp_path / "pools.json"


class Showing:
    """A fleet that always has this status."""

    def __init__(self, **status):
        self.status = lambda: FleetStatus(**status)


def autoscaler_of(api, fleet, *names, **how):
    pools = [Pool(name, f"pool-{name}", 1, 0, 4) for name in names]
    return Autoscaler(
        fleet, Deployments("lab", api.kubeconfig), pools, ScalingTimes(10, cooldown=60), **how
    )


def fetch(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
            return answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code


def test_a_job_wakes_the_pool_an_outage_changes_nothing_and_then_it_sleeps(
    cluster, api, pools_file
):
    scheduler, metrics = cluster.add_scheduler(), f"127.0.0.1:{free_port()}"
    command = evalfleet_command(
        *("autoscaler", "--connect", cluster.address, "--pools", pools_file, "--namespace=lab"),
        *("--kubeconfig", api.kubeconfig, "--cooldown=0", "--metrics", metrics),
    )
    autoscaler = Process(command, cluster.folder / "autoscaler.log", "autoscaler ready")
    try:
        autoscaler.start()
        job = cluster.connect().submit("CartPole-v1", ef.MLP(), np.zeros(10))
        eventually(lambda: 'autoscaler_pods{pool="cpu"} 1' in fetch(f"http://{metrics}/metrics"))
        assert api.replicas == {"pool-cpu": 1}

        scheduler.kill()
        eventually(lambda: fetch(f"http://{metrics}/readyz") == 503)
        assert "evalfleet_autoscaler_errors_total 0" not in fetch(f"http://{metrics}/metrics")
        scheduler.start()

        job.cancel()
        eventually(lambda: api.replicas == {"pool-cpu": 0})
        assert [change["spec"]["replicas"] for _, change in api.patches] == [1, 0]
        assert autoscaler.terminate() == 0
    finally:
        autoscaler.kill()


def test_its_own_pods_are_priced_by_their_tasks_before_the_pool_shrinks(api):
    api.replicas["pool-cpu"], api.forbidden = 3, {"pool-cpu-gone"}
    tasks = {"pool-cpu-gone": 0, "pool-cpu-idle": 0, "pool-cpu-busy": 2, "a-workstation": 0}
    fleet = Showing(
        evaluators=[
            EvaluatorStatus(id=h, host=h, pools=("cpu",), tasks=n) for h, n in tasks.items()
        ],
        pools=[PoolStatus(name="cpu", jobs=1, episodes=2, tasks_running=2)],
    )
    autoscaler = autoscaler_of(api, fleet, "cpu")
    assert autoscaler.reconcile(now=0) == autoscaler.reconcile(now=61) == set()
    assert api.patches == [
        ("pool-cpu-idle", {"metadata": {"annotations": {DELETION_COST: "0"}}}),
        ("pool-cpu-busy", {"metadata": {"annotations": {DELETION_COST: "2"}}}),
        ("pool-cpu", {"spec": {"replicas": 1}}),
    ]


def test_a_pool_shrinks_with_no_call_about_a_pod_if_none_is_to_be_marked(api):
    api.replicas["pool-cpu"] = 3
    fleet = Showing(
        evaluators=[EvaluatorStatus(id="a", host="pool-cpu-busy", pools=("cpu",), tasks=2)],
        pools=[PoolStatus(name="cpu", jobs=1, episodes=2, tasks_running=2)],
    )
    autoscaler = autoscaler_of(api, fleet, "cpu", mark_pods=False)
    assert autoscaler.reconcile(now=0) == autoscaler.reconcile(now=61) == set()
    assert api.patches == [("pool-cpu", {"spec": {"replicas": 1}})]


def test_a_pool_that_it_may_not_scale_does_not_hold_up_the_others(api):
    api.forbidden = {"pool-gpu"}
    fleet = Showing(pools=[PoolStatus(name=name, jobs=1) for name in ("gpu", "cpu")])
    assert autoscaler_of(api, fleet, "gpu", "cpu").reconcile(now=0) == {
        "could not read the scale of pool-gpu: 403 pool-gpu is forbidden"
    }
    assert api.replicas == {"pool-cpu": 1}


def test_an_api_that_is_away_is_a_problem_and_not_a_crash(api):
    api.shutdown()
    api.server_close()
    (problem,) = autoscaler_of(api, Showing(), "cpu").reconcile(now=0)
    assert problem.startswith("could not read the scale of pool-cpu")


def test_it_never_takes_the_users_current_context(api, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(api.kubeconfig))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    with pytest.raises(ef.ConfigurationError, match="--kubeconfig: expected one"):
        Deployments("lab", None)


@pytest.mark.parametrize(
    "text", ["", "[1]", "a: [", "just words", "contexts: 3\ncurrent-context: x"]
)
def test_a_file_that_is_no_kubeconfig_is_refused(tmp_path, text):
    (tmp_path / "config").write_text(text)
    with pytest.raises(ef.ConfigurationError, match="--kubeconfig: expected a kubeconfig file"):
        Deployments("lab", tmp_path / "config")


@pytest.mark.parametrize(
    ("pools", "message"),
    [
        ([], "the file: expected an object"),
        ({"CPU": SETTINGS}, "a pool's name: expected"),
        ({"cpu": 3}, "cpu: expected an object"),
        ({"cpu": SETTINGS | {"worker": 1}}, "Did you mean 'workers'"),
        ({"cpu": SETTINGS | {"workers": 0}}, "cpu.workers: expected an integer from 1"),
        ({"cpu": SETTINGS | {"minReplicas": 5}}, "cpu.maxReplicas: expected an integer from 5"),
        ({"cpu": SETTINGS | {"deployment": "a/b"}}, "cpu.deployment: expected a Deployment's name"),
        ({"cpu": SETTINGS, "gpu": SETTINGS}, "deployment: expected one for each pool"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(pools_file, pools, message):
    pools_file.write_text(json.dumps(pools))
    with pytest.raises(ef.ConfigurationError, match=message):
        read_pools(pools_file)


def test_without_the_extra_it_says_how_to_install_it(pools_file):
    script = "import sys; sys.modules['kubernetes'] = None; from evalfleet.cli import main; main()"
    command = [sys.executable, "-c", script, "autoscaler", "--pools", pools_file, "--namespace=lab"]
    done = subprocess.run(command, capture_output=True, text=True, env=clean_environment())
    assert done.returncode == 1
    assert 'pip install ".[kubernetes]"' in done.stderr
    assert "Traceback" not in done.stderr
