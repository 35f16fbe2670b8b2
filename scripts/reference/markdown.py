"""Pieces of Markdown."""

from collections.abc import Iterable, Sequence


def code(text: object) -> str:
    return f"`{text}`" if text else ""


def fenced(text: str) -> str:
    return f"```text\n{text}\n```"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Leaves out the columns that are empty, and is itself empty if there is no row."""
    rows = list(rows)
    kept = [column for column in range(len(headings)) if any(row[column] for row in rows)]
    lines = [headings, ["---"] * len(headings), *rows] if kept else []
    return "\n".join(f"| {' | '.join(_cell(line[column]) for column in kept)} |" for line in lines)


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")
