"""`evalfleet check --device`, and what a process says of a GPU that it cannot use."""

import ctypes
import re
from unittest import mock

import psutil
import pytest
import torch
from click.testing import CliRunner

from evalfleet.actors.torch import processor
from evalfleet.cli import device_check, main
from evalfleet.devices.driver import missing_driver
from evalfleet.spec.errors import ConfigurationError
from evalfleet.workers import device_child
from tests.gpu.device import DEVICE, FROM_WHEELS, REAL, owners


def check(device):
    return CliRunner().invoke(main, ["check", "--device", device], catch_exceptions=False)


@pytest.mark.timeout(1200)
def test_every_path_agrees_with_the_cpu(monkeypatch):
    if not REAL:  # The simulator takes a second for a step of a few episodes.
        monkeypatch.setattr(device_check, "STEPS", 2)
    done = check(f"{DEVICE}:0")
    assert done.exit_code == 0, done.output
    checked = re.findall(r"^(.*): within \S+ of the CPU", done.output, re.MULTILINE)
    titles = [trial.title for trial in device_check.TRIALS]
    assert checked == titles or (FROM_WHEELS and checked == titles[:-1])


def test_a_path_that_differs_fails_the_check(monkeypatch):
    monkeypatch.setattr(device_check, "TRIALS", device_check.TRIALS[:1])
    monkeypatch.setattr(device_check, "TOLERANCE", -1)
    done = check(f"{DEVICE}:0")
    assert done.exit_code == 1
    assert "The torch engine: FAILED. expected returns within" in done.output


@pytest.mark.skipif(not missing_driver(), reason="this machine has a driver")
def test_with_no_driver_it_says_so():
    done = check("cuda")
    assert done.exit_code != 0
    assert "cuda:0 cannot be used: NVIDIA's driver" in done.output


@pytest.mark.parametrize(
    ("version", "status", "said"),
    [(13010, 0, "^$"), (12080, 0, "580 or later.* for CUDA 12$"), (13000, 100, "not start.*100")],
)
def test_a_driver_that_is_old_or_does_not_start_is_named(monkeypatch, version, status, said):
    driver = mock.Mock(cuInit=lambda _: status)
    driver.cuDriverGetVersion = lambda pointer: setattr(pointer._obj, "value", version)
    monkeypatch.setattr(ctypes, "CDLL", lambda _: driver)
    assert re.search(said, missing_driver())


@pytest.fixture
def torch_with_a_gpu(monkeypatch):
    monkeypatch.setattr(device_child, "missing_driver", lambda: "")
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch, "cuda", mock.Mock(device_count=lambda: 1))
    monkeypatch.setattr(torch, "ones", lambda *shape, device: torch.zeros(shape))
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    before = cudnn.deterministic, cudnn.allow_tf32, matmul.allow_tf32
    cudnn.allow_tf32 = matmul.allow_tf32 = True
    yield
    cudnn.deterministic, cudnn.allow_tf32, matmul.allow_tf32 = before


def test_a_torch_without_cuda_is_a_missing_library(torch_with_a_gpu, monkeypatch):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    with pytest.raises(ConfigurationError, match=r"A library is missing: .*pip install"):
        device_child._start("cuda", 0)


def test_a_full_gpu_is_named(torch_with_a_gpu, monkeypatch):
    monkeypatch.setattr(
        torch, "ones", mock.Mock(side_effect=RuntimeError("CUDA error: out of memory"))
    )
    with pytest.raises(ConfigurationError, match="its memory is full"):
        device_child._start("cuda", 0)


def test_tf32_is_turned_off(torch_with_a_gpu):
    processor.TorchProcessor("cuda")
    assert not torch.backends.cuda.matmul.allow_tf32
    assert not torch.backends.cudnn.allow_tf32


def test_the_devices_process_forbids_tf32_and_needs_no_c_compiler(gpu_fleet):
    settings = psutil.Process(min(owners())).environ()
    assert (settings["NVIDIA_TF32_OVERRIDE"], settings["TORCH_DISABLE_NATIVE_JIT"]) == ("0", "1")
