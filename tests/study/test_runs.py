"""Which files are found, and which of them count as one training run."""

import os
from pathlib import Path, PurePath

import pytest

from evalfleet.study import discovery, names, runs
from evalfleet.study.rows import Row

ZOO = "ppo/Hopper-v3_1"


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize(
    "expected",
    [
        # Each run's files, with the one that stands for it last
        [[f"{ZOO}/best_model.zip", f"{ZOO}/rl_model_9_steps.zip", f"{ZOO}/Hopper-v3.zip"]],
        [["best_model.zip", "ppo_900_steps.zip", "ppo_1000_steps.zip"]],
        [["best/best_model.zip", "checkpoints/rl_model_5_steps.zip", "final_model.zip"]],
        [["a_5_steps.zip", "a.zip"], ["b_5_steps.zip", "b_10_steps.zip"], ["best_model.zip"]],
        [["seed0/ckpt-2.onnx", "seed0/ckpt-10.onnx"], ["seed1/ckpt-2.onnx"]],
        [["checkpoint_1/policy.onnx", "checkpoint_2/policy.onnx"]],
        [["ppo_1.zip"], ["ppo_2.zip"], ["sac.zip"]],
        [["ppo_10000.zip", "ppo_20000.zip"]],
    ],
)
def test_the_files_of_one_run_are_known(tmp_path, expected):
    touch(tmp_path, f"{ZOO}/Hopper-v3/config.yml", *(name for run in expected for name in run))
    trained = {"ppo_10000.zip": 10240, "ppo_20000.zip": 20480, "ppo_1.zip": 64, "ppo_2.zip": 64}
    rows = {c: Row(name=c.name, step=trained.get(c.name)) for c in discovery.find([tmp_path])}
    found = {}
    for row in sorted(runs.placed(rows, by_path=False), key=lambda row: row.rank):
        found.setdefault(row.run, []).append(row.name)
    assert sorted(found.values()) == sorted(expected)


def test_each_file_is_found_once_and_clutter_is_not(tmp_path):
    touch(tmp_path, "a/10.zip", "a/9.ONNX", "a/._9.onnx", "a/notes.txt", ".venv/b.zip", "named")
    (tmp_path / "a/latest.zip").symlink_to("10.zip")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.zip")
    found = discovery.find([tmp_path / "named", tmp_path, tmp_path / "a", Path(tmp_path, "later")])
    assert [one.name for one in found] == ["a/9.ONNX", "a/10.zip", "named"]


def test_a_checkpoint_changes_with_its_own_statistics_alone(tmp_path):
    touch(tmp_path, "m_1_steps.zip", "m_vecnormalize_1_steps.pkl")
    (first,) = discovery.find([tmp_path])
    touch(tmp_path, "m_vecnormalize_2_steps.pkl", "log.pkl")
    assert discovery.find([tmp_path]) == [first]
    (tmp_path / "m_vecnormalize_1_steps.pkl").write_bytes(b"more")
    assert first.has_changed()


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("ppo_seed1_step2000.zip", 2000),
        ("ppo_seed_1_steps_2000.zip", 2000),
        ("CartPole-v1_step_5.zip", 5),
        ("rl_model_2000_steps_3.zip", 2000),
        ("ppo_100k_steps.zip", 100_000),
        ("checkpoint-1000/model.safetensors", 1000),
        ("checkpoint_3_model.zip", 3),
        ("CartPole-v1.zip", None),
    ],
)
def test_a_seed_or_a_version_is_not_taken_for_the_step(name, step):
    assert names.step_of(PurePath(name)) == step
