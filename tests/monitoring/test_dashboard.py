"""A real Prometheus scrapes a real service."""

import json
import math
import re
import sys
import urllib.parse
import urllib.request

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import evalfleet as ef
from tests.chart.rendering import CHART, output, program
from tests.support.cluster import ROOT, Cluster, Process, free_port
from tests.support.waiting import eventually
from tests.tenants.lab import Lab, team

DASHBOARD = json.loads((CHART / "files/dashboard.json").read_text())
QUERIES = {
    f"{panel['title']} {target['refId']}": target["expr"]
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", [])
}
# These come from a GPU and from the autoscaler.
ABSENT_HERE = re.compile("evalfleet_(gpu|autoscaler)_")
TEAMS = {
    "vision": team("vision", weight=3, max_queued_episodes=1000),
    'Größe "1"': team("odd"),
    **{f"team {number}": team(number) for number in range(110)},
}


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
        return answer.read().decode()


class Watched:
    """Two schedulers with tenants and an evaluator, labelled as by the chart's ServiceMonitor."""

    def __init__(self, cluster):
        *schedulers, evaluator, self.address = (f"127.0.0.1:{free_port()}" for _ in range(4))
        targets = [
            {"targets": schedulers, "labels": {"fleet": "lab/evalfleet"}},
            {"targets": [evaluator], "labels": {"fleet": "lab/evalfleet", "pool": "cpu"}},
        ]
        scrape = {"job_name": "evalfleet", "scrape_interval": "1s", "static_configs": targets}
        (cluster.folder / "prometheus.json").write_text(json.dumps({"scrape_configs": [scrape]}))
        command = [program("prometheus"), "--config.file=prometheus.json"]
        # Debian's build would keep its data in /var/lib, where the next run would find it.
        command += [f"--web.listen-address={self.address}", "--storage.tsdb.path=data"]
        self.prometheus = Process(command, cluster.folder / "prometheus.log", "ready to receive")
        self.lab, self.scheduler_metrics = Lab(cluster, TEAMS), schedulers[0]
        for address in schedulers:
            self.lab.add_scheduler("--metrics", address, wait=False)
        self.lab.add_evaluator("--metrics", evaluator)
        self.fleets = [
            ef.connect(scheduler.wait_until_ready().address, token=f"s3cret-{name}")
            for scheduler, name in zip(cluster.schedulers, ("vision", "odd"), strict=True)
        ]
        self.results = []

    def ask(self, query):
        query = query.replace("$__rate_interval", "5m").replace("$fleet", "lab/evalfleet")
        url = f"http://{self.address}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
        return [float(sample["value"][1]) for sample in json.loads(get(url))["data"]["result"]]

    def scrape(self, metric):
        """The first scheduler's samples of it."""
        families = text_string_to_metric_families(get(f"http://{self.scheduler_metrics}/metrics"))
        return [one for family in families for one in family.samples if one.name == metric]

    def work(self):
        weights = np.random.default_rng(0).standard_normal((50, 10))
        for fleet, engine in zip(self.fleets, ("compiled", "gymnasium"), strict=True):
            result = fleet.evaluate("CartPole-v1", ef.MLP(), weights, episodes=3, engine=engine)
            self.results.append(result)
        with pytest.raises(ef.FleetFullError):
            self.fleets[0].submit("CartPole-v1", ef.MLP(), weights[0], episodes=1001)


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("watched")) as cluster:
        watched = Watched(cluster)
        try:
            watched.prometheus.start()
            eventually(lambda: watched.ask("sum(up)") == [3], interval=0.2)
            yield watched
        finally:
            watched.prometheus.kill()
            for fleet in watched.fleets:
                fleet.close()


def test_the_dashboard_is_what_its_script_prints():
    assert json.loads(output(sys.executable, ROOT / "scripts/render-dashboard")) == DASHBOARD


