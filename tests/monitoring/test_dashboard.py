"""A real Prometheus scrapes a real service."""

import json
import math
import re
import sys
import urllib.parse
import urllib.request

import numpy as np
import pytest

import evalfleet as ef
from tests.chart.rendering import CHART, output, program
from tests.support.cluster import ROOT, Cluster, Process, free_port
from tests.support.waiting import eventually

DASHBOARD = json.loads((CHART / "files/dashboard.json").read_text())
QUERIES = {
    f"{panel['title']} {target['refId']}": target["expr"]
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", [])
}
# These come from a GPU and from the autoscaler.
ABSENT_HERE = re.compile("evalfleet_(gpu|autoscaler)_")


class Watched:
    """Two schedulers and an evaluator, labelled as the chart's ServiceMonitor labels them."""

    def __init__(self, cluster):
        *schedulers, evaluator, self.address = (f"127.0.0.1:{free_port()}" for _ in range(4))
        targets = [
            {"targets": schedulers, "labels": {"fleet": "lab/evalfleet"}},
            {"targets": [evaluator], "labels": {"fleet": "lab/evalfleet", "pool": "cpu"}},
        ]
        scrape = {"job_name": "evalfleet", "scrape_interval": "1s", "static_configs": targets}
        (cluster.folder / "prometheus.json").write_text(json.dumps({"scrape_configs": [scrape]}))
        command = [program("prometheus"), "--config.file=prometheus.json"]
        command.append(f"--web.listen-address={self.address}")
        self.prometheus = Process(command, cluster.folder / "prometheus.log", "ready to receive")
        for address in schedulers:
            cluster.add_scheduler("--metrics", address)
        cluster.add_evaluator("--metrics", evaluator)
        self.fleets = [ef.connect(scheduler.address) for scheduler in cluster.schedulers]
        self.results = []

    def ask(self, query):
        query = query.replace("$__rate_interval", "5m").replace("$fleet", "lab/evalfleet")
        url = f"http://{self.address}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
            return [float(sample["value"][1]) for sample in json.load(answer)["data"]["result"]]

    def work(self):
        weights = np.random.default_rng(0).standard_normal((50, 10))
        for fleet, engine in zip(self.fleets, ("compiled", "gymnasium"), strict=True):
            result = fleet.evaluate("CartPole-v1", ef.MLP(), weights, episodes=3, engine=engine)
            self.results.append(result)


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

    eventually(lambda: empty_panels() == {"GPU memory A"}, timeout=120, interval=1)
    assert watched.ask(QUERIES["Workers A"]) == [1], "two schedulers report the same worker"
    assert 0 < watched.ask(QUERIES["Worker use A"])[0] <= 1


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
