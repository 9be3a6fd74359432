"""A report as a picture."""

from typing import TYPE_CHECKING, Any

import numpy as np

from swarmfit._figures import literal, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from swarmfit.mri.report import Report

_PANELS = {
    "Cross-entropy": ("training_loss", "validation_loss"),
    "Accuracy": ("validation_accuracy",),
    "Mean distance between particles": ("diversity",),
}
_MOST_LABELLED = 15


def draw_report(report: "Report") -> "Figure":
    columns = {
        key: np.array([row[key] for row in report.curves], float)
        for key in (report.curves[0] if report.curves else ())
    }
    panels = {
        title: known
        for title, keys in _PANELS.items()
        if (known := [key for key in keys if np.isfinite(columns.get(key, np.nan)).any()])
    }
    figure = new_figure(5 + 3.6 * len(panels), 4, layout="constrained")
    axes = figure.subplots(1, 1 + len(panels), squeeze=False)[0]
    _confusion(axes[0], report)
    for axis, (title, keys) in zip(axes[1:], panels.items(), strict=True):
        for key in keys:
            axis.plot(
                columns["epochs"], columns[key], ".-", markersize=3, label=key.replace("_", " ")
            )
        axis.set(title=title, xlabel="Epochs")
        axis.legend(frameon=False)
    return figure


def _confusion(axis: Any, report: "Report") -> None:
    counts, names = np.array(report.test.confusion), list(map(literal, report.test.classes))
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    axis.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axis.set(title=f"Test accuracy {report.accuracy:.1%}", xlabel="Predicted", ylabel="True")
    if len(names) <= _MOST_LABELLED:
        axis.set_xticks(range(len(names)), names, rotation=30, ha="right")
        axis.set_yticks(range(len(names)), names)
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axis.text(column, row, count, ha="center", va="center", color=colour)
