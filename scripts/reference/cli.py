"""The commands and their flags, as click describes them."""

import inspect
from collections.abc import Iterable, Iterator

import click

from evalfleet.cli import main, options
from scripts.reference.markdown import code, fenced, table

INTRODUCTION = """\
# Command line

`evalfleet COMMAND --help` prints the same information as this page.

- A flag that lists a variable also reads that environment variable, and the flag wins. To give a
  repeatable flag several values through its variable, put commas between them. Tokens take spaces,
  and files take colons.
- The exit status is 0 for success, 1 for an error, 2 for a bad flag and 130 after Ctrl-C. A service
  that is stopped by Ctrl-C or SIGTERM exits with 0."""

Row = tuple[str, str, str, str]


@click.command()
@options.connection
def _connecting() -> None:
    """Carries the flags that most commands share, so that the page lists them once."""


def page() -> Iterator[str]:
    root = click.Context(main, info_name="evalfleet", show_default=True)
    commands = list(_commands(root))
    shared = _flags(click.Context(_connecting, root))
    yield INTRODUCTION
    yield table(["Command", "What it does"], map(_summary, commands))
    yield "## Connection flags"
    yield "Every command that talks to a scheduler takes these."
    yield _table(shared)
    for context in commands:
        flags = _flags(context)
        yield f"## {_name(context)}"
        yield fenced(" ".join([_name(context), *context.command.collect_usage_pieces(context)]))
        yield inspect.cleandoc(context.command.help or "")
        connects = set(shared[1:]) <= set(flags)  # Some commands give --connect another default.
        yield _table(flag for flag in flags if not (connects and flag in shared))
        if connects:
            yield "It takes the [connection flags](#connection-flags)."


def _commands(context: click.Context) -> Iterator[click.Context]:
    if isinstance(context.command, click.Group):
        for name, command in context.command.commands.items():
            yield from _commands(click.Context(command, context, name))
    else:
        yield context


def _name(context: click.Context) -> str:
    return f"{_name(context.parent)} {context.info_name}" if context.parent else "evalfleet"


def _summary(context: click.Context) -> tuple[str, str]:
    name = _name(context)
    return f"[`{name}`](#{name.replace(' ', '-')})", context.command.get_short_help_str(200)


def _flags(context: click.Context) -> list[Row]:
    return [_flag(p, context) for p in context.command.params if isinstance(p, click.Option)]


def _flag(option: click.Option, context: click.Context) -> Row:
    extra = option.get_help_extra(context)
    value = "" if option.is_flag else option.make_metavar(context).removesuffix(" RANGE")
    # A default that is worked out at run time is described at the end of the help.
    meaning, _, described = (option.help or "").partition("[default: ")
    default = described.removesuffix("]") or extra.get("required") or code(extra.get("default"))
    return code(f"{option.opts[0]} {value}".strip()), default, meaning, code(option.envvar)


def _table(flags: Iterable[Row]) -> str:
    return table(["Flag", "Default", "Meaning", "Variable"], flags)
