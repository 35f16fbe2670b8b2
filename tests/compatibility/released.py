"""The services of commit 5702443, from the repository's history."""

import io
import os
import subprocess
import tarfile

import pytest

from tests.support.cluster import ROOT

COMMIT = "5702443"


def unpack(folder):
    """Gives the folder that its package is in."""
    archive = subprocess.run(["git", "archive", COMMIT, "services"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout does not have commit {COMMIT} in its history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder / "services"


def variables(services, *more):
    """For `Cluster.add_scheduler` and `add_evaluator`, to start that release."""
    return {"PYTHONPATH": os.pathsep.join(map(str, [*more, services, ROOT]))}
