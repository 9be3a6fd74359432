"""What the commands print."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from cyclopts import Parameter
from rich.console import Console

from swarmfit._output import as_json
from swarmfit._progress import Tick, Watcher

_LINE_SECONDS = 10

AsJson: TypeAlias = Annotated[bool, Parameter(name="--json", negative="", help="Print JSON.")]
Flag: TypeAlias = Annotated[bool, Parameter(negative="")]
Output: TypeAlias = Annotated[Path | None, Parameter(name=("--output", "-o"))]
STATUS = {"confident": 0, "ambiguous": 3, "failed": 4}
"""The exit status for each verdict."""


def print_json(document: Mapping[str, Any]) -> None:
    print(as_json(document))


@contextmanager
def showing_ticks() -> Iterator[Watcher]:
    """Shows a long job on stderr: as a bar in a terminal, else as a line now and then."""
    from rich import progress

    console = Console(stderr=True, markup=False, highlight=False)
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    task, last, printed = bar.add_task("Preparing", total=None, note=""), Tick("", 0, 0), 0.0
    stages: set[str] = set()

    def show(tick: Tick) -> None:
        nonlocal last, printed
        is_new = tick.stage != last.stage or tick.done < last.done
        if is_new:
            bar.reset(task, total=tick.total, description=tick.stage, note=tick.note)
        bar.update(task, completed=tick.done, note=tick.note)
        if bar.disable and (tick.stage not in stages or time.monotonic() > printed + _LINE_SECONDS):
            console.print(f"{tick.stage}: {tick.done / tick.total:.0%} {tick.note}".rstrip())
            printed = time.monotonic()
            stages.add(tick.stage)
        last = tick

    with bar:
        yield show
