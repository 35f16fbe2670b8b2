"""The generator of the reference. `make lint` checks that its pages are current."""

import click
import pytest
from click.testing import CliRunner

import evalfleet as ef
from evalfleet import evolve
from evalfleet.spec.options import Options
from scripts.reference import __main__ as generator
from scripts.reference import python


def test_every_export_and_every_option_is_described():
    headings = {block.removeprefix("### ") for block in python.page()}
    assert {*ef.__all__, *evolve.__all__} - headings <= {"Options"}
    *_, table = python.options_page()
    assert [name for name in Options.__annotations__ if f"| `{name}` |" not in table] == []


def test_an_option_with_no_description_is_an_error(monkeypatch):
    options = python._find("evalfleet.spec.options.Options")
    monkeypatch.setitem(options.members, "patience", options["deadline"])
    with pytest.raises(click.ClickException, match=r"no entry for .*patience"):
        list(python.options_page())


def test_the_check_fails_until_a_changed_page_is_written_again(monkeypatch, tmp_path):
    (tmp_path / "docs/reference").mkdir(parents=True)
    blocks = ["# Flags"]
    monkeypatch.setattr(generator, "ROOT", tmp_path)
    monkeypatch.setattr(generator, "PAGES", {"flags.md": lambda: blocks})

    def generate(*arguments):
        return CliRunner().invoke(generator.main, arguments)

    assert generate().exit_code == generate("--check").exit_code == 0
    blocks.append("A new flag.")
    stale = generate("--check")
    assert stale.exit_code == 1
    assert "flags.md is out of date: run make docs" in stale.output
    assert generate().exit_code == generate("--check").exit_code == 0
