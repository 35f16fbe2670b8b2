"""The short form of `make chaos`."""

import pytest

from tests.chaos.faults import WAYS
from tests.chaos.run import recovery_seconds, run


@pytest.mark.timeout(600)
def test_every_result_is_right_and_nothing_leaks_under_each_kind_of_fault(tmp_path):
    outcome = run(tmp_path, faults=20, seed=172)
    assert not outcome.problems
    assert outcome.faults.total() == 20
    assert set(outcome.faults) == {(part, how) for part in WAYS for how in WAYS[part]}
    assert outcome.job_seconds


def test_the_default_settings_recover_from_a_killed_evaluator(tmp_path):
    assert recovery_seconds(tmp_path) < 30  # `make chaos` holds it to 15 s.
