"""Several tokens or authorities at once, and both families of addresses."""

import socket

import pytest

import evalfleet as ef
from evalfleet.metrics.http import listening
from evalfleet.scheduler import Access
from evalfleet.spec.errors import ConfigurationError
from tests.access.conftest import Papers
from tests.support.stage import assert_serves


def test_every_token_of_a_role_works_and_no_other(cluster):
    variables = {"EVALFLEET_EVALUATOR_TOKEN": "old\nne,w\n"}
    cluster.add_scheduler("--client-token", "A", "--client-token", "B", variables=variables)
    cluster.add_evaluator("--evaluator-token", "ne,w")
    for token in "AB":
        assert_serves(cluster.connect(token=token))
    for token in ("AB", "old"):
        with pytest.raises(ef.AccessDeniedError):
            cluster.connect(token=token).status()


def test_clients_of_either_authority_get_in_and_no_others(cluster, tmp_path):
    for name in "abc":
        (tmp_path / name).mkdir()
    old, new, other = (Papers.issue(tmp_path / name) for name in "abc")
    cluster.add_scheduler(*old.flags, "--tls-client-ca", old.ca, "--tls-client-ca", new.ca)

    def jobs(papers):
        files = {"tls_ca": old.ca, "tls_cert": papers.cert, "tls_key": papers.key}
        return cluster.connect(patience=0, **files).jobs()

    assert jobs(old) == jobs(new) == []
    with pytest.raises(ef.UnavailableError):
        jobs(other)


def test_no_token_may_have_both_roles():
    with pytest.raises(ConfigurationError, match="differs"):
        Access(("a", "b"), ("c", "b"))


def test_a_blank_variable_does_not_switch_tokens_off(cluster):
    scheduler = cluster.add_scheduler(wait=False, variables={"EVALFLEET_CLIENT_TOKEN": " \n"})
    assert "--client-token: expected printable" in scheduler.refusal()


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="this machine has no IPv6")
@pytest.mark.parametrize("wildcard", ["0.0.0.0", "[::]"])
def test_either_wildcard_asks_for_both_families(wildcard, monkeypatch):
    create = socket.create_server  # On loopback, where no other machine reaches it.
    monkeypatch.setattr(
        socket, "create_server", lambda _, **how: create(("::ffff:127.0.0.1", 0), **how)
    )
    with listening("--metrics", f"{wildcard}:0") as listener:
        assert listener.family == socket.AF_INET6
        socket.create_connection(("127.0.0.1", listener.getsockname()[1])).close()
