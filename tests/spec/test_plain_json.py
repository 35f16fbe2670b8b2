import json

import pytest

import evalfleet as ef
from evalfleet.spec import plain_json


def test_values_keep_their_types_and_tuples_become_lists():
    given = {"a": 4, "b": 4.0, "c": (True, None, float("inf")), "d": {"e": "é"}}
    text = plain_json.checked_json("env_kwargs", plain_json.to_json("env_kwargs", given))
    assert repr(json.loads(text)) == repr(given | {"c": list(given["c"])})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[1]", "expected a dict"),
        ("{'g': 1}", "expected a JSON object"),
        ('{"a":' * 9 + "1" + "}" * 9, "at most 8 levels"),
        ("[" * 60_000, "at most 8 levels"),
        (json.dumps({"a": "x" * 70_000}), "at most 65,536 bytes"),
    ],
    ids=["list", "not JSON", "deep", "too deep to parse", "long"],
)
def test_senseless_text_is_refused(text, message):
    with pytest.raises(ef.InvalidJobError, match=message):
        plain_json.checked_json("env_kwargs", text)


def test_a_dict_that_contains_itself_is_refused():
    endless = {}
    endless["again"] = endless
    with pytest.raises(ef.InvalidJobError, match="levels of nesting"):
        plain_json.to_json("env_kwargs", endless)
