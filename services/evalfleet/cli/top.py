"""`evalfleet top`."""

import time
from typing import Any

import click

from evalfleet.cli import options, output
from evalfleet.cli.options import Seconds, option
from evalfleet.client import connect
from evalfleet.spec.errors import UnavailableError


@click.command()
@option("--interval", "The time between two snapshots.", type=Seconds(0.1), default=1)
@option("--once", "Print one view and exit, as it does into a pipe.", is_flag=True)
@options.connection
def top(interval: float, once: bool, **flags: Any) -> None:
    """Show throughput, backlog and failures, live. Ctrl-C ends it."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    from evalfleet.cli.top_view import Snapshot, view

    console = Console(markup=False, highlight=False, emoji=False)
    with connect(flags.pop("connect"), patience=2, **flags) as fleet:
        before = Snapshot.of(fleet)
        if once or not console.is_terminal:
            time.sleep(interval)  # A rate takes two snapshots.
            return console.print(view(before, Snapshot.of(fleet)))
        with Live(view(before, before), console=console, screen=True, auto_refresh=False) as live:
            while True:
                time.sleep(interval)
                try:
                    live.update(view(before, before := Snapshot.of(fleet)), refresh=True)
                except UnavailableError as error:
                    live.update(Text(output.printable(f"Trying again: {error}")), refresh=True)
