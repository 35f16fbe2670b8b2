"""TLS to the scheduler and to Redis."""

import pytest

import evalfleet as ef
from tests.support.cluster import Cluster, free_port
from tests.support.stage import assert_serves
from tests.support.waiting import eventually


def assert_shut_out(cluster, **options):
    with pytest.raises(ef.UnavailableError):
        cluster.connect(patience=0, **options).status()


def test_tls_serves_only_those_who_use_it_and_trust_its_authority(cluster, ours, theirs):
    cluster.add_scheduler(*ours.flags)
    cluster.add_evaluator("--tls-ca", ours.ca)
    assert_serves(cluster.connect(tls_ca=ours.ca))
    assert_shut_out(cluster)
    assert_shut_out(cluster, tls=True)
    assert_shut_out(cluster, tls_ca=theirs.ca)


def test_mutual_tls_serves_only_certificates_of_its_authority(cluster, ours, theirs):
    cluster.add_scheduler(*ours.flags, "--tls-client-ca", ours.ca)
    stranger = cluster.add_evaluator("--tls-ca", ours.ca, *theirs.flags, wait=False)
    cluster.add_evaluator("--tls-ca", ours.ca, *ours.flags)
    fleet = cluster.connect(tls_ca=ours.ca, tls_cert=ours.cert, tls_key=ours.key)
    eventually(lambda: stranger.logged("no scheduler at"), 120)
    assert_serves(fleet)
    assert len(fleet.status().evaluators) == 1
    assert_shut_out(cluster, tls_ca=ours.ca)
    assert_shut_out(cluster, tls_ca=ours.ca, tls_cert=theirs.cert, tls_key=theirs.key)


def test_a_client_that_asks_for_tls_never_falls_back_to_plain_text(cluster, ours):
    cluster.add_scheduler()
    assert_shut_out(cluster, tls_ca=ours.ca)


def test_files_that_cannot_be_used_are_named_at_once(cluster, ours, theirs):
    scheduler = cluster.add_scheduler("--tls-cert", ours.cert, "--tls-key", theirs.key, wait=False)
    assert str(theirs.key) in scheduler.refusal()
    with pytest.raises(ef.ConfigurationError, match="the authority"):
        cluster.connect(tls_ca=ours.key)
    with pytest.raises(ef.ConfigurationError, match="got only one"):
        cluster.connect(tls_cert=ours.cert)


def test_redis_is_reached_over_mutual_tls_and_its_certificate_is_checked(tmp_path, ours, theirs):
    port = free_port()
    flags = ["--port", 0, "--tls-port", port, "--tls-ca-cert-file", ours.ca]
    flags += ["--tls-cert-file", ours.cert, "--tls-key-file", ours.key]
    try:
        cluster = Cluster(tmp_path, *flags)
    except AssertionError as error:
        if "Bad directive" not in str(error):
            raise
        pytest.skip("this redis-server was built without TLS")
    with cluster:
        url = f"rediss://127.0.0.1:{port}?ssl_certfile={ours.cert}&ssl_keyfile={ours.key}"
        cluster.redis_url = f"{url}&ssl_ca_certs={ours.ca}"
        cluster.add_scheduler()
        cluster.add_evaluator()
        assert_serves(cluster.connect())
        wary = cluster.add_scheduler("--redis", f"{url}&ssl_ca_certs={theirs.ca}", wait=False)
        eventually(lambda: wary.logged("certificate verify failed"))
