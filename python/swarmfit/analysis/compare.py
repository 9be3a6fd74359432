"""Strategies × problems × runs."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from swarmfit._arrays import Floats, Seed
from swarmfit._output import PathLike, write_csv, write_json
from swarmfit._progress import Tick, Watcher, unwatched
from swarmfit.analysis.problem import Problem, Trial
from swarmfit.analysis.study import Study, as_runs
from swarmfit.functions import NativeFunction
from swarmfit.optimize.plan import Plan, draw_seeds
from swarmfit.optimize.strategy import Adaptive, Strategy, StrategyLike
from swarmfit.optimize.workers import Workers

if TYPE_CHECKING:
    from swarmfit.analysis.statistics import Anova, Difference

ProblemLike: TypeAlias = Problem | NativeFunction | tuple[Any, Any]
"""A problem, a (fun, bounds) pair, or a built-in function for its usual box in 6-D."""
PAPER_STRATEGIES = ("taiw", "aiw", "ldi", "cis")


@dataclass(frozen=True, eq=False)
class TracedStudy(Study):
    """A study with each run's last best point, and its best value after each iteration."""

    trials: list[Trial]
    points: Floats
    curves: list[Floats]


@dataclass(frozen=True, eq=False)
class Comparison:
    """`studies[problem][strategy]`, by their names. Printing it gives the tables."""

    problems: dict[str, Problem]
    studies: dict[str, dict[str, TracedStudy]]

    def rows(self) -> list[dict[str, Any]]:
        return [
            {"problem": problem, "strategy": strategy, **study.summary()}
            for problem, studies in self.studies.items()
            for strategy, study in studies.items()
        ]

    def anova(self, problem: str) -> "Anova | None":
        """Whether the strategies' mean errors differ. None if no errors vary, or one is infinite."""
        from swarmfit.analysis.statistics import anova

        return anova(self._errors(problem))

    def tukey(self, problem: str) -> "list[Difference]":
        from swarmfit.analysis.statistics import tukey

        return tukey(self._errors(problem))

    def _errors(self, problem: str) -> dict[str, Floats]:
        return {name: study.errors for name, study in self.studies[problem].items()}

    def as_document(self) -> dict[str, Any]:
        tests = {
            problem: {
                "optimum": next(iter(studies.values())).optimum,
                "anova": (anova := self.anova(problem)) and anova._asdict(),
                "tukey": [pair._asdict() for pair in self.tukey(problem)],
            }
            for problem, studies in self.studies.items()
        }
        return {"studies": self.rows(), "problems": tests}

    def save_json(self, path: PathLike) -> None:
        write_json(path, self.as_document())

    def save_csv(self, path: PathLike) -> None:
        rows = self.rows()
        write_csv(path, list(rows[0]), [list(row.values()) for row in rows])

    def save_plots(self, folder: PathLike) -> list[Path]:
        """Convergence, transfer functions and, for each problem, two parallel-coordinate plots."""
        from swarmfit.analysis.plots import save_comparison

        return save_comparison(Path(folder), self)

    def __str__(self) -> str:
        from swarmfit._tables import as_table

        parts = [as_table(self.rows())]
        for problem in self.studies:
            if anova := self.anova(problem):
                parts.append(f"{problem}: ANOVA F = {anova.f:.4g}, p = {anova.p:.2g}; Tukey's HSD:")
                parts.append(as_table([pair._asdict() for pair in self.tukey(problem)]))
        return "\n\n".join(parts)


def compare(
    problems: ProblemLike | Iterable[ProblemLike] | Mapping[str, ProblemLike],
    strategies: StrategyLike
    | Iterable[StrategyLike]
    | Mapping[str, StrategyLike] = PAPER_STRATEGIES,
    *,
    runs: int = 100,
    particles: int = 1000,
    maxiter: int = 200,
    workers: Workers = 1,
    rng: Seed = None,
    progress: Watcher = unwatched,
) -> Comparison:
    """Runs each strategy `runs` times on each problem. A mapping gives them names.

    >>> from swarmfit.functions import griewank
    >>> found = compare(griewank, ["taiw", "cis"], runs=20, rng=0)
    >>> found.anova("griewank").p < 0.001
    True
    """
    posed = {
        name: as_problem(problem)
        for name, problem in _named("problems", problems, lambda p: as_problem(p).name).items()
    }
    chosen = _named("strategies", strategies, label)
    plans = {
        (problem, name): Plan.make(
            posed[problem].bounds, strategy=strategy, particles=particles, maxiter=maxiter
        )
        for problem in posed
        for name, strategy in chosen.items()
    }
    generator, runs = np.random.default_rng(rng), as_runs(runs)
    studies = {}
    for title, problem in posed.items():
        trials = [
            (plans[title, name], seed) for name in chosen for seed in draw_seeds(generator, runs)
        ]
        ended = []
        for run in problem.runs(trials, workers, traced=True):
            ended.append(run)
            progress(Tick(title, len(ended), len(trials)))
        values, points, curves = zip(*ended, strict=True)
        parts = {name: slice(n * runs, (n + 1) * runs) for n, name in enumerate(chosen)}
        studies[title] = {
            name: TracedStudy(
                np.array(values[part]),
                problem.optimum_given(min(values)),
                problem.tolerance,
                trials[part],
                np.array(points[part]),
                list(curves[part]),
            )
            for name, part in parts.items()
        }
    return Comparison(posed, studies)


def as_problem(problem: ProblemLike) -> Problem:
    if isinstance(problem, NativeFunction):
        return Problem(problem, [(-problem.half_width, problem.half_width)] * 6)
    if isinstance(problem, tuple):
        return Problem(*problem)
    if not isinstance(problem, Problem):
        raise TypeError("a problem is a Problem, a (fun, bounds) pair, or a built-in function")
    return problem


def label(strategy: StrategyLike) -> str:
    if not isinstance(strategy, Strategy):
        return str(strategy)
    if isinstance(inertia := strategy.inertia, Adaptive):
        return f"{'taiw' if inertia.beta < 0 else 'aiw'}:{inertia.alpha:.4g},{inertia.beta:.4g}"
    return str(inertia)


def _named(what: str, items: Any, name_of: Callable[[Any], str]) -> dict[str, Any]:
    """From a mapping, several items, or one."""
    is_pair = (
        isinstance(items, tuple)
        and len(items) == 2
        and callable(items[0])
        and np.iterable(items[1])
    )
    if is_pair or isinstance(items, str) or not np.iterable(items):
        items = [items]
    named = dict(items) if isinstance(items, Mapping) else {}
    for number, item in enumerate(() if isinstance(items, Mapping) else items, 1):
        name = name_of(item)
        named[f"{name} ({number})" if name in named else name] = item
    if not named:
        raise ValueError(f"give one or more {what}")
    return named
