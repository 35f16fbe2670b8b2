import sys

from tests.support.scripts import run


def test_the_fleet_benchmark_gives_its_tables(tmp_path):
    sizes = "--evaluators 1 --evaluators 24 --tasks-each 2 --seconds 0.05 --flood-tasks 300"
    command = [sys.executable, "-m", "benchmarks.fleet", *sizes.split(), "--rounds", "1"]
    printed = run(command, tmp_path).stdout
    rows = dict(line.strip("| ").split(" | ", 1) for line in printed.splitlines() if " | " in line)
    assert 0 < float(rows["24"].split(" | ")[1].rstrip("%")) <= 100
    assert float(rows["Tasks a second"].replace(",", "")) > 0
    assert "Redis's CPU for a task, ms" in rows
