import math

import pytest

from tests.compatibility import FIXTURES
from tests.compatibility.documents import TOLERANCE, differences, plain, read
from tests.compatibility.jobs import JOBS
from tests.support.populations import skip_without_mujoco

RESULTS = read(FIXTURES / "results.json")


@pytest.mark.parametrize("name", RESULTS)
def test_a_job_gives_what_it_gave(fleet, name):
    skip_without_mujoco(JOBS[name].env)
    assert not differences(RESULTS[name], plain(JOBS[name].run(fleet)), TOLERANCE)


@pytest.mark.parametrize(
    ("old", "new", "exactly", "closely"),
    [
        ({"a": [1.0, math.nan]}, {"a": [1.0, math.nan], "b": 2}, 0, 0),
        ({"a": 1, "b": 2}, {"a": 1}, 1, 1),
        ([1.0, 0.0], [math.nextafter(1, 2), -0.0], 2, 0),
        ([1.0, 1.0, 10**6, True], [1.01, math.nan, 10**6 + 1, 1], 4, 4),
        ([1.0], [1.0, 1.0], 1, 1),
    ],
)
def test_the_comparison_finds_what_was_changed_or_lost(old, new, exactly, closely):
    assert len(differences(old, new)) == exactly
    assert len(differences(old, new, TOLERANCE)) == closely
