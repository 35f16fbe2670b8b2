"""The tenants file as people save it, and as they get it wrong."""

import json

import pytest

import evalfleet as ef
from evalfleet.scheduler import Access
from evalfleet.spec.tenants import Tenant

CLEAN = {"lab": {"tokens": ["s3cret"], "weight": 3, "max_stored_bytes": 2000, "allow_code": True}}
TEXT = json.dumps(CLEAN, indent=2)


def read(tmp_path, content, **flags):
    (file := tmp_path / "tenants.json").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    return Access(**{"evaluator_token": ["s3cret-evaluator"], "tenants": str(file)} | flags)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n"),
        "// Teams\n" + TEXT.replace("true", "true,"),
        TEXT.replace('"weight": 3', '" Weight ": "3"').replace('"lab"', '" lab "'),
        TEXT.replace("2000", "2000.0").replace("true", '"True"').replace('"s3cret"', '"s3cret\\n"'),
        TEXT.replace("2000", '"2KB"'),
    ],
    ids=["mark", "utf-16", "crlf", "comment", "case", "types", "size"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    caller = read(tmp_path, content).caller("Bearer s3cret", as_evaluator=False)
    assert caller == ("member", Tenant("lab", 3, True, 2000), "tokens[0]")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "expected JSON, got nothing"),
        ("{}", "at least one tenant"),
        ('["s3cret"]', "the file: expected an object, got a list"),
        ('{"a": "s3cret"}', "a: expected an object, got text"),
        ('{"a": {"tokens": "s3cret"}}', "a.tokens: expected a list of tokens"),
        ('{"a": {"tokens": ["s3cret too"]}}', r"a.tokens\[0\]: expected printable ASCII"),
        ('{"a": {"tokens": [s3cret]}}', "line 1, column 19"),
        ('{"a": {"token": ["s3cret"]}}', "Did you mean 'tokens'"),
        ('{"a": {"s3cret": 1}}', "unknown key"),
        ('{"a": {"weight": "s3cret"}}', "a.weight: expected a number, got text"),
        ('{"a": {"weight": 0}}', "a.weight: expected a number from 0.001"),
        ('{"a": {"weight": NaN}}', "a.weight: expected a number"),
        ('{"a": {"weight": null}}', "a.weight: expected a number"),
        ('{"a": {"max_queued_jobs": 1.5}}', "a.max_queued_jobs: expected an integer"),
        ('{"a": {}, "a ": {}}', "each key once"),
        ('{"a/b": {}}', "a tenant: expected a name"),
        ('{"s3cret": "vision"}', "expected an object, got text"),
        ('{"a": {"tokens": {"s3cret": {}}}}', "expected printable ASCII"),
        (json.dumps({"a": {"tokens": {"s3cret" * 6: "ada"}}}), "each before its token"),
        (
            '{"a": {"tokens": ["s3cret"]}, "b": {"read_tokens": ["s3cret"]}}',
            r"that of a.tokens\[0\]",
        ),
        ('{"a": {"tokens": ["s3cret-evaluator"]}}', "that of --evaluator-token"),
    ],
)
def test_a_mistake_is_named_and_no_token_is(tmp_path, content, message):
    with pytest.raises(ef.ConfigurationError, match=f"--tenants: .*{message}") as raised:
        read(tmp_path, content)
    assert "s3cret" not in str(raised.value)


def test_tenants_need_an_evaluator_token(tmp_path):
    with pytest.raises(ef.ConfigurationError, match="clients could report fitness"):
        read(tmp_path, TEXT, evaluator_token=[])


def test_a_client_token_is_of_the_default_tenant_as_the_file_sets_it(tmp_path):
    access = read(tmp_path, '{"default": {"weight": 2}}', client_token=["old"])
    assert access.caller("Bearer old", as_evaluator=False).tenant == Tenant("default", 2)
    assert access.caller("", as_evaluator=False) is None


def test_a_file_that_goes_missing_leaves_the_tenants_as_they_were(tmp_path):
    access = read(tmp_path, TEXT)
    (tmp_path / "tenants.json").unlink()
    assert not access.refresh()
    assert "cannot read it" in access.problem
    assert access.caller("Bearer s3cret", as_evaluator=False)
    (tmp_path / "tenants.json").write_text(TEXT)
    access.refresh()
    assert not access.problem
