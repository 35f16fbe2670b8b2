"""A cluster whose Redis is a primary and a replica, which Sentinels watch."""

import contextlib

import redis

from tests.support.cluster import Cluster
from tests.support.waiting import eventually

NAME = "fleet"
# The replica gets its first copy at once, and not after five seconds.
PROMPT = ("--repl-diskless-sync-delay", 0)


class SentinelCluster(Cluster):
    """`redis` is the first primary, and `servers` has it and the first replica."""

    def __init__(self, folder, *redis_flags, sentinels=3):
        super().__init__(folder, *PROMPT, *redis_flags)
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            following = ("--replicaof", "127.0.0.1", self.redis_port)
            self.servers = [self.redis, self.add_redis(*PROMPT, *redis_flags, *following)]
            self._wait_for_a_replica(self.redis)
            settings = (
                f"sentinel monitor {NAME} 127.0.0.1 {self.redis_port} {sentinels // 2 + 1}",
                f"sentinel down-after-milliseconds {NAME} 1500",
                f"sentinel failover-timeout {NAME} 3000",
            )
            self.sentinels = [self.add_sentinel(*settings) for _ in range(sentinels)]
            self.wait_until_settled()
            on_failure.pop_all()
        addresses = ",".join(sentinel.address for sentinel in self.sentinels)
        self.redis_url = f"redis+sentinel://{addresses}/{NAME}"

    def primary(self):
        with _client(self.sentinels[0]) as sentinel:
            _, port = sentinel.sentinel_get_master_addr_by_name(NAME)
        return next(server for server in self.servers if server.address.endswith(f":{port}"))

    def replica(self):
        primary = self.primary()
        return next(server for server in self.servers if server is not primary)

    def redis_client(self, server=None):
        """Of the server that is the primary now, by default."""
        return super().redis_client(server or self.primary())

    def fail_over(self, kill=True):
        """The primary dies or is demoted alive. Returns once it follows the new one."""
        old, new = self.primary(), self.replica()
        if kill:
            old.kill()
        else:
            eventually(lambda: asks_for_failover(self.sentinels[0]))
        eventually(lambda: self._all_name(new), interval=0.05)
        host, port = new.address.split(":")
        if kill:
            old.command = [*old.command, "--replicaof", host, port]
            old.start()
        else:  # The Sentinels would take ten seconds to do this.
            with _client(old) as client:
                client.replicaof(host, port)
        self.wait_until_settled()

    @contextlib.contextmanager
    def replication_cut(self):
        """What is written in this block does not reach the replica, so a failover loses it."""
        with _client(self.replica()) as replica, _client(self.primary()) as primary:
            primary.set("replicated", 1, px=1)
            assert primary.wait(1, 60_000) == 1
            replica.config_set("masteruser", "nobody", "masterauth", "wrong")
            primary.client_kill_filter(_type="replica")
            try:
                yield
            finally:
                replica.config_set("masteruser", "", "masterauth", "")

    def wait_until_settled(self):
        """Until a failover could succeed."""
        self._wait_for_a_replica(self.primary())

        def knows_everyone(sentinel):
            with _client(sentinel) as client:
                others = client.sentinel_master(NAME)["num-other-sentinels"]
                flags = [replica["flags"] for replica in client.sentinel_slaves(NAME)]
            return others == len(self.sentinels) - 1 and flags == ["slave"]

        eventually(lambda: all(map(knows_everyone, self.sentinels)), interval=0.05)

    def _all_name(self, server):
        def named(sentinel):
            with _client(sentinel) as client:
                return f"127.0.0.1:{client.sentinel_master(NAME)['port']}"

        return {named(sentinel) for sentinel in self.sentinels} == {server.address}

    def _wait_for_a_replica(self, primary):
        with _client(primary) as client:
            eventually(
                lambda: client.info("replication").get("slave0", {}).get("state") == "online"
            )


def asks_for_failover(sentinel):
    """Whether it agreed."""
    with _client(sentinel) as client, contextlib.suppress(redis.ResponseError):
        return client.execute_command("SENTINEL", "FAILOVER", NAME)


def _client(process):
    return redis.Redis.from_url(f"redis://{process.address}", protocol=2)
