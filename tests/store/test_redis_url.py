"""What `--redis` takes, and what it says of the rest."""

import threading

import pytest
import trustme

from evalfleet.spec.errors import AccessDeniedError, ConfigurationError
from evalfleet.store import Store, keys
from tests.faults.test_metrics import total, watched
from tests.support.cluster import Cluster, free_port
from tests.support.waiting import eventually

SECRET, QUOTED = "p@ss/w,rd", "p%40ss%2Fw%2Crd"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """Redis and two Sentinels, of which one has TLS and a password of its own."""
    folder, authority = tmp_path_factory.mktemp("guarded"), trustme.CA()
    authority.cert_pem.write_to_path(ca := folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        pem := folder / "leaf.pem"
    )
    tls = {"tls-cert-file": pem, "tls-key-file": pem, "tls-ca-cert-file": ca}
    flags = [word for name, value in tls.items() for word in (f"--{name}", value)]
    tls_port, sentinel_port = free_port(), free_port()
    with Cluster(folder, "--requirepass", SECRET, "--tls-port", tls_port, *flags) as cluster:
        auth = f"sentinel auth-pass main {SECRET}"
        cluster.open = cluster.add_sentinel(
            f"sentinel monitor main 127.0.0.1 {cluster.redis_port} 1", auth
        ).address
        cluster.locked = cluster.add_sentinel(
            *(f"{name} {value}" for name, value in tls.items()),
            *(f"tls-port {sentinel_port}", "tls-replication yes", "requirepass other-secret"),
            "user asker on >its-secret +sentinel|masters",
            *(f"sentinel monitor main 127.0.0.1 {tls_port} 1", auth),
        ).address
        cluster.over_tls = (
            f"rediss+sentinel://:{QUOTED}@127.0.0.1:{sentinel_port}/main/3?ssl_ca_certs={ca}"
            f"&ssl_certfile={pem}&ssl_keyfile={pem}&sentinel_password=other-secret"
        )
        yield cluster


def ready(url):
    store = Store(url)
    try:
        assert store.wait_until_ready(threading.Event())
        return store.connection.command("CLIENT", "INFO").decode()
    finally:
        store.connection.close()


def test_sentinels_work_with_passwords_a_database_and_mutual_tls(guarded):
    assert " db=3 " in ready(guarded.over_tls)
    as_user = "sentinel_username=asker&sentinel_password=its-secret"
    assert ready(guarded.over_tls.replace("sentinel_password=other-secret", as_user))
    assert " db=0 " in ready(f"redis+sentinel://default:{QUOTED}@{guarded.open}/main")


@pytest.mark.parametrize(
    ("url", "error", "message"),
    [
        ("redis://{open}", ConfigurationError, r"got a Sentinel.*redis\+sentinel://"),
        ("redis+sentinel://:{secret}@{open}/mian", ConfigurationError, r"\['main'\], got 'mian'"),
        ("redis+sentinel://:{secret}@{open}/main/99", ConfigurationError, "out of range"),
        ("redis+sentinel://:wrong-secret@{open}/main", AccessDeniedError, "refused the password"),
        ("redis+sentinel://:{secret}@{locked}/main", AccessDeniedError, "sentinel_password"),
        ("redis+sentinel://{redis}/main?sentinel_password={secret}", ConfigurationError, "not one"),
        ("redis+sentinel://:{secret}@{open}", ConfigurationError, "expected a URL"),
        ("redis+sentinel://:{secret}@{open},/main", ConfigurationError, "expected a URL"),
        ("redis+sentinel://:{secret}@{open}/main/x", ConfigurationError, "expected a URL"),
        ("redis+sentinel://:{secret}@{open}/main?typo=1", ConfigurationError, "expected a URL"),
        ("redis+sentinel://:a/secret@{open}/main", ConfigurationError, "percent-encoded"),
    ],
)
def test_a_mistake_is_an_error_at_start_that_tells_no_password(guarded, url, error, message):
    places = {"open": guarded.open, "locked": guarded.locked, "redis": guarded.redis.address}
    with pytest.raises(error, match=message) as raised:
        ready(url.format(secret=QUOTED, **places))
    assert not [secret for secret in (SECRET, QUOTED, "secret") if secret in str(raised.value)]


def test_a_scheduler_that_is_given_a_sentinels_port_ends_and_says_why(guarded):
    scheduler = guarded.add_scheduler("--redis", f"redis://{guarded.open}", wait=False)
    assert "got a Sentinel" in scheduler.refusal()


def test_a_scheduler_is_not_ready_while_any_duty_of_its_upkeep_fails(cluster):
    scheduler, scrape = watched(cluster.add_scheduler)
    redis = cluster.redis_client()

    def failures():
        return total(scrape(), "maintenance_failures_total")

    redis.set(keys.POOLS, "not a set")
    eventually(lambda: not scheduler.is_serving())
    for _ in range(6):  # Longer than the grace, in which that duty is left out.
        before = failures()
        eventually(lambda before=before: failures() > before)
        assert not scheduler.is_serving()
    redis.delete(keys.POOLS)
    eventually(scheduler.is_serving)
    assert len(scheduler.logged("a round of upkeep failed")) == 1
