"""An installed copy works outside the checkout. It borrows this environment's dependencies."""

import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from tests.support.cluster import ROOT
from tests.support.scripts import run


def assert_runs_the_demo(requirement, folder):
    place = folder / "venv"
    venv.create(place, symlinks=True)
    python = place / "bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    run([*pip, "install", "--no-deps", requirement], folder, PYTHONPATH="")
    # A folder named in a .pth file has its own .pth files ignored, the editable install's too.
    (packages,) = place.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    apart = {"PYTHONPATH": "", "NUMBA_CACHE_DIR": str(folder / "cache")}
    found = run([python, "-c", "import evalfleet; print(evalfleet.__file__)"], folder, **apart)
    assert Path(found.stdout.strip()).is_relative_to(place)
    shown = run([place / "bin/evalfleet", "demo"], folder, **apart).stdout
    assert "Best fitness" in shown
    assert "steps a second" in shown
    assert list((folder / "cache").rglob("*.nbc"))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run([sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT], folder, PYTHONPATH="")
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_the_whole_package_and_nothing_else(wheel):
    source = ROOT / "services"
    files = [
        path for path in source.rglob("*") if path.is_file() and "__pycache__" not in path.parts
    ]
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    protos = {
        path.relative_to(ROOT / "protos").as_posix() for path in ROOT.glob("protos/**/*.proto")
    }
    assert "evalfleet/v1/job.proto" in protos
    assert packed == {path.relative_to(source).as_posix() for path in files} | protos


def test_a_wheel_runs_the_demo(wheel, tmp_path):
    assert_runs_the_demo(wheel, tmp_path)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_an_install_from_a_git_url_runs_the_demo(tmp_path):
    assert_runs_the_demo(f"git+{ROOT.as_uri()}", tmp_path)
