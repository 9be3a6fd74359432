"""The TAIW paper's pictures."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from swarmfit._arrays import Floats
from swarmfit._figures import literal, new_figure, save_figure
from swarmfit.analysis.problem import Problem
from swarmfit.optimize.plan import as_box
from swarmfit.optimize.strategy import Adaptive

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from swarmfit.analysis.compare import Comparison, TracedStudy
    from swarmfit.analysis.search_volume import SearchVolume

_MOST_LINES, _MOST_AXES, _PARTICLES_DRAWN = 100, 30, 12
# Smaller errors, as a share of the tolerance, would squeeze the part that matters.
_LEAST_ERROR = 1e-6


def save_comparison(folder: Path, found: "Comparison") -> list[Path]:
    figures = {"convergence": convergence(found.studies)}
    inertias = {
        name: inertia
        for name, study in next(iter(found.studies.values())).items()
        if isinstance(inertia := getattr(study.trials[0][0].strategy, "inertia", None), Adaptive)
    }
    if inertias:
        figures["transfer-functions"] = transfer_functions(inertias)
    for number, (name, studies) in enumerate(found.studies.items(), 1):
        stem = f"{number}-{re.sub(r'[^A-Za-z0-9]+', '-', name)[:40]}"
        figures[f"final-points-{stem}"] = final_points(found.problems[name], studies)
        figures[f"best-run-{stem}"] = best_runs(found.problems[name], studies)
    for name, figure in figures.items():
        save_figure(folder / f"{name}.png", figure)
    return [folder / f"{name}.png" for name in figures]


def convergence(studies: Mapping[str, Mapping[str, "TracedStudy"]]) -> "Figure":
    """Each run's error by iteration: a row for each problem, a column for each strategy."""
    columns = max(map(len, studies.values()))
    figure = new_figure(0.6 + 3 * columns, 0.3 + 2.6 * len(studies), layout="constrained")
    grid = figure.subplots(len(studies), columns, sharey="row", squeeze=False)
    for axes, (problem, row) in zip(grid, studies.items(), strict=True):
        axes[0].set(ylabel=f"{literal(problem)}: error", yscale="log")
        for axis, (name, study) in zip(axes, row.items(), strict=False):
            curves = [_errors(study, curve) for curve in study.curves[:_MOST_LINES]]
            _add_lines(axis, [np.c_[np.arange(len(c)), c] for c in curves], color="C0", alpha=0.3)
            axis.axhline(study.tolerance, color="C3", linestyle="--", linewidth=1)
            axis.set_title(f"{literal(name)}\nsuccess {study.success_ratio:.2f}", fontsize=10)
    figure.supxlabel("Iteration", fontsize=10)
    return figure


def transfer_functions(inertias: Mapping[str, Adaptive]) -> "Figure":
    figure = new_figure(7, 4.2, layout="constrained")
    axis, isa = figure.subplots(), np.linspace(0, 15, 600)
    for name, inertia in inertias.items():
        axis.plot(isa, inertia.at(isa), label=f" {literal(name)}")
    axis.set_yscale("asinh", linear_width=1)
    axis.set_yticks([-100, -30, -10, -3, -1, 0, 0.5, 1])
    axis.autoscale()
    axis.set(xlabel="Individual search ability (ISA)", ylabel="Inertia ω")
    axis.yaxis.set_major_formatter("{x:g}")
    axis.grid(alpha=0.3)
    axis.legend(frameon=False)
    return figure


def final_points(problem: Problem, studies: Mapping[str, "TracedStudy"]) -> "Figure":
    """Where each run ended, coloured by its error."""
    errors = {name: _errors(study, study.values) for name, study in studies.items()}
    known = np.concatenate([*errors.values()])
    known = known[np.isfinite(known)] if np.isfinite(known).any() else np.ones(1)
    lines = {name: (study.points, errors[name]) for name, study in studies.items()}
    figure, axes, drawn = _parallel(problem, lines, cmap="viridis_r", norm="log", alpha=0.7)
    for each in drawn:
        each.set_clim(known.min(), 1.001 * known.max())
    figure.colorbar(drawn[0], ax=axes, label="Error")
    return figure


