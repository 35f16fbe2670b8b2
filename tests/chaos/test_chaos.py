"""The short form of `make chaos`."""

import pytest

from tests.chaos.run import recovery_seconds, run


@pytest.mark.timeout(600)
def test_every_result_is_right_and_nothing_leaks_when_each_part_is_killed_and_frozen(tmp_path):
    outcome = run(tmp_path, faults=20, seed=0)
    assert not outcome.problems
    assert outcome.faults.total() == 20
    assert len(outcome.faults) == 8
    assert outcome.job_seconds


def test_the_default_settings_recover_from_a_killed_evaluator(tmp_path):
    assert recovery_seconds(tmp_path) < 30  # `make chaos` holds it to 15 s.
