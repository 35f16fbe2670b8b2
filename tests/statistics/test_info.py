"""What an episode that gave no value counts as."""

import numpy as np
import pytest

from evalfleet.analysis import info

NAN = np.nan


@pytest.mark.parametrize(
    ("wanted", "gathered", "expected"),
    [
        ({"is_success": "last"}, {"is_success": [NAN, 1]}, {"is_success": [0, 1]}),
        ({"is_success": "last"}, {"is_success": [NAN, NAN]}, {"is_success": [0, 0]}),
        ({"task.success": ["max"]}, {"task.success": [NAN, NAN]}, {"task.success": [0, 0]}),
        ({"crashed": "max"}, {"crashed": [1, NAN]}, {"crashed": [1, 0]}),
        ({"mistyped": "sum"}, {"mistyped": [NAN, NAN]}, {"mistyped": [NAN, NAN]}),
        ({"a:sum": "min"}, {"a:sum": [NAN, 5]}, {"a:sum": [NAN, 5]}),
        (
            {"cost": ["sum", "max"]},
            {"cost:sum": [NAN, 5], "cost:max": [NAN, 3]},
            {"cost:sum": [0, 5], "cost:max": [NAN, 3]},
        ),
        ({"xy": "last"}, {"xy": [[2, 3], [4, NAN]]}, {"xy[0]": [2, 4], "xy[1]": [3, NAN]}),
    ],
)
def test_it_is_zero_only_for_a_success_a_flag_or_a_sum(wanted, gathered, expected):
    arrays = {key: np.array([values], np.float64) for key, values in gathered.items()}
    found = {key: values.tolist() for key, values in info.columns(arrays, wanted).items()}
    np.testing.assert_equal(found, expected)