def best_runs(problem: Problem, studies: Mapping[str, "TracedStudy"]) -> "Figure":
    """Some particles of each iteration of each strategy's best run."""
    lines = {}
    for name, study in studies.items():
        course = problem.replay(study.trials[study.values.argmin()])
        some = [np.c_[p[:_PARTICLES_DRAWN], [n] * len(p[:_PARTICLES_DRAWN])] for n, p in course]
        rows = np.concatenate(some[:: len(some) // 200 + 1])
        lines[name] = rows[:, :-1], rows[:, -1]
    figure, axes, drawn = _parallel(problem, lines, cmap="coolwarm", alpha=0.35)
    figure.colorbar(drawn[0], ax=axes, label="Iteration").solids.set_alpha(1)  # type: ignore[union-attr]
    return figure


def success_map(pairs: Floats, ratios: Floats, runs: Floats, chosen: Sequence[float]) -> "Figure":
    """The success ratio of each (α, β). Pairs with more runs are larger."""
    figure = new_figure(7.5, 5, layout="constrained")
    axis, order = figure.subplots(), np.argsort(runs, kind="stable")
    sizes = 12 + 90 * np.sqrt(runs[order] / runs.max()) * (runs.min() < runs.max())
    # Near −1, small changes of β matter most, so the axis is that of log(1 + β).
    dots = axis.scatter(pairs[order, 0], 1 + pairs[order, 1], sizes, ratios[order], vmin=0, vmax=1)
    axis.plot(chosen[0], 1 + chosen[1], "*", color="C3", markersize=16, markeredgecolor="white")
    axis.set_yscale("symlog", linthresh=1e-2, linscale=0.3)
    axis.set_xscale("log" if chosen[0] > 0 else "linear")
    axis.autoscale_view()
    axis.xaxis.set_major_formatter("{x:g}")
    axis.yaxis.set_major_formatter(lambda height, _: f"{height - 1:g}")
    axis.set(xlabel="α", ylabel="β", title="★ chosen: α = {:.3g}, β = {:.4g}".format(*chosen))
    figure.colorbar(dots, label="Success ratio")
    return figure


def volumes(measured: Mapping[str, "SearchVolume"]) -> "Figure":
    figure = new_figure(11, 4, layout="constrained")
    left, right = figure.subplots(1, 2)
    for name, each in measured.items():
        left.plot(np.median(each.volumes, axis=0).clip(1e-8 * each.solution_volume))
        title = f" {literal(name)}: predicts {each.predicted_success:.2f}"
        right.plot(each.hitting.mean(axis=0), label=title)
    left.axhline(each.solution_volume, color="grey", linestyle="--", label="The solution region")
    left.set(xlabel="Iteration", ylabel="Median search volume, as a share of the box", yscale="log")
    right.set(xlabel="Iteration", ylabel="Mean hitting probability", ylim=(-0.02, 1.02))
    left.legend(frameon=False)
    right.legend(frameon=False)
    return figure


def _errors(study: "TracedStudy", values: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return (values - study.optimum).clip(_LEAST_ERROR * study.tolerance + 1e-300)


def _parallel(
    problem: Problem, lines: Mapping[str, tuple[Floats, Floats]], **style: Any
) -> tuple["Figure", Any, list[Any]]:
    """A panel for each name, with its points as lines, and their colours."""
    rows, columns = (len(lines) + 1) // 2, min(2, len(lines))
    figure = new_figure(1 + 5 * columns, 0.2 + 3 * rows, layout="constrained")
    axes, drawn = figure.subplots(rows, columns, squeeze=False).ravel(), []
    low, high = as_box(problem.bounds)[:_MOST_AXES].T
    across = np.arange(len(low))
    names = [*problem.axes, *map(str, across[len(problem.axes) :])][: len(low)]
    for axis, (name, (points, colours)) in zip(axes, lines.items(), strict=False):
        heights = (points[:, : len(low)] - low) / np.where(low < high, high - low, 1)
        # Each height is held for a short stretch, so that one dimension alone shows too.
        steps = np.add.outer(across, [-0.04, 0.04]).ravel()
        segments = [np.c_[steps, row.repeat(2)] for row in heights]
        drawn.append(_add_lines(axis, segments, array=colours, **style))
        axis.set_xticks(across, map(literal, names), fontsize=8)
        axis.set_yticks([0, 0.5, 1], ["low", "middle", "high"])
        axis.set(title=literal(name), ylim=(0, 1))
        axis.grid(axis="x", color="black")
    for axis in axes[len(lines) :]:
        axis.set_axis_off()
    return figure, axes, drawn


def _add_lines(axis: Any, lines: list[Floats], **style: Any) -> Any:
    from matplotlib.collections import LineCollection

    drawn = axis.add_collection(LineCollection(lines, linewidths=0.8, **style))
    axis.autoscale_view()
    return drawn
