"""A proxy between a client and the scheduler may cut a call, or refuse a large one."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import evalfleet as ef
from evalfleet.wire import endpoint
from tests.support.cluster import Cluster, clean_environment
from tests.support.nginx import nginx
from tests.support.stage import LINEAR, PACED, STAGED, assert_serves, scores
from tests.support.waiting import eventually

# Weights that go with the job, and weights that are uploaded
LARGE = [np.zeros((rows, 20_001), np.float32) for rows in (15, 40)]
WIDE = {"env": "hazard/Wide-v0", "policy": LINEAR, "env_kwargs": {"inputs": 20_000}}


@pytest.fixture(scope="module")
def behind(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("behind")) as cluster:
        cluster.add_scheduler(*STAGED)
        cluster.add_evaluator()
        yield cluster


def test_waits_resume_after_nginx_resets_their_streams(behind, stage):
    with nginx(behind, "grpc_read_timeout 150ms;") as proxy, ef.connect(proxy.address) as fleet:
        waited, watched = stage.submit(fleet, seeds=[1]), stage.submit(fleet, seeds=[2])

        def resets(method):
            lines = proxy.log.read_text().splitlines()
            return sum("timed out" in line and method in line for line in lines)

        with ThreadPoolExecutor() as threads:
            first = threads.submit(waited.result, 120)
            second = threads.submit(lambda: next(ef.as_completed([watched], 120)))
            try:
                eventually(lambda: resets("WatchJob") > 2 and resets("AwaitJobs") > 2)
            finally:
                stage.open()
            assert first.result().returns.tolist() == scores([1])
            assert second.result().result(0).returns.tolist() == scores([2])


@pytest.mark.parametrize("weights", LARGE, ids=["inline", "uploaded"])
def test_the_cap_of_nginx_on_a_body_is_named_and_the_advice_works(behind, weights):
    with nginx(behind) as proxy, ef.connect(proxy.address) as fleet:
        with pytest.raises(ef.ConfigurationError, match=r"proxy.*client_max_body_size to 0"):
            fleet.evaluate(weights=weights, **WIDE)
        assert_serves(fleet)
    with nginx(behind, "client_max_body_size 0;") as proxy, ef.connect(proxy.address) as fleet:
        assert fleet.evaluate(weights=weights, **WIDE).ok.all()


def test_a_loop_of_jobs_may_send_more_in_all_than_the_cap_of_nginx(behind):
    with nginx(behind) as proxy, ef.connect(proxy.address) as fleet:
        for _ in range(8):
            assert fleet.evaluate(weights=LARGE[0][:4], **WIDE).ok.all()


def test_a_report_that_is_too_large_for_nginx_fails_its_job_and_names_the_cap(cluster):
    scheduler = cluster.add_scheduler()
    fleet, wide = cluster.connect(), WIDE | {"env_kwargs": {"inputs": 200_000}}
    with nginx(cluster) as proxy:
        scheduler.address = proxy.address
        cluster.add_evaluator()
        with pytest.raises(ef.InvalidJobError, match="client_max_body_size"):
            fleet.collect(weights=np.zeros(200_001), **wide)
        assert_serves(fleet)


def test_a_service_on_loopback_is_reached_directly_whatever_proxy_is_set(behind):
    port = behind.address.rpartition(":")[2]
    program = (
        "import evalfleet as ef\n"
        "for host in '127.0.0.1', 'localhost':\n"
        f"    fleet = ef.connect(host + ':{port}')\n"
        f"    print(fleet.evaluate({PACED!r}, ef.MLP(), [0, 0], seeds=[3]).fitness)"
    )
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        variables = clean_environment(https_proxy=url, http_proxy=url, grpc_proxy=url)
        variables |= {"no_proxy": "", "no_grpc_proxy": ""}
        printed = subprocess.check_output([sys.executable, "-c", program], env=variables)
    assert printed.split() == [b"[3.]"] * 2


@pytest.mark.parametrize(
    ("host", "direct"),
    [
        *((host, True) for host in ("127.0.0.2", "[::1]", "LocalHost.", "a.localhost", "0.0.0.0")),
        ("[::ffff:127.0.0.1]", True),
        *((host, False) for host in ("192.0.2.1", "localhost.example", "127.example", "fleet")),
    ],
)
def test_only_an_address_of_this_machine_passes_the_proxy_by(host, direct):
    assert dict(endpoint.client_options(f"{host}:1"))["grpc.enable_http_proxy"] == (not direct)
