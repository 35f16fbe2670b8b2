import json
import os
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest

import evalfleet as ef
from evalfleet.study import folder
from tests.study.agents import POLICY, save, save_normalised_ppo, weights
from tests.support.shared import shared_file


def returns_of(study, name):
    return [float(row["return"]) for row in study.episodes if row["agent"] == name]


def test_each_agent_scores_as_it_does_alone_on_the_same_seeds(suite, inline_fleet):
    save("logs/a.safetensors", 0.1)
    save("logs/deep/b.safetensors", 0.9, options={"max_steps": 100})
    study = suite("logs --seed 3")
    for name, skill, limit in ("a.safetensors", 0.1, None), ("deep/b.safetensors", 0.9, 100):
        alone = inline_fleet.evaluate(
            "CartPole-v1", POLICY, weights(skill), episodes=5, seed=3, max_steps=limit
        )
        assert returns_of(study, name) == alone.returns[0].tolist()
        assert study.agents[name]["summary"] == vars(ef.summarize(alone.returns))
    assert [int(row["seed"]) for row in study.episodes] == 2 * alone.seeds[0].tolist()
    assert study.agents["deep/b.safetensors"]["task"] == "CartPole-v1 max_steps=100"
    assert (study.summary["format"], study.summary["format_version"]) == ("evalfleet-study", 1)
    assert "[2/2]" in study.output


def test_a_service_gives_the_same_episodes(suite, service):
    for skill in range(8):
        save(f"logs/{skill}.safetensors", skill / 8)
    here, there = suite("logs"), suite(f"logs --connect {service.address}")
    assert (there.episodes, there.kept) == (here.episodes, 0)
    assert suite(f"logs --connect {service.address}").kept == 8


def test_env_is_only_for_files_that_name_none(suite):
    save("logs/named.safetensors")
    save("logs/unnamed.safetensors", env=None)
    assert "give one with --env" in suite("logs").agents["unnamed.safetensors"]["error"]
    agents = suite("logs --env CartPole-v0").agents.values()
    assert [(a["env"], a["error"]) for a in agents] == [
        ("CartPole-v1", None),
        ("CartPole-v0", None),
    ]


def test_each_broken_checkpoint_is_a_row_with_its_reason(suite):
    save("logs/good.safetensors")
    save("logs/wrong-size.safetensors", env="Acrobot-v1")
    save("logs/unknown.safetensors", env="Nowhere-v0")
    save("logs/bad-option.safetensors", options={"wrappers": 3})
    Path("logs/cut.safetensors").write_bytes(Path("logs/good.safetensors").read_bytes()[:-4])
    Path("logs/empty.zip").touch()
    Path("logs/link.onnx").symlink_to("gone")
    study = suite("logs")
    reasons = {name.partition(".")[0]: agent["error"] for name, agent in study.agents.items()}
    assert reasons.pop("good") is None
    expected = {"wrong-size": "shape", "unknown": "Nowhere", "bad-option": "wrappers"}
    expected |= {"cut": "damaged", "empty": "damaged", "link": "no such file"}
    assert {name: expected[name] in reason for name, reason in reasons.items()} == dict.fromkeys(
        expected, True
    )
    assert {row["agent"] for row in study.episodes} == {"good.safetensors"}
    assert "no agent could be scored" in suite("logs/empty.zip", status=1).output


def test_a_failed_episode_has_its_cause_and_is_tried_again(suite):
    save("logs/good.safetensors")
    save("logs/fails.safetensors", options={"reset_options": {"low": 1, "high": 0}})
    suite("logs")
    study = suite("logs")
    assert study.kept == 1
    failed = study.agents["fails.safetensors"]
    assert "5 of 5 episodes failed" in failed["error"]
    assert (failed["summary"], failed["stands_for_run"]) == (None, False)
    rows = [row for row in study.episodes if row["agent"] == "fails.safetensors"]
    assert [(row["return"], "Lower bound" in row["error"]) for row in rows] == [("", True)] * 5


