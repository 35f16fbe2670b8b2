"""The device's server, a round at a time, so that it is known which requests wait together."""

import socket
from unittest import mock

import numpy as np
import pytest
import torch

import evalfleet as ef
from evalfleet.actors.torch.errors import is_out_of_memory
from evalfleet.actors.torch.model_spec import ModelSpec
from evalfleet.actors.torch.processor import TorchProcessor
from evalfleet.devices.device import OutOfMemory
from evalfleet.devices.link import Link
from evalfleet.devices.server import Server
from tests.gpu.device import DEVICE
from tests.torch_engine.modules import passes

SLOTS = 4
FULL = [
    "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
    "CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`",
    "cuDNN error: CUDNN_STATUS_ALLOC_FAILED",
    "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
    "CUDA error: out of memory",
    "[2] Call to cuModuleLoadDataEx results in CUDA_ERROR_OUT_OF_MEMORY",
    "Failed to allocate 4096 bytes on device 'cuda:0'",
]


@pytest.fixture
def open_task():
    """Gives a session. The server works only while one waits for a reply."""
    outside, inside = socket.socketpair(type=socket.SOCK_DGRAM)
    server = Server(TorchProcessor(DEVICE), mock.Mock(), inside)
    link, sessions = Link(DEVICE, outside.fileno()), []

    def opened(policy, cells, rows):
        arrays = {
            "cells": np.array(cells, np.float32),
            "requests": np.array([[range(SLOTS), rows, [1] * SLOTS]]),
            "inputs": np.arange(SLOTS, dtype=np.float32).reshape(1, SLOTS, 1),
            "outputs": np.zeros((1, SLOTS, 1), np.float32),
        }
        spec = ModelSpec(policy, (1,), False, 1, b"", None)
        sessions.append(link.open(spec, arrays, server.serve_waiting))
        return sessions[-1]

    with outside, inside:
        yield opened
        for session in sessions:
            session.close()
        server.serve_waiting()


def ask(sessions, count=SLOTS):
    """Gives each one's failed slots, and its outputs."""
    for session in sessions:
        session.send(0, count)
    return [(one.receive()[0], one.arrays["outputs"][0, :count, 0].tolist()) for one in sessions]


@pytest.fixture
def hazard(tmp_path):
    """Gives a linear policy, and what gives the rows of its passes since the last call."""
    log = tmp_path / "log"

    def made():
        rows = [(rows, bool(own_weights)) for _, rows, own_weights in passes(log)]
        log.unlink()
        return rows

    return lambda **arguments: (ef.TorchModule("hazard", {"log": str(log), **arguments}), made)


def test_populations_requests_are_one_pass(open_task, hazard):
    policy, made = hazard()
    sessions = [open_task(policy, [[k, 1], [0, k]], [0, 0, 1, 0]) for k in (2, 3, 4)]
    made()
    assert ask(sessions) == [([], [1, k + 1, k, 3 * k + 1]) for k in (2, 3, 4)]
    assert made() == [(3 * SLOTS, True)]


def test_one_candidates_requests_are_one_plain_product_without_anothers(open_task, hazard):
    policy, made = hazard()
    sessions = [open_task(policy, [[1, bias]], [0] * SLOTS) for bias in (5, 7, 5)]
    made()
    assert [outputs[1] for _, outputs in ask(sessions)] == [6, 8, 6]
    assert sorted(made()) == [(SLOTS, False), (2 * SLOTS, False)]


def test_a_lone_episode_is_never_merged(open_task, hazard):
    policy, made = hazard()
    sessions = [open_task(policy, [[1, 5]], [0] * SLOTS) for _ in range(2)]
    made()
    ask(sessions, 1)
    assert made() == [(1, False)] * 2


@pytest.mark.parametrize("arguments", [{"what": "raise"}, {"what": "raise", "most_rows": 5}])
def test_a_merged_pass_that_fails_harms_no_other_row(open_task, hazard, arguments):
    policy, _ = hazard(**arguments)
    good, bad = (open_task(policy, [[1, 0], [0, bias]], [0, 0, 1, 0]) for bias in (9, 13))
    (none, outputs), (failed, _) = ask([good, bad])
    assert (none, outputs, failed) == ([], [0, 1, 9, 3], [2])


def test_merged_requests_keep_their_own_memories(open_task):
    policy = ef.TorchModule("cell", {"kind": "GRUCell"})
    size = TorchProcessor("cpu").model(ModelSpec(policy, (1,), False, 1, b"", None)).cells
    weights = np.random.default_rng(0).standard_normal((2, 2, size))
    together, apart = ([open_task(policy, own, [0, 1, 1, 0]) for own in weights] for _ in range(2))
    steps = []
    for _ in range(2):
        steps.append([outputs for _, outputs in ask(together)])
        np.testing.assert_allclose(steps[-1], [ask([one])[0][1] for one in apart], atol=1e-5)
        for session in (*together, *apart):
            session.arrays["requests"][0, 2] = 0
    assert not np.allclose(*steps)


@pytest.mark.parametrize("message", FULL)
def test_every_librarys_out_of_memory_halves_the_pass(open_task, hazard, monkeypatch, message):
    policy, made = hazard(most_rows=2)
    session = open_task(policy, [[1, 0], [0, 9]], [0, 0, 1, 0])
    made()
    monkeypatch.setattr(torch, "OutOfMemoryError", lambda _: RuntimeError(message))
    assert ask([session]) == ask([session]) == [([], [0, 1, 9, 3])]
    assert [rows for rows, _ in made()] == [4, 2, 2, 2, 2]
    with pytest.raises(OutOfMemory), TorchProcessor(DEVICE).working():
        raise RuntimeError(message)


def test_another_fault_of_the_device_is_not_taken_for_a_full_one():
    assert not is_out_of_memory(
        RuntimeError("CUDA error: an illegal memory access was encountered")
    )
