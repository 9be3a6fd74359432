"""How long jobs say where they are."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias


class Tick(NamedTuple):
    """`done` of a stage's `total` is over."""

    stage: str
    done: float
    total: float
    note: str = ""


Watcher: TypeAlias = Callable[[Tick], object]


def unwatched(tick: Tick) -> None:
    """The default watcher."""
