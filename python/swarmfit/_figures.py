"""Matplotlib, without its global state."""

from typing import TYPE_CHECKING, Any

from swarmfit._extras import needs_extra
from swarmfit._output import PathLike, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def new_figure(width: float, height: float, **settings: Any) -> "Figure":
    with needs_extra("plot"):
        from matplotlib.figure import Figure
    return Figure(figsize=(width, height), dpi=100, **settings)


def save_figure(path: PathLike, figure: "Figure") -> None:
    with replacing(path) as draft:
        figure.savefig(draft)


def literal(text: str) -> str:
    """Keeps a user's text from being read as a formula."""
    return text.replace("$", r"\$")
