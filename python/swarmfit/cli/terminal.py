"""What the commands print."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from cyclopts import Parameter
from rich.console import Console

if TYPE_CHECKING:
    from swarmfit.xray import Step

AsJson: TypeAlias = Annotated[bool, Parameter(name="--json", negative="", help="Print JSON.")]


def print_json(document: Mapping[str, Any]) -> None:
    print(json.dumps(document, indent=1, allow_nan=False))


@contextmanager
def showing_progress() -> Iterator[Callable[["Step"], None]]:
    """Shows a search on stderr: live in a terminal, else as a line for each stage."""
    console = Console(stderr=True, markup=False, highlight=False)
    stages = set()
    with console.status("Preparing") as status:

        def show(step: "Step") -> None:
            line = f"{step.evaluations:>9,} poses: {step.stage}"
            status.update(f"{line}, best score {step.score:.3f}")
            if not console.is_terminal and step.stage not in stages:
                stages.add(step.stage)
                console.print(line)

        yield show
