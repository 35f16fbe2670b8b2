import shlex

import pytest
from click.testing import CliRunner

import evalfleet as ef
from evalfleet.cli import fleets, main


@pytest.fixture
def evalfleet(tmp_path, monkeypatch):
    """Runs a command line as on a terminal, in a folder that holds `toy.safetensors`.

    Its episodes run in this process.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fleets, "local", lambda _, modules: ef.local(0, modules))
    ef.save_model("toy.safetensors", ef.MLP(), [0, 0])

    def invoke(line, status=0):
        done = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False, color=True)
        assert done.exit_code == status, done.output
        return done

    return invoke
