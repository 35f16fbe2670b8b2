"""A command takes what a user would hand it, or says what it takes and what it got."""

import json
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import evalfleet as ef
from evalfleet import evolve
from tests.support.cluster import evalfleet_command
from tests.support.runs import config, log_of
from tests.support.scripts import run

ENV = "--env CartPole-v1 --episodes 3"


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory, inline_fleet):
    folder = tmp_path_factory.mktemp("run")
    evolve.run(inline_fleet, evolve.Experiment(config("mu+lambda")), folder)
    return folder


@pytest.fixture(autouse=True)
def files(evalfleet, finished_run):
    shutil.copytree(finished_run, "run")
    np.save("w.npy", np.zeros(10))
    Path("w.pkl").write_bytes(pickle.dumps(np.zeros(10)))
    Path("w.csv").write_text("0.0,0.0,0.0,0.0\n")
    Path("w.onnx").write_bytes(b"\x08\x07" * 9)
    Path("w.h5").write_bytes(b"\x89HDF" * 9)
    with zipfile.ZipFile("w.pt", "w") as archive:
        archive.writestr("w/data.pkl", b"")
    Path("logs/ppo").mkdir(parents=True)
    Path("logs/ppo/best_model.zip").touch()


def test_a_runs_folder_stands_for_its_best_model(evalfleet):
    by_folder, by_file = (
        json.loads(evalfleet(f"evaluate {model} {ENV} --json").stdout)
        for model in ("run", "run/best.safetensors")
    )
    assert by_folder == by_file
    assert "tied 3" in evalfleet(f"compare run/ run/best.safetensors {ENV}").stdout
    assert "as recorded" in evalfleet("replay run").stdout


def test_an_unfinished_run_points_to_its_hall_of_fame(evalfleet):
    Path("run/best.safetensors").unlink()
    said = evalfleet(f"evaluate run {ENV}", 2).stderr
    assert "a run that has not finished. Name a file in it, such as run/hall_of_fame/" in said


@pytest.mark.parametrize("source", ["run", "run/log.jsonl"])
def test_plot_draws_a_run_even_while_its_log_is_being_written(evalfleet, monkeypatch, source):
    log, figures = log_of(Path("run")), []
    with Path("run/log.jsonl").open("a") as file:
        file.write('{"generation": 5, "be')
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    evalfleet(f"plot {source}")
    assert [line.get_xydata().tolist() for line in figures[0].axes[0].lines] == [
        [[line["generation"], line[name]] for line in log] for name in ("best", "mean")
    ]


@pytest.mark.parametrize("more", ["run/log.jsonl", "--statistic iqm", "--x step"])
def test_plot_refuses_what_it_would_ignore_beside_a_run(evalfleet, more):
    evalfleet(f"plot run {more}", 2)
    assert not Path("curve.png").exists()


@pytest.mark.parametrize(
    ("path", "got"),
    [
        ("w.npy", "NumPy arrays. Weights alone name no policy: write both with evalfleet.save"),
        ("run/checkpoint.npz", "NumPy arrays"),
        ("w.pt", "what torch.save writes"),
        ("w.pkl", "a pickle"),
        ("w.csv", "text"),
        ("w.onnx", "an ONNX model"),
    ],
)
@pytest.mark.parametrize(
    ("line", "takes"),
    [
        (f"evaluate {{}} {ENV}", "NAME@VERSION"),
        (f"compare toy.safetensors {{}} {ENV}", "NAME@VERSION"),
        ("models import {} name", "a safetensors file"),
        ("replay {}", "evaluate --json"),
        ("plot {}", "log.jsonl"),
    ],
)
def test_a_file_of_the_wrong_kind_is_named_for_what_it_is(evalfleet, line, takes, path, got):
    said = evalfleet(line.format(path), 1).stderr
    if path == "w.onnx" and line.startswith(("evaluate", "compare", "models")):  # They read one.
        takes, got = "w.onnx: the model: expected a graph", "[]"
    assert takes in said
    assert f"got {got}" in said


@pytest.mark.parametrize(
    ("line", "status", "complaint"),
    [
        (f"evaluate logs {ENV}", 2, "Name a file in it, such as logs/ppo/best_model.zip"),
        (f"evaluate w.h5 {ENV}", 1, "or NAME@VERSION, got a file of another kind"),
        (f"evaluate run/log.jsonl {ENV}", 1, "got the log of an evolution run"),
        (f"evaluate run/config.json {ENV}", 1, "got JSON"),
        ("plot toy.safetensors", 1, "got a safetensors file"),
        ("plot absent/log.jsonl", 1, "No such file"),
    ],
)
def test_other_mistakes_say_what_came(evalfleet, line, status, complaint):
    assert complaint in evalfleet(line, status).stderr


def test_plot_says_what_it_takes_in_place_of_a_folder(evalfleet, service):
    assert (
        "log.jsonl, got a folder" in evalfleet(f"plot logs --connect {service.address}", 1).stderr
    )


@pytest.mark.parametrize("load", [ef.load_model, ef.load_sb3])
@pytest.mark.parametrize(("path", "got"), [("w.npy", "NumPy arrays"), ("run", "a folder")])
def test_the_loaders_name_the_wrong_kind_too(load, path, got):
    with pytest.raises(ef.CheckpointError, match=f"^{path}: expected .*, got {got}"):
        load(path)


def test_a_module_that_parses_the_command_line_sees_none_of_ours(tmp_path):
    Path("simulator.py").write_text("import argparse\nargparse.ArgumentParser().parse_args()\n")
    command = evalfleet_command("compile", "CartPole-v1", "--env-module", "simulator")
    assert "CartPole-v1: compiled" in run(command, tmp_path).stdout
