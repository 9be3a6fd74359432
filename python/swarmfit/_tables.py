"""Rows as text."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table


def as_table(rows: Sequence[Mapping[str, Any]]) -> str:
    """A table that reads well in a terminal, and is Markdown too. The keys are its header."""
    columns = [
        Column(key.replace("_", " "), justify="left" if isinstance(cell, str) else "right")
        for key, cell in rows[0].items()
    ]
    table = Table(*columns, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*(f"{c:.4g}" if isinstance(c, float) else str(c) for c in row.values()))
    console = Console(width=1000, color_system=None, markup=False, emoji=False)
    with console.capture() as captured:
        console.print(table)
    return captured.get().strip()