def test_every_query_returns_numbers_gpu_panels_aside(watched):
    def empty_panels():
        watched.work()  # A rate is a number only if its series rose between two scrapes.
        answers = {name: watched.ask(query) for name, query in QUERIES.items()}
        return {name for name, values in answers.items() if not any(map(math.isfinite, values))}

    def shares(query):
        return sorted(watched.ask(QUERIES[f"Share of worker time {query}"]))

    eventually(lambda: empty_panels() == {"GPU memory A"}, timeout=120, interval=1)
    assert watched.ask(QUERIES["Workers A"]) == [1], "two schedulers report the same worker"
    assert 0 < watched.ask(QUERIES["Worker use A"])[0] <= 1
    watched.work()  # Prometheus has seen both tenants' counters, and now they rise.
    eventually(lambda: shares("B") == [0.25, 0.75], interval=0.2)  # Idle tenants have no part.
    assert sum(shares("A")) == pytest.approx(1)


def test_the_counters_equal_the_episodes_and_steps_in_the_results(watched):
    watched.work()
    for engine in ("compiled", "gymnasium"):
        lengths = np.concatenate([r.lengths for r in watched.results if r.engine == engine])
        for counter, total in (("episodes", lengths.size), ("steps", lengths.sum())):
            query = f'sum(evalfleet_{counter}_total{{engine="{engine}"}})'
            eventually(lambda query=query, total=total: watched.ask(query) == [total], interval=0.2)


@pytest.mark.parametrize(
    "path",
    [
        "helm/evalfleet/files/alerts.yaml",
        "helm/evalfleet/templates/keda.yaml",
        "docs/reference/metrics.md",
    ],
)
def test_every_metric_that_is_named_exists(watched, path):
    watched.work()
    names = set(re.findall(r"\bevalfleet_[a-z_]+", (ROOT / path).read_text()))
    assert names
    for name in names:
        if not ABSENT_HERE.match(name):
            eventually(lambda name=name: watched.ask(f'{{__name__=~"{name}(_count)?"}}'))


def test_tenants_have_their_series_and_those_past_a_hundred_share_one(watched):
    def values(metric, *labels):
        samples = watched.scrape(f"evalfleet_tenant_{metric}")
        return {tuple(one.labels[label] for label in labels): one.value for one in samples}

    weights = values("weight", "tenant")
    assert len(weights) == 100
    assert weights.items() >= {("default",): 1, ("vision",): 3, ('Größe "1"',): 1}.items()
    assert values("quota_limit", "tenant", "quota") == {("vision", "queued_episodes"): 1000}
    job = watched.fleets[0].submit("CartPole-v1", ef.MLP(), [0] * 10, episodes=7, pool="nowhere")
    used = values("quota_used", "tenant", "quota")
    job.cancel()
    assert len(used) == 300
    assert values("worker_seconds_total", "tenant", "pool")["team 0", "cpu"] == 0
    assert values("quota_refusals_total", "tenant", "quota")["(others)", "queued_jobs"] == 0
    assert (used["vision", "queued_jobs"], used["vision", "queued_episodes"]) == (1, 7)

    for number in (108, 109):
        fleet = watched.lab.connect(number)
        watched.results.append(fleet.evaluate("CartPole-v1", ef.MLP(), [0] * 10))
    others = 'sum(evalfleet_tenant_worker_seconds_total{tenant="(others)", pool="cpu"}) > 0'
    eventually(lambda: watched.ask(others), interval=0.2)
    labels = 'count(count by (tenant) ({tenant!=""}))'
    assert eventually(lambda: watched.ask(labels), interval=0.2) == [101]


def test_a_broken_tenants_file_shows_until_it_is_mended(watched):
    def broken():
        return watched.scrape("evalfleet_tenants_file_broken")[0].value

    assert not broken()
    watched.lab.file.write_text("{")
    try:
        eventually(broken, interval=0.1)
    finally:
        watched.lab.save()
    eventually(lambda: not broken(), interval=0.1)
