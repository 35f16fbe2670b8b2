import json

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import evalfleet as ef
from evalfleet.envs.compiled.catalogue import BUILT_IN
from evalfleet.policies.masks import cells_with_genes
from tests.support import reference
from tests.support.populations import skip_without_mujoco
from tests.support.registry import actions_for
from tests.support.shared import shared_file


def drawn(cells):
    return " ".join("".join(".#"[cell] for cell in row) for row in cells.tolist())


@pytest.mark.parametrize("line", range(6))
def test_the_original_programs_returns_are_reproduced(fleet, line):
    lines = shared_file("reference/ctrnn.jsonl").read_text().splitlines()
    assert len(lines) == 6
    case = json.loads(lines[line])
    skip_without_mujoco(case["env"])
    job = case["env"], ef.CTRNN.from_config(case["brain"]), case["genome"]
    for engine in ["gymnasium", "compiled"][: 1 + (case["env"] in BUILT_IN)]:
        options = {"seeds": case["seeds"], "max_steps": case["max_steps"], "engine": engine}
        result = fleet.evaluate(*job, **options)
        assert result.lengths[0].tolist() == case["lengths"]
        assert result.returns[0] == pytest.approx(case["returns"], abs=1e-3)
    # This ties the reference that the other tests trust to the original program too.
    ours = [reference.episode(*job, seed, case["max_steps"])[0] for seed in case["seeds"]]
    assert ours == pytest.approx(case["returns"], abs=1e-3)


def test_the_initial_state_is_not_clipped_and_the_output_is_not_rescaled(inline_fleet):
    policy = ef.CTRNN(1, delta_t=1, activation="relu", initial_state=True)
    v, w, t, y0 = 0, -0.875, 1, 4
    (action,) = actions_for(inline_fleet, policy, [v, w, t, y0], Discrete(1), Box(5, 10, (1,)))
    assert action[0] == pytest.approx(np.tanh(0.5))


@pytest.mark.parametrize(("t", "chosen"), [([5, 6], 0), ([-6, -5], 0), ([2, 3], 1), ([3, 6], 1)])
def test_outputs_that_saturate_tanh_tie(inline_fleet, t, chosen):
    assert np.tanh(5.0 * np.array(t)).argmax() == chosen
    policy = ef.CTRNN(1, initial_state=True, clip_min=-9, clip_max=9)
    assert actions_for(inline_fleet, policy, [0, 0, *t, 5], Discrete(1), Discrete(2)) == [chosen]


def test_noise_is_pinned_to_the_episodes_seed(inline_fleet):
    def draws(seed):
        policy = ef.CTRNN(1, noise=0.125)
        actions = actions_for(inline_fleet, policy, [0, 0, 1], Discrete(1), Box(-1, 1), 3, seed)
        return np.diff(np.arctanh(np.ravel(actions)), prepend=0) / 0.125

    assert draws(0) == pytest.approx([-1.88391, 0.22761, -0.22144], abs=1e-4)
    assert draws(2**40) == pytest.approx([0.24872, 0.26077, -0.45089], abs=1e-4)


def test_random_masks_are_pinned_and_differ_by_seed_and_matrix():
    def cells(seed, matrix):
        return drawn(cells_with_genes(ef.Mask("random", 0.5, seed), 3, 6, matrix))

    assert cells(0, 0) == ".##.## #.#.#. ....#."
    assert cells(0, 1) == "...##. ..#.#. #.##.."
    assert cells(7, 0) == "#...## .##... ..###."


@pytest.mark.parametrize("share", [0, 0.1, 0.75, 1])
def test_a_random_mask_has_its_share_of_cells(share):
    cells = cells_with_genes(ef.Mask("random", share), 200, 200, 0)
    assert cells.mean() == pytest.approx(share, abs=0.01 if 0 < share < 1 else 0)


def test_a_logarithmic_mask_has_the_cells_at_powers_from_the_diagonal():
    cells = cells_with_genes(ef.Mask("logarithmic", 3), 1, 10, 0)
    assert cells.all()  # Each column is on the one row's pseudo-diagonal.
    assert drawn(cells_with_genes(ef.Mask("logarithmic", 4), 10, 10, 0)[:2]) == (
        ".#..#.#..# #.#..#.#.."
    )


def test_the_bias_column_has_genes_whatever_the_mask(fleet):
    policy = ef.CTRNN(5, bias=True, v_mask=ef.Mask("random", 0))
    assert fleet.num_params("Pendulum-v1", policy) == 5 + 25 + 5


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ef.CTRNN(0), "neurons: .* got 0"),
        (lambda: ef.CTRNN(3, delta_t=0), "delta_t: expected a number above 0"),
        (lambda: ef.CTRNN(3, noise=-0.1), r"noise: .* got -0\.1"),
        (lambda: ef.CTRNN(3, bounds="loose"), "bounds: expected one of"),
        (lambda: ef.CTRNN(3, clip_min=2), r"clip_max: expected a number from 2 .* got 1\.0"),
        (lambda: ef.CTRNN(3, normalize_to=0), "normalize_to: "),
        (lambda: ef.CTRNN(3, w_mask="dense"), "w_mask: expected an evalfleet.Mask"),
        (lambda: ef.Mask("sparse"), "kind: expected one of"),
        (lambda: ef.Mask("random"), "param: .* from 0 to 1, got None"),
        (lambda: ef.Mask("logarithmic", 1.04), r"param: .* from 1\.05"),
        (lambda: ef.Mask("learned", 101), "param: .* got 101"),
        (lambda: ef.Mask("dense", 4), "param: expected none"),
    ],
)
def test_a_senseless_ctrnn_is_refused(build, message):
    with pytest.raises(ef.InvalidJobError, match=message):
        build()
