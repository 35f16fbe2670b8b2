"""Faults neither count an episode twice nor add a series."""

import http.client

from prometheus_client.parser import text_string_to_metric_families

from tests.support.cluster import free_port
from tests.support.stage import STAGED, assert_serves, paced
from tests.support.waiting import eventually


def watched(add, *flags):
    """Starts a service, and gives it with a function that reads its samples."""
    port = free_port()

    def scrape():
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        connection.request("GET", "/metrics")
        families = text_string_to_metric_families(connection.getresponse().read().decode())
        connection.close()
        samples = (sample for family in families for sample in family.samples)
        return {(each.name, *sorted(each.labels.values())): each.value for each in samples}

    return add("--metrics", f"127.0.0.1:{port}", *flags), scrape


def total(samples, name, *labels):
    return sum(
        value
        for (series, *own), value in samples.items()
        if series == f"evalfleet_{name}" and set(labels) <= set(own)
    )


def test_counters_rise_once_when_a_paused_evaluator_reports_a_task_that_another_finished(
    cluster, stage
):
    _, scrape = watched(cluster.add_scheduler, *STAGED, "--lease", 3)
    first, fleet = cluster.add_evaluator(), cluster.connect()
    job = stage.submit(fleet)
    stage.wait_for_start()
    first.freeze()
    stage.open()  # Its worker is not frozen, and leaves it a result to report.
    cluster.add_evaluator()
    result = job.result(120)
    first.thaw()
    eventually(lambda: total(scrape(), "rpc_duration_seconds_count", "ReportTask") >= 2)
    samples = scrape()
    assert stage.seeds() == [1, 1]
    assert total(samples, "episodes_total") == total(samples, "jobs_total") == 1
    assert total(samples, "steps_total") == result.lengths.sum()
    assert total(samples, "task_retries_total", "lease_expired") == 1


def test_recycling_workers_adds_no_series_and_lowers_no_counter(cluster, stage):
    cluster.add_scheduler(*STAGED)
    _, scrape = watched(cluster.add_evaluator)
    fleet = cluster.connect()
    assert_serves(fleet)
    before = scrape()
    for crashes in (3, 6, 9):
        stage.submit(fleet, "Cursed", [13], {"harm": "exit"}, failure_fitness=0).result(120)
        after = scrape()
        assert after.keys() == before.keys()
        counters = [key for key in after if key[0].endswith(("_total", "_count", "_bucket"))]
        assert not [key for key in counters if after[key] < before[key]]
        assert total(after, "worker_restarts_total", "crash") == crashes
        before = after


def test_the_backlog_shows_one_job_with_no_evaluator_and_one_task_that_is_running(cluster, stage):
    _, scrape = watched(cluster.add_scheduler, *STAGED)
    fleet = cluster.connect()

    def backlog():
        samples = scrape()
        tasks = (total(samples, "backlog_tasks", state) for state in ("waiting", "running"))
        return total(samples, "backlog_jobs", "cpu"), *tasks

    assert backlog() == (0, 0, 0)
    job = stage.submit(fleet)
    assert backlog() == (1, 1, 0)
    cluster.add_evaluator()
    stage.wait_for_start()
    assert backlog() == (1, 0, 1)
    stage.open()
    job.result(120)
    assert backlog() == (0, 0, 0)


def test_clients_cannot_add_series_by_naming_pools(cluster):
    _, scrape = watched(cluster.add_scheduler)
    fleet = cluster.connect()
    for number in range(30):
        paced(fleet, pool=f"pool-{number}").cancel()
    assert not [series for series in scrape() if "pool-" in str(series) and "total" in series[0]]
