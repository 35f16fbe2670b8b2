"""A service with --blobs gives the same numbers, and Redis stays small."""

import socket

import numpy as np

import evalfleet as ef
from evalfleet.store import keys
from evalfleet.store.blobs import POINTER_MARK
from evalfleet.store.chunks import CHUNK_BYTES
from tests.cli.test_up import up
from tests.faults.test_metrics import total, watched
from tests.support.cluster import HAZARDS
from tests.support.stage import HALF, LINEAR, PACED
from tests.support.waiting import eventually

WIDE = ef.MLP(hidden=[400, 400])
ENV = "Pendulum-v1"
LOOPBACK = "[::1]" if socket.has_dualstack_ipv6() else "127.0.0.1"


def population(rows):
    return np.random.default_rng(rows).normal(0, 0.05, (rows, 162_401)).astype(np.float32)


def test_weights_versions_and_results_go_to_s3_and_give_the_same_bits(cluster, s3_url, local_fleet):
    _, scrape = watched(cluster.add_scheduler, "--blobs", s3_url)
    cluster.add_evaluator(variables={"EVALFLEET_BLOBS": s3_url})
    fleet, redis = cluster.connect(), cluster.redis_client()
    options = {"engine": "gymnasium", "max_steps": 20}
    for weights in (population(2), population(30)):  # In the request, and uploaded
        expected = local_fleet.evaluate(ENV, WIDE, weights, **options).returns
        np.testing.assert_array_equal(
            fleet.evaluate(ENV, WIDE, weights, **options).returns, expected
        )
    for row in weights[:10]:
        fleet.publish("m", WIDE, row)
    np.testing.assert_array_equal(fleet.models.fetch("m@3").weights, weights[2])
    assert fleet.evaluate(ENV, "m@1", **options).returns[0] == expected[0]
    options = {"engine": "gymnasium", "max_steps": 3000, "steps": 9000}
    ours, theirs = (f.collect(ENV, LINEAR, np.ones(4), **options) for f in (fleet, local_fleet))
    np.testing.assert_array_equal(ours.states, theirs.states)
    parts = [part for key in redis.keys(keys.results("*")) for part in redis.hvals(key)]
    assert any(part.startswith(POINTER_MARK) for part in parts)
    assert max(map(len, parts)) <= CHUNK_BYTES
    sizes = [redis.memory_usage(key, samples=0) or 0 for key in redis.keys(keys.weights("*"))]
    assert sum(sizes) < weights.nbytes / 100
    assert total(scrape(), "blob_bytes_total", "written") > 42 * weights[0].nbytes


def test_blobs_are_switched_on_under_a_running_service(cluster, tmp_path):
    blobs = "--blobs", tmp_path / "blobs"
    old_scheduler, old_evaluator = cluster.add_scheduler(), cluster.add_evaluator()
    cluster.connect().publish("m", LINEAR, HALF)
    new_scheduler = cluster.add_scheduler(*blobs)
    eventually(lambda: not old_scheduler.is_serving())
    assert old_scheduler.logged("--blobs: expected")
    cluster.schedulers.remove(old_scheduler)
    fleet = cluster.connect()
    fleet.publish("m", LINEAR, 2 * HALF)
    job = fleet.submit(PACED, "m@2", seeds=[1])
    assert f"--blobs: expected {blobs[1]}" in old_evaluator.refusal()
    cluster.add_evaluator(*blobs)
    assert job.result(120).fitness[0] == 2
    assert fleet.evaluate(PACED, "m@1", seeds=[1]).fitness[0] == 1.5
    assert [fleet.models.fetch(f"m@{n}").weights[1] for n in (1, 2)] == [0.5, 1]
    assert new_scheduler.is_serving()


def test_up_takes_blobs_two_tokens_and_ipv6_and_ignores_a_proxy(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        proxy = f"http://127.0.0.1:{silent.getsockname()[1]}"
        variables = {"https_proxy": proxy, "http_proxy": proxy, "no_proxy": "", "NO_PROXY": ""}
        flags = "--blobs", "blobs", "--client-token", "a,b", "--client-token", "c", "--workers", 1
        flags += "--listen", f"{LOOPBACK}:0", "--env-module", HAZARDS
        with up(tmp_path, *flags, **variables) as (_, address, _):
            for token in ("a,b", "c"):
                with ef.connect(address, token=token) as fleet:
                    version = fleet.publish("m", LINEAR, HALF)
                    assert fleet.evaluate(PACED, f"m@{version}", seeds=[1]).fitness[0] == 1.5
            assert list(tmp_path.glob("blobs/*/weights/*"))
    assert not list(tmp_path.glob("blobs/*"))