def test_statistics_are_paired_and_a_warning_reaches_its_own_row(suite, inline_fleet):
    model, statistics = save_normalised_ppo("logs/whole")
    Path("logs/parted").mkdir()
    shutil.copy(model, "logs/parted/a.zip"), shutil.copy(model, "logs/parted/b.zip")
    shutil.copy(statistics, "logs/parted/vecnormalize.pkl")
    expected = inline_fleet.evaluate("CartPole-v1", ef.load(model, vecnormalize=statistics))
    for _ in "played", "kept":
        *parted, whole = suite("logs --env CartPole-v1").agents.values()
        assert (whole["weights_digest"], whole["warnings"]) == (expected.weights_digest, [])
        for agent in parted:
            assert [
                "statistics, parted/vecnormalize.pkl, with" in warning
                for warning in agent["warnings"]
            ] == [True]


def test_a_warning_from_scoring_is_kept_with_the_score(suite, monkeypatch):
    submit = ef.Fleet.submit

    def submit_and_warn(fleet, env, agent, **options):
        if agent.metadata["odd"]:
            warnings.warn("this one is odd", RuntimeWarning, stacklevel=1)
        return submit(fleet, env, agent, **options)

    monkeypatch.setattr(ef.Fleet, "submit", submit_and_warn)
    for number in range(8):
        save(f"logs/{number}.safetensors", number / 8, odd=number % 2)
    for _ in "played", "kept":
        said = [agent["warnings"] for agent in suite("logs").agents.values()]
        assert said == [[], ["this one is odd"]] * 4


def test_an_onnx_model_scores_as_its_weights_do(suite):
    from onnx import numpy_helper, parser

    model = parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> policy (float[N, 4] x) => (float[N, 2] y) '
        "{ y = MatMul(x, w) }"
    )
    matrix = np.float32(weights(0.5)).reshape(2, 4).T
    model.graph.initializer.append(numpy_helper.from_array(matrix, "w"))
    save("logs/a.safetensors", 0.5)
    Path("logs/b.onnx").write_bytes(model.SerializeToString())
    study = suite("logs --env CartPole-v1")
    assert returns_of(study, "b.onnx") == returns_of(study, "a.safetensors")


def test_an_earlier_checkpoint_stands_for_a_broken_one_with_a_note(suite):
    save("logs/m_1_steps.safetensors")
    Path("logs/m_2_steps.safetensors").touch()
    assert "m_1_steps.safetensors stands for its run, since a later" in suite("logs").output


def test_the_rl_zoo_needs_no_flag(suite):
    zoo = shared_file("reference/zoo")
    study = suite(f"{zoo} --episodes 2 --max-steps 20")
    assert [agent["error"] for agent in study.agents.values()] == [None] * 8
    runs = {one["algorithm"]: len(one["runs"]) for one in study.summary["algorithms"]}
    assert runs.keys() <= {"a2c", "ars", "ppo", "qrdqn"}
    (pair,) = study.summary["improvements"]  # The time feature makes no other task of Swimmer.
    assert (pair["a"], pair["b"], len(pair["tasks"])) == ("a2c", "ppo", 3)


def test_a_run_of_evolve_counts_once(suite, inline_fleet):
    from evalfleet import evolve

    config = {"env": "CartPole-v1", "generations": 2, "policy": {"type": "mlp"}, "test_episodes": 2}
    experiment = evolve.Experiment(config | {"optimiser": {"type": "cma-es"}})
    evolve.run(inline_fleet, experiment, "runs/cma")
    agents = suite("runs").agents
    assert len(agents) > 1
    assert {agent["run"] for agent in agents.values()} == {"cma"}
    assert [name for name in agents if agents[name]["stands_for_run"]] == ["cma/best.safetensors"]


