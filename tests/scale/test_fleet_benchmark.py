import subprocess
import sys

from tests.support.cluster import clean_environment


def test_the_fleet_benchmark_gives_its_tables():
    sizes = "--evaluators 1 --evaluators 24 --tasks-each 2 --seconds 0.05 --flood-tasks 300"
    command = [sys.executable, "-m", "benchmarks.fleet", *sizes.split(), "--rounds", "1"]
    printed = subprocess.check_output(command, env=clean_environment(), text=True)
    rows = dict(line.strip("| ").split(" | ", 1) for line in printed.splitlines() if " | " in line)
    assert 0 < float(rows["24"].split(" | ")[1].rstrip("%")) <= 100
    assert float(rows["Tasks a second"].replace(",", "")) > 0
    assert "Redis's CPU for a task, ms" in rows
