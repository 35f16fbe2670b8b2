"""The `evalfleet` command. Each subcommand imports what it needs only when it runs."""

from typing import Any

import click

from evalfleet.cli import (
    autoscaler,
    check,
    compile,
    demo,
    evolve,
    inspect,
    models,
    plot,
    replay,
    scoring,
    services,
    top,
    up,
)
from evalfleet.spec.errors import EvalfleetError


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except EvalfleetError as error:
            raise click.ClickException(str(error)) from None
        except KeyboardInterrupt:
            context.exit(130)


@click.group(
    cls=_Commands,
    commands=[
        demo.demo,
        evolve.evolve,
        scoring.evaluate,
        scoring.compare,
        replay.replay,
        plot.plot,
        models.models,
        up.up,
        services.scheduler,
        services.evaluator,
        autoscaler.autoscaler,
        inspect.jobs,
        inspect.cancel,
        inspect.status,
        top.top,
        check.check,
        compile.compile_kernels,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="evalfleet")
def main() -> None:
    """Score policies on Gymnasium environments."""