def test_a_score_is_kept_by_content_and_conditions(suite):
    save("logs/a.safetensors", 0.1)
    save("logs/b.safetensors", 0.2)
    first = suite("logs")
    files = {name: Path("out", name).read_bytes() for name in ("summary.json", "report.html")}
    assert (first.kept, suite("logs").kept) == (0, 2)
    assert all(Path("out", name).read_bytes() == content for name, content in files.items())

    os.rename("logs/a.safetensors", "logs/c.safetensors")
    times = os.stat("logs/b.safetensors")
    save("logs/b.safetensors", 0.9)
    os.utime("logs/b.safetensors", ns=(times.st_atime_ns, times.st_mtime_ns))
    second = suite("logs")
    assert (second.kept, list(second.agents)) == (1, ["b.safetensors", "c.safetensors"])
    assert returns_of(second, "b.safetensors") != returns_of(first, "b.safetensors")
    for flag in "--seed 1", "--episodes 6", "--max-steps 9", "--epsilon 0.1", "--engine gymnasium":
        assert suite(f"logs {flag}").kept == 0
    assert suite("logs --confidence 0.9 --episode-timeout 100").kept == 2


def test_new_statistics_and_an_edited_module_make_a_new_score(suite, monkeypatch):
    monkeypatch.syspath_prepend(".")
    Path("logs").mkdir()

    def kept_after(mean, source):
        policy = ef.Normalized(POLICY, [mean] * 4, [1] * 4)
        ef.save_model("logs/a.safetensors", policy, weights(1), {"env": "CartPole-v1"})
        Path("study_envs.py").write_text(source)
        return suite("logs --env-module study_envs").kept

    steps = (0, "X = 1"), (0, "X = 1"), (0.1, "X = 1"), (0.1, "X = 2")
    assert [kept_after(*step) for step in steps] == [0, 1, 0, 0]


def test_a_damaged_score_is_played_again(suite):
    save("logs/a.safetensors")
    first = suite("logs")
    for file in Path("out/scores").iterdir():
        file.write_bytes(file.read_bytes()[:20])
    second = suite("logs")
    assert (second.kept, second.summary) == (0, first.summary)


def test_aggregates_are_of_each_runs_last_checkpoint_on_the_given_scale(suite):
    skills = {"ours": [0.3, 0.5, 0.7], "theirs": [0.1, 0.2, 0.4]}
    for name, each in skills.items():
        for seed, skill in enumerate(each):
            for step, share in (100, 0.1), (200, 1):
                save(f"logs/{name}/seed{seed}/model_{step}_steps.safetensors", skill * share)
    scale = {"random": 20, "reference": 420}
    Path("scale.json").write_text(json.dumps({"CartPole-v1": scale, "Typo-v0": scale}), "utf-8-sig")
    study = suite("logs --reference scale.json")
    means = {
        name: np.array(
            [
                [np.mean(returns_of(study, f"{name}/seed{seed}/model_200_steps.safetensors"))]
                for seed in range(3)
            ]
        )
        for name in skills
    }
    assert [one["algorithm"] for one in study.summary["algorithms"]] == list(skills)
    for one in study.summary["algorithms"]:
        assert (one["runs"], one["interval_over"]) == ({"CartPole-v1": 3}, "runs")
        for statistic in "iqm", "median", "mean", "optimality_gap":
            expected = ef.aggregate((means[one["algorithm"]] - 20) / 400, statistic, resamples=2000)
            assert one[statistic] == pytest.approx(vars(expected))
    expected = vars(ef.probability_of_improvement(*means.values()))
    assert {key: study.summary["improvements"][0][key] for key in expected} == expected
    assert ["Typo-v0" in note for note in study.summary["notes"]] == [True]


def test_one_run_gets_an_interval_over_episodes_and_says_so(suite):
    save("logs/a.safetensors", 0.1)
    shutil.copy("logs/a.safetensors", "logs/a_2.safetensors")  # A copy is no second run.
    study = suite("logs --episodes 30")
    ((scale,), (one,)) = study.summary["scales"], study.summary["algorithms"]
    assert 15 < scale["random"] < 30
    assert scale["reference"] == pytest.approx(np.mean(returns_of(study, "a.safetensors")))
    assert one["interval_over"] == "episodes"
    assert one["iqm"]["low"] < one["iqm"]["value"] == pytest.approx(1)
    assert "scores 1 however good it is" in study.output
    assert "does not cover how another training run would fare" in study.output


