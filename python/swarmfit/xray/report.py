"""A registration as one HTML file. It names no file and no patient."""

import base64
import html
import io
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from string import Template
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from swarmfit._output import PathLike, replacing
from swarmfit.xray.pictures import Painter, before_and_after, convergence
from swarmfit.xray.registration.result import Registration
from swarmfit.xray.view import View, as_views
from swarmfit.xray.volume import Volume

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RUNNERS_UP_DRAWN = 2


def save_report(
    path: PathLike,
    volume: Volume,
    views: View | Iterable[View],
    found: Registration | Mapping[int, Registration],
    points: ArrayLike | None = None,
) -> None:
    """Writes the verdict, overlays, convergence and runners-up; for bones, a section for each.

    `points`, in the CT's coordinates, are marked on the X-rays.
    """
    listed = as_views(views, volume.center)
    marks = None if points is None else np.array(points, dtype=float, ndmin=2)
    titled = (
        {"Whole CT": found}
        if isinstance(found, Registration)
        else {f"Label {label}": bone for label, bone in found.items()}
    )
    first = next(iter(titled.values()))
    painters = [
        Painter(volume, *each) for each in zip(listed, first.polarities, first.cameras, strict=True)
    ]
    parts = []
    for title, result in titled.items():
        parts += _summary(title, result)
        for number, (view, painter, camera) in enumerate(
            zip(listed, painters, result.cameras, strict=True), 1
        ):
            own = result.views[number - 1]
            parts.append(
                f"<h3>{html.escape(f'View {number} ({own.polarity}): {own.verdict}')}</h3>"
            )
            if own.description:
                parts.append(f"<p>Taken {html.escape(own.description)}.</p>")
            if len(listed) > 1:
                parts.append(f"<p>{html.escape(own.reason)}</p>")
            parts.append(_picture(painter.rows(before_and_after(view, camera), marks), "Overlays"))
        parts.append("<h3>Runners-up</h3>")
        rows = [
            (rank, f"{other.score:.3f}", f"{other.distance:.1f}")
            for rank, other in enumerate(result.runners_up, 1)
        ]
        parts.append(
            _table(("Rank", "Score", "Distance (mm)"), rows)
            if rows
            else "<p>The search found no other peak.</p>"
        )
        drawn = enumerate(result.runners_up[:_RUNNERS_UP_DRAWN], 1)
        if cameras := {f"runner-up {rank}": other.cameras[0] for rank, other in drawn}:
            parts.append(_picture(painters[0].rows(cameras), "Overlays of the runners-up"))
        if result.history:
            chart = _picture(convergence(result), "Best score against poses scored")
            parts += ["<h3>Convergence</h3>", chart]
    page = Template((files("swarmfit.xray") / "report.html").read_text("utf-8"))
    with replacing(path) as draft:
        draft.write_text(page.substitute(body="\n".join(parts)), "utf-8")


def _summary(title: str, found: Registration) -> list[str]:
    names = (
        "Right (mm)",
        "Down (mm)",
        "Depth (mm)",
        "About right (°)",
        "About down (°)",
        "About the beam (°)",
    )
    return [
        f'<h2>{html.escape(title)}: <span class="{found.verdict}">{found.verdict}</span></h2>',
        f"<p>{html.escape(found.reason)} The score is {found.score:.3f}, found in {found.seconds:.2f} s.</p>",
        "<h3>Uncertainty: one standard deviation, along the first camera's axes</h3>",
        _table(names, [[f"{value:.2f}" for value in found.uncertainty]]),
        "<h3>Pose: world_from_ct</h3>",
        _table((), [[f"{value:.5f}" for value in row] for row in found.world_from_ct]),
    ]


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        return (
            "<tr>" + "".join(f"<{tag}>{html.escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"
        )

    return "<table>" + line("th", header) + "".join(line("td", row) for row in rows) + "</table>"


def _picture(figure: "Figure", description: str) -> str:
    jpeg = io.BytesIO()
    figure.savefig(jpeg, format="jpeg", pil_kwargs={"quality": 88, "subsampling": 0})
    return f'<img alt="{description}" src="data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}">'
