"""Every option of both policies, on every kind of space, against plain NumPy."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from hypothesis import given, settings
from hypothesis import strategies as st

import evalfleet as ef
from tests.support import reference
from tests.support.populations import LINEAR, ctrnns, mlps
from tests.support.registry import actions_for, recording

LEAVES = {
    "vector": Box(np.float32([-1, 0, -4]), np.float32([1, 10, -2])),
    "scalar": Box(-2, 3, ()),
    "matrix of doubles": Box(-0.5, 2, (2, 3), np.float64),
    "integers": Box(-3, 7, (2,), np.int16),
    "discrete": Discrete(3),
    "discrete with an offset": Discrete(4, start=-2),
    "one choice": Discrete(1, start=5),
    "multi-discrete": MultiDiscrete([2, 5, 3], start=[0, -7, 10]),
    "multi-discrete matrix": MultiDiscrete([[2, 3], [4, 2]], np.int32, start=[[1, 2], [3, 4]]),
    "bits": MultiBinary(3),
    "matrix of bits": MultiBinary([2, 2]),
}
SPACES = LEAVES | {
    "tuple": Tuple([LEAVES["discrete with an offset"], LEAVES["vector"]]),
    "dict": Dict({"z": LEAVES["bits"], "a": LEAVES["scalar"]}),
    "dict in its own order": Dict([("z", LEAVES["bits"]), ("a", LEAVES["vector"])]),
    "all, nested": Tuple([Dict(LEAVES), Dict(inner=Tuple([Discrete(2), Tuple([MultiBinary(2)])]))]),
}
any_space = st.recursive(
    st.sampled_from(list(LEAVES.values())),
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(Tuple)
        | st.dictionaries(st.sampled_from("abc"), parts, min_size=1).map(Dict)
    ),
    max_leaves=4,
)


def compare(fleet, policy, observations, actions, seed):
    """Demand the reference's actions over one episode, and give them."""
    size = reference.num_params(policy, observations, actions)
    row = 0.4 * np.random.default_rng(seed).standard_normal(size, np.float32)
    with recording(observations, actions, steps=6) as (env, transcript):
        assert fleet.num_params(env, policy) == size
        fleet.evaluate(env, policy, row, seeds=[seed])
    act = reference.actor(policy, observations, actions, row, seed)
    assert len(transcript) == 6
    for observation, action in transcript:
        expected = act(observation)
        assert type(action) is type(expected)
        pairs = zip(
            reference.leaves(actions, action), reference.leaves(actions, expected), strict=True
        )
        for (_, ours), (_, theirs) in pairs:
            np.testing.assert_allclose(ours, theirs, atol=2e-4, strict=True)
    return [action for _, action in transcript]


@pytest.mark.parametrize(
    "policy", [ef.MLP((5,)), ef.CTRNN(4, delta_t=0.5, normalize_to=2)], ids=type
)
@pytest.mark.parametrize("name", SPACES)
def test_each_space_serves_for_observations_and_for_actions(inline_fleet, name, policy):
    compare(inline_fleet, policy, SPACES[name], LEAVES["matrix of doubles"], seed=1)
    compare(inline_fleet, policy, LEAVES["vector"], SPACES[name], seed=2)


@settings(max_examples=100)
@given(mlps, any_space, any_space, st.integers(0, 2**63 - 1))
def test_any_mlp_acts_as_the_reference_and_within_the_space(
    inline_fleet, policy, observations, actions, seed
):
    assert all(map(actions.contains, compare(inline_fleet, policy, observations, actions, seed)))


@settings(max_examples=200)
@given(ctrnns, any_space, any_space, st.integers(0, 2**63 - 1))
def test_any_ctrnn_acts_as_the_reference(inline_fleet, policy, observations, actions, seed):
    compare(inline_fleet, policy, observations, actions, seed)


def test_only_bounded_inputs_are_normalised(inline_fleet):
    largest = np.finfo(np.float32).max
    partly = Box(np.float32([-np.inf, 0, 2, -np.inf]), np.float32([np.inf, np.inf, 6, 1]))
    policy = ef.CTRNN(4, delta_t=0.2, normalize_to=3)
    compare(inline_fleet, policy, partly, LEAVES["vector"], seed=0)

    nominal = Box(-largest, largest, (1,))
    nominal.sample = lambda: np.float32([0.5])
    passing_on = ef.CTRNN(1, delta_t=1, normalize_to=3)
    (action,) = actions_for(inline_fleet, passing_on, [1, 0, 1], nominal, Box(-1, 1, (1,)))
    assert action[0] == pytest.approx(np.tanh(0.5))


def test_pixels_reach_the_policy_unscaled(inline_fleet):
    image = Box(0, 255, (2, 2, 3), np.uint8)
    with recording(image, Box(-np.inf, np.inf, (12,)), steps=1) as (env, transcript):
        inline_fleet.evaluate(env, ef.MLP(bias=False), np.eye(12).ravel())
    assert transcript[0][1].tolist() == transcript[0][0].ravel().tolist()


def test_the_first_of_equal_outputs_is_chosen(inline_fleet):
    row = [0, 0, 0, 0, 1, 2, 2, 0]
    assert actions_for(inline_fleet, LINEAR, row, Box(-1, 1, (1,)), Discrete(4, start=10)) == [11]


@pytest.mark.parametrize("bound", [np.inf, np.finfo(np.float32).max])
def test_tanh_cannot_be_rescaled_to_unbounded_actions(inline_fleet, bound):
    with pytest.raises(ef.InvalidJobError, match=r"bounded actions.*output='clip'"):
        actions_for(inline_fleet, ef.MLP(output="tanh"), [0, 0], Discrete(1), Box(-bound, bound))


@pytest.mark.parametrize(
    "space", [gymnasium.spaces.Text(3), Tuple([gymnasium.spaces.Sequence(Discrete(2))])]
)
def test_a_space_with_no_fixed_size_is_refused(inline_fleet, space):
    with pytest.raises(ef.InvalidJobError, match="an action space made of Box"):
        actions_for(inline_fleet, LINEAR, [0, 0], Discrete(1), space)
