"""The manual's ACL rule grants what the store uses, and nothing else."""

import ast
import re

import numpy as np
import pytest

import evalfleet as ef
from tests.docs.pages import blocks
from tests.support.cluster import ROOT
from tests.support.stage import HALF, LINEAR, PACED, SHORT_LEASE, Stage, scores
from tests.support.waiting import eventually

STORE = ROOT / "services/evalfleet/store"
(RULE,) = (block.split() for block in blocks("docs/how-to/prepare-redis.md", "text"))


def words_in_the_source():
    """Each word in capitals that the store's code holds as a string."""
    for file in STORE.rglob("*.lua"):
        yield from re.findall(r"redis\.p?call\('([A-Z]+)'", file.read_text())
    for file in STORE.glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Constant) and str(node.value).isupper():
                yield node.value


def commands_in_use(redis):
    known = {name.decode() for name in redis.execute_command("COMMAND LIST")}
    # A scheduler pings for an evaluator, and redis-py selects the URL's database.
    return {word.lower() for word in words_in_the_source()} & known | {"ping", "select"}


def test_the_rule_grants_exactly_the_commands_in_the_source(cluster):
    granted = {word[1:].partition("|")[0] for word in RULE if word[0] == "+"}
    assert granted == commands_in_use(cluster.redis_client())


def test_a_fleet_works_under_the_rule(cluster, tmp_path):
    redis, stage = cluster.redis_client(), Stage(tmp_path / "stage")
    redis.execute_command(*RULE)
    cluster.redis_url = f"redis://evalfleet:PASSWORD@{cluster.redis.address}/2"
    flags = "--allow-code", "--blobs", tmp_path / "blobs"
    for _ in range(2):
        cluster.add_scheduler(*SHORT_LEASE, *flags)
    doomed, fleet = cluster.add_evaluator(*flags), cluster.connect()
    job = stage.submit(fleet, seeds=range(20))
    stage.wait_for_start()
    doomed.kill()
    cluster.add_evaluator(*flags)
    stage.open()
    with ef.connect(cluster.schedulers[1].address) as other:
        assert other.job(job.id).result(120).returns.tolist() == scores(range(20))
    assert fleet.evaluate(PACED, lambda _: np.float32([0.5]), seeds=[1]).fitness[0] == 1.5
    for _ in range(2):
        fleet.publish("m", LINEAR, HALF, keep_last=1)
        fleet.evaluate(PACED, "m@latest")
    assert len(fleet.models.curve("m")) == 2
    fleet.submit(PACED, LINEAR, np.zeros((300_000, 2)), pool="other").cancel()
    assert fleet.jobs()
    assert fleet.status().evaluators
    redis.config_set("maxmemory", 1)
    with pytest.raises(ef.FleetFullError, match="its limit is"):
        fleet.submit(PACED, LINEAR, HALF)
    assert {entry["object"] for entry in redis.acl_log()} <= {"client|setinfo"}


def test_a_command_that_is_not_granted_is_named_and_the_scheduler_is_not_ready(cluster):
    redis = cluster.redis_client()
    redis.execute_command(*RULE, "-zremrangebyscore")
    cluster.redis_url = f"redis://evalfleet:PASSWORD@{cluster.redis.address}"
    scheduler = cluster.add_scheduler()
    eventually(lambda: not scheduler.is_serving())
    assert scheduler.logged("refused a command")