def test_an_environment_that_nothing_has_learnt_is_left_out_with_a_note(suite):
    Path("logs").mkdir()
    ef.save_model("logs/a.safetensors", POLICY, [0] * 8, {"env": "CartPole-v1"})
    study = suite("logs --episodes 1")
    assert study.summary["algorithms"] == []
    assert "no run does better than random actions" in study.summary["notes"][0]


def test_each_path_can_be_an_algorithm(suite):
    save("a/x.safetensors", 0.3, algorithm="ppo")
    save("b/x.safetensors", 0.4, algorithm="ppo")
    for flag, names in ("", ["ppo"]), ("--group-by path", ["a", "b"]):
        assert [one["algorithm"] for one in suite(f"a b {flag}").summary["algorithms"]] == names


def test_names_stay_text_in_the_table_and_on_the_terminal(suite):
    names = ["=1+1", "+1", "-1", "@A1", " =1", 'a,"b"\n\x1b[31m', os.fsdecode(b"\xff")]
    for name in names:
        save(f"logs/{name}.safetensors", algorithm=name)
    study = suite("logs --episodes 1")
    assert study.agents.keys() == {f"{name}.safetensors" for name in names}
    shown = {"'=1+1", "'+1", "'-1", "'@A1", "' =1", r'a,"b"\n\x1b[31m', r"\udcff"}
    assert {row["algorithm"] for row in study.episodes} == shown
    assert {row["agent"] for row in study.episodes} == {f"{name}.safetensors" for name in shown}
    assert "\x1b" not in study.output


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("logs nowhere", 2, "'nowhere': no such file"),
        ("empty", 2, "got none in empty"),
        ("logs --episodes 0", 1, "episodes: expected an integer from 1"),
        ("logs --reference flat.json", 1, "CartPole-v1.reference: expected more than random"),
        ("logs --reference short.json", 1, 'expected the numbers "random" and "reference"'),
        ("logs --reference twice.json", 1, "CartPole-v1: expected one entry, got 2"),
        ("logs --out taken", 1, "one with no 'summary.json'"),
        ("logs --out later", 1, "a later one needs a later evalfleet"),
    ],
)
def test_a_wrong_argument_is_named_before_anything_is_written(suite, line, status, message):
    save("logs/a.safetensors")
    files = {
        "empty/notes.txt": "",
        "flat.json": '{"CartPole-v1": {"random": 1, "reference": 1}}',
        "short.json": '{"CartPole-v1": 500}',
        "twice.json": '{"CartPole-v1": {}, "CartPole-v1": {}}',
        "taken/summary.json": "mine",
        "later/study.json": '{"format": "evalfleet-study", "format_version": 2}',
    }
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    before = set(Path().rglob("*"))
    assert message in suite(line, status).output
    assert set(Path().rglob("*")) == before


def test_two_studies_cannot_share_a_folder(suite):
    save("logs/a.safetensors")
    with folder.claim(Path("out")):
        assert "another study is running in it" in suite("logs", status=1).output


def test_models_share_their_folders_one_file_of_statistics_and_its_lack_is_noted(suite):
    model, statistics = save_normalised_ppo("logs")
    expected = returns_of(suite("logs --env CartPole-v1"), model.name)
    shutil.copy(model.rename("logs/final_model.zip"), "logs/best_model.zip")
    statistics = statistics.rename("logs/vecnormalize.pkl")
    study = suite("logs --env CartPole-v1")
    assert returns_of(study, "best_model.zip") == returns_of(study, "final_model.zip") == expected
    assert "Note: These seem to need" not in study.output
    statistics.unlink()
    assert "far too low: best_model.zip, final_model.zip" in suite("logs --env CartPole-v1").output


def test_a_run_that_stopped_early_is_pointed_out(suite):
    save("logs/seed1/model_9000_steps.safetensors", 0.9)
    save("logs/seed2/model_1000_steps.safetensors", 0.1)
    (note,) = (note for note in suite("logs").summary["notes"] if "whole run" in note)
    assert note.startswith("seed2/model_1000_steps.safetensors counts as a whole run")
