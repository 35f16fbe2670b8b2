"""The alerts, and KEDA's query, on made-up series."""

import json
import re

import pytest
import yaml

from tests.chart.rendering import CHART, output, render
from tests.support.cluster import ROOT

ALERTS = yaml.safe_load((CHART / "files/alerts.yaml").read_text())["groups"][0]["rules"]
CASES = ROOT / "tests/monitoring/alerts.yaml"


def test_each_alert_fires_when_it_should_and_not_before():
    assert "SUCCESS" in output("promtool", "test", "rules", CASES)


def test_each_alert_has_a_quiet_case_and_a_firing_one():
    groups = yaml.safe_load(CASES.read_text())["tests"]
    cases = [case for group in groups for case in group["alert_rule_test"]]
    covered = {(case["alertname"], "exp_alerts" in case) for case in cases}
    assert covered == {(alert["alert"], fires) for alert in ALERTS for fires in (False, True)}


def test_each_alert_has_a_runbook_entry_and_links_to_it():
    runbook = "docs/how-to/respond-to-an-alert.md"
    headings = re.findall(r"^## (\w+)$", (ROOT / runbook).read_text(), re.MULTILINE)
    assert headings == [alert["alert"] for alert in ALERTS]
    for alert in ALERTS:
        assert alert["annotations"]["runbook"] == f"{runbook}#{alert['alert'].lower()}"


@pytest.mark.parametrize(
    ("jobs", "episodes", "work_seconds", "finished", "workers"),
    [
        pytest.param(0, 0, 0, "5x5", 0, id="idle"),
        pytest.param(1, 0, 0, "5x5", 1, id="a dry run"),
        pytest.param(1, 1, 0.5, "5x5", 1, id="the last task, running"),
        pytest.param(0, 0, 0, "5+1x5", 1, id="jobs between two scrapes"),
        pytest.param(1, 1000, 60, "5x5", 6, id="a backlog"),
        pytest.param(1, 3, 600, "5x5", 3, id="few long episodes"),
    ],
)
def test_kedas_query_gives_the_workers_needed(
    tmp_path, jobs, episodes, work_seconds, finished, workers
):
    objects = render({"autoscaling": {"mode": "keda", "keda": {"prometheusAddress": "http://p"}}})
    query = objects["ScaledObject", "evalfleet-cpu"]["spec"]["triggers"][0]["metadata"]["query"]
    values = {
        "backlog_jobs": f"{jobs}x5",
        "backlog_episodes": f"{episodes}x5",
        "backlog_work_seconds": f"{work_seconds}x5",
        "jobs_total": finished,
    }
    series = [
        {
            "series": f'evalfleet_{name}{{fleet="lab/evalfleet", pool="cpu", pod="{pod}"}}',
            "values": v,
        }
        for name, v in values.items()
        for pod in "12"
    ]
    answer = {"expr": query, "eval_time": "1m", "exp_samples": [{"labels": "{}", "value": workers}]}
    case = {"interval": "15s", "input_series": series, "promql_expr_test": [answer]}
    (tmp_path / "case.json").write_text(json.dumps({"tests": [case]}))
    output("promtool", "test", "rules", tmp_path / "case.json")
