"""The `evalfleet` command. Each subcommand imports what it needs only when it runs."""

import contextlib
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import click

from evalfleet.cli import (
    accounts,
    autoscaler,
    check,
    compile,
    demo,
    evolve,
    export,
    inspect,
    models,
    output,
    plot,
    replay,
    scoring,
    services,
    suite,
    top,
    up,
)
from evalfleet.spec.errors import EvalfleetError


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            with _arguments_hidden(), warnings.catch_warnings():
                warnings.showwarning = _show_warning
                return super().invoke(context)
        except EvalfleetError as error:
            raise click.ClickException(output.printable_lines(str(error))) from None
        except click.ClickException as error:
            # In place, though click marks it final: each kind has its own layout and status.
            vars(error)["message"] = output.printable_lines(error.message)
            raise
        except KeyboardInterrupt:
            context.exit(130)


@contextlib.contextmanager
def _arguments_hidden() -> Iterator[None]:
    """click has read them, and a simulator may parse the command line when it is imported."""
    ours, sys.argv = sys.argv, sys.argv[:1]
    try:
        yield
    finally:
        sys.argv = ours


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    output.echo(f"Warning: {message}", err=True)


@click.group(
    cls=_Commands,
    commands=[
        demo.demo,
        evolve.evolve,
        scoring.evaluate,
        scoring.compare,
        suite.suite,
        replay.replay,
        plot.plot,
        export.export,
        models.models,
        up.up,
        services.scheduler,
        services.evaluator,
        autoscaler.autoscaler,
        inspect.jobs,
        inspect.cancel,
        inspect.status,
        accounts.usage,
        accounts.history,
        top.top,
        check.check,
        compile.compile_kernels,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="evalfleet")
def main() -> None:
    """Score policies on Gymnasium environments."""
