"""An installed copy works outside the checkout. It borrows this environment's dependencies."""

import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from tests.docs.pages import blocks
from tests.support.cluster import ROOT
from tests.support.scripts import run

# What the extras bring. This environment has them, and a plain install does not.
EXTRAS = [
    *("ale_py", "Box2D", "cv2", "imageio", "kubernetes", "mujoco", "onnx", "onnxruntime"),
    *("pettingzoo", "pygame", "stable_baselines3", "torch"),
]


def install(requirement, folder):
    """Gives the folder of a new virtual environment, in which no extra can be imported."""
    place = folder / "venv"
    venv.create(place, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", place / "bin/python"]
    run([*pip, "install", "--no-deps", requirement], folder, PYTHONPATH="")
    # A folder named in a .pth file has its own .pth files ignored, the editable install's too.
    hiding = f"import sys; sys.modules.update(dict.fromkeys({EXTRAS}))"
    (packages_of(place) / "dependencies.pth").write_text(
        f"{sysconfig.get_path('purelib')}\n{hiding}\n"
    )
    found = output(place, ["python", "-c", "import evalfleet; print(evalfleet.__file__)"], folder)
    assert Path(found.strip()).is_relative_to(place)
    return place


def packages_of(place):
    (packages,) = place.glob("lib/*/site-packages")
    return packages


def output(place, command, folder):
    apart = {"PYTHONPATH": "", "NUMBA_CACHE_DIR": str(place / "cache")}
    return run([place / "bin" / command[0], *command[1:]], folder, **apart).stdout


def assert_runs_the_demo(place, folder):
    shown = output(place, ["evalfleet", "demo"], folder)
    assert "Best fitness" in shown
    assert "steps a second" in shown
    assert list((place / "cache").rglob("*.nbc"))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run([sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT], folder, PYTHONPATH="")
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("installed"))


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


def test_a_wheel_runs_the_demo(installed, tmp_path):
    assert_runs_the_demo(installed, tmp_path)


def test_a_wheel_runs_each_example_of_the_readme_alone(installed, tmp_path):
    scores = []
    for number, example in enumerate(blocks("README.md", "python")):
        (folder := tmp_path / str(number)).mkdir()
        (folder / "example.py").write_text(example)
        scores.append(float(output(installed, ["python", "example.py"], folder)))
    own, checkpoint, best_of_population = scores
    assert own > 475
    assert checkpoint == 500
    assert best_of_population > -1000  # Doing nothing earns about -1,200.


def test_protoc_compiles_the_installed_protos(installed, tmp_path):
    packages = packages_of(installed)
    protoc = ["python", "-m", "grpc_tools.protoc", f"-I{packages}", "--descriptor_set_out=all.pb"]
    output(installed, [*protoc, *packages.glob("evalfleet/v1/*.proto")], tmp_path)
    files = FileDescriptorSet.FromString((tmp_path / "all.pb").read_bytes()).file
    services = {service.name for file in files for service in file.service}
    assert services == {"AccountService", "EvaluationService", "ModelService", "ReportService"}


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_an_install_from_a_git_url_runs_the_demo(tmp_path):
    assert_runs_the_demo(install(f"git+{ROOT.as_uri()}", tmp_path), tmp_path)
