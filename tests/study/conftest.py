import csv
import json
import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

import evalfleet as ef
from evalfleet.cli import fleets, main


@pytest.fixture
def suite(tmp_path, monkeypatch):
    """Runs `evalfleet suite ... --out out` in an empty folder, with episodes in this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fleets, "local", lambda _, modules: ef.local(0, modules))

    def invoke(line, status=0):
        arguments = ["suite", "--out", "out", "--episodes", "5", *shlex.split(line)]
        done = CliRunner().invoke(main, arguments, catch_exceptions=False, color=True)
        assert done.exit_code == status, done.output
        study = SimpleNamespace(output=done.output, kept=done.output.count("(kept)"))
        if "Saved" in done.output:
            study.summary = json.loads(Path("out/summary.json").read_bytes())
            study.agents = {agent["name"]: agent for agent in study.summary["agents"]}
            with open("out/episodes.csv", newline="", encoding="utf-8") as file:
                study.episodes = list(csv.DictReader(file))
        return study

    return invoke
