"""Runs of TAIW with many (α, β), each on seeds of its own."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from swarmfit._arrays import Floats, Seed
from swarmfit._output import PathLike
from swarmfit._progress import Tick, Watcher
from swarmfit.analysis.problem import Problem
from swarmfit.analysis.study import Study
from swarmfit.optimize.plan import Plan, draw_seeds
from swarmfit.optimize.strategy import Strategy
from swarmfit.optimize.workers import Workers
from swarmfit.tuning.journal import Journal, open_journal


@dataclass(eq=False)
class Candidate:
    """A pair, where it came from, and the least value of each of its runs."""

    alpha: float
    beta: float
    source: str
    values: Floats = field(default_factory=lambda: np.empty(0))

    def afresh(self) -> "Candidate":
        return Candidate(self.alpha, self.beta, self.source)


class Campaign:
    """All choices come from `rng` and the runs' values, so a resumed campaign retraces its steps."""

    def __init__(
        self, problem: Problem, plan: Plan, journal: Journal, workers: Workers, progress: Watcher
    ) -> None:
        self.problem, self.progress = problem, progress
        self._plan, self._journal, self._workers = plan, journal, workers
        self.rng = np.random.default_rng(journal.header["rng"])
        self.runs, self._least = 0, math.inf

    @property
    def optimum(self) -> float:
        return self.problem.optimum_given(self._least)

    def study(self, candidate: Candidate) -> Study:
        return Study(candidate.values, self.optimum, self.problem.tolerance)

    def run(self, stage: str, candidates: Sequence[Candidate], runs: int) -> None:
        """Gives each candidate `runs` more runs."""
        keys, trials = [], {}
        for candidate in candidates:
            pair = candidate.alpha, candidate.beta
            plan = dataclasses.replace(self._plan, strategy=Strategy.taiw(*pair))
            for seed in self.rng.integers(2**63, size=runs).tolist():
                keys.append(key := (seed, *pair))
                if key not in self._journal.values:
                    trials[key] = plan, seed
        ended = self.problem.runs(list(trials.values()), self._workers)
        for done, (key, run) in enumerate(zip(trials, ended, strict=True), 1):
            self._journal.add(key, run.value)
            self.progress(Tick(stage, len(keys) - len(trials) + done, len(keys)))
        values = np.array([self._journal.values[key] for key in keys]).reshape(-1, runs)
        for candidate, more in zip(candidates, values, strict=True):
            candidate.values = np.r_[candidate.values, more]
        self.runs, self._least = self.runs + len(keys), min(self._least, float(values.min()))
        if not math.isfinite(self._least):
            raise ValueError(
                f"the objective's least value in {self.runs} runs is {self._least}:"
                " check that it is finite in some of the box"
            )

    def ranked(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """The best first: by success ratio and, where that is equal, by the values' mean rank."""
        everything = np.sort(np.concatenate([candidate.values for candidate in candidates]))

        def merit(candidate: Candidate) -> tuple[float, float]:
            rank = np.searchsorted(everything, candidate.values).mean()
            return self.study(candidate).success_ratio, -rank

        return sorted(candidates, key=merit, reverse=True)


@contextmanager
def open_campaign(
    problem: Problem,
    plan: Plan,
    checkpoint: PathLike | None,
    workers: Workers,
    rng: Seed,
    progress: Watcher,
) -> Iterator[Campaign]:
    header: dict[str, Any] = {
        "objective": problem.name,
        "bounds": plan.bounds.tolist(),
        "particles": plan.particles,
        "maxiter": plan.maxiter,
        "rng": draw_seeds(rng, 1)[0],
    }
    probe = None if checkpoint is None else _probe(problem, plan)
    with open_journal(checkpoint, header | {"probe": probe}) as journal:
        saved = journal.header | ({"rng": header["rng"]} if rng is None else {})
        changed = [name for name, value in header.items() if saved[name] != value]
        if probe and saved["probe"] and not changed:
            changed = ["objective"] * (not np.allclose(probe, saved["probe"], 1e-6, 0, True))
        if changed:
            raise ValueError(
                f"{checkpoint} is of a campaign with other settings ({', '.join(changed)}):"
                " choose another file"
            )
        yield Campaign(problem, plan, journal, workers, progress)


def _probe(problem: Problem, plan: Plan) -> list[float] | None:
    """Values that tell an edited objective, unless it is noisy."""
    low, high = plan.bounds.T
    points = np.random.default_rng(0).uniform(low, high, (3, len(low)))
    first, again = problem.call(points.copy()), problem.call(points.copy())
    return first.tolist() if np.array_equal(first, again, equal_nan=True) else None
