"""What goes wrong with Redis and its Sentinels."""

import contextlib
import time

import redis
from redis.backoff import ConstantBackoff
from redis.retry import Retry

from tests.support.sentinel import NAME, asks_for_failover
from tests.support.waiting import eventually

LOST_SECONDS = 0.5  # Of writes, before a failover
FULL_SHARE = 0.8  # Of the memory in use. Dropping fetched results may or may not free enough.


class RedisFaults:
    """Each method begins a fault, and puts its end on `mends`."""

    def __init__(self, cluster):
        self._cluster = cluster
        self._clients = {each: _client(each) for each in (*cluster.servers, *cluster.sentinels)}
        for server in cluster.servers:  # Whichever is killed was the primary, and returns as one.
            if "--replicaof" in server.command:
                del server.command[server.command.index("--replicaof") :]

    def fill(self, mends):
        used = self._clients[self._cluster.primary()].info("memory")["used_memory"]
        for server in self._cluster.servers:
            self._clients[server].config_set("maxmemory", int(FULL_SHARE * used))
            mends.callback(self._set, server, "maxmemory", 0)

    def demote(self, mends):
        """The old primary goes on taking writes from whoever has not heard."""
        old = self._cluster.primary()
        eventually(self._ask_for_failover, 120, 0.1)
        mends.callback(self._wait_for_another, old, self._ask_for_failover)

    def fail_over(self, mends):
        """The primary dies with writes that it has acknowledged and not replicated."""
        old, new = self._cluster.primary(), self._cluster.replica()
        self._set(new, "masteruser", "nobody", "masterauth", "wrong")
        self._clients[old].client_kill_filter(_type="replica")
        time.sleep(LOST_SECONDS)
        old.kill()
        self._set(new, "masteruser", "", "masterauth", "")
        mends.callback(old.start)
        mends.callback(self._wait_for_another, old)

    def settle(self):
        """Until there is one primary, and it could fail over."""
        for process in self._clients:
            process.wait_until_ready()
        eventually(self._has_one_primary, 120, 0.05)

    def _has_one_primary(self):
        before = self._agreed_primary()
        states = {each: self._clients[each].info("replication") for each in self._cluster.servers}
        if not before or before is not self._agreed_primary():
            return False
        (other,) = set(states) - {before}
        if states[before]["role"] == states[other]["role"] == "master":
            # The Sentinels would take ten seconds to do this.
            self._clients[other].replicaof(*before.address.split(":"))
        return states[other].get("master_link_status") == "up"

    def _agreed_primary(self):
        views = [self._clients[each].sentinel_master(NAME) for each in self._cluster.sentinels]
        if {(view["flags"], view["port"]) for view in views} == {("master", views[0]["port"])}:
            return self._cluster.primary()
        return None

    def _ask_for_failover(self):
        return asks_for_failover(self._cluster.sentinels[0])

    def _wait_for_another(self, old, insist=lambda: None):
        """A Sentinel may give up a failover that it was asked for."""

        def is_replaced():
            if self._cluster.primary() is not old:
                return True
            insist()
            return False

        eventually(is_replaced, 120, 0.05)

    def _set(self, server, *settings):
        with contextlib.suppress(redis.ConnectionError):  # A restart has reset them.
            self._clients[server].config_set(*settings)


def _client(process):
    """A Sentinel closes the connections of a server whose role it changes."""
    retry = Retry(ConstantBackoff(0.02), 5)
    return redis.Redis.from_url(f"redis://{process.address}", protocol=2, retry=retry)
