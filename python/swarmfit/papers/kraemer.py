"""Tables 1 to 7 and the figures of Krämer, Müller and Kosterhon (VISAPP 2025)."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from swarmfit import functions
from swarmfit._progress import Watcher
from swarmfit.analysis.compare import Comparison, as_problem, compare
from swarmfit.analysis.problem import Problem
from swarmfit.analysis.search_volume import save_volume_plot, search_volume
from swarmfit.analysis.statistics import weighted_means
from swarmfit.analysis.study import study
from swarmfit.papers.tables import Rows, Tables
from swarmfit.tuning import Paper, Training, Tuned
from swarmfit.tuning.rounds import metrics_of
from swarmfit.tuning.training import fit
from swarmfit.tuning.tune import tune

_PROBLEMS = {
    fun.name: as_problem(fun)
    for fun in (functions.rosenbrock, functions.griewank, functions.rastrigin)
}
_BASELINES = ("ldi", "cis", "aiw:0.3,1", "aiw:0.1,20", "aiw:0.4,10")


@dataclass(frozen=True)
class Scale:
    """The paper's sizes, but for a smaller swarm in registration."""

    particles: int = 1000
    runs: int = 100
    recipe: Paper = dataclasses.field(default_factory=Paper)
    registration_particles: int = 100
    registration_runs: int = 40
    volume_runs: int = 20


QUICK = Scale(40, 6, Paper(20, 4, density_runs=20, training=Training(2, 2)), 8, 3, 1)


class Reproduction:
    """Pictures, and the tuner's checkpoints, go into `folder`."""

    def __init__(self, folder: Path, scale: Scale, rng: int, progress: Watcher) -> None:
        self._folder, self._scale, self._progress = folder, scale, progress
        self._seed, self._rng = rng, np.random.default_rng(rng)
        self._common: dict[str, Any] = {"particles": scale.particles, "rng": self._rng}

    def tables(self, registration: Problem) -> Tables:
        tuned = {name: self._tune(name) for name in _PROBLEMS}
        poses = self._compare(
            "registration",
            {"registration": registration},
            ("taiw", "cis", "ldi", "aiw"),
            runs=self._scale.registration_runs,
            particles=self._scale.registration_particles,
            maxiter=100,
        )
        anova = poses.anova("registration")
        return {
            "Table 1: variance over ten sets of runs, Rosenbrock": self._stability(),
            "Table 2: cascade and regular training, Rastrigin": self._folds(tuned["rastrigin"]),
            "Table 3: the other strategies, 140 iterations": self._compare(
                "baselines", _PROBLEMS, _BASELINES, runs=self._scale.runs, maxiter=140
            ).rows(),
            "Table 4: TAIW by the network, on fresh seeds": [
                {"problem": name, "alpha": each.alpha, "beta": each.beta} | each.study.summary()
                for name, each in tuned.items()
            ],
            "Table 5: each model's answer, Rastrigin": _models(tuned["rastrigin"]),
            "Table 6: variance of the final poses, in degrees² and mm²": [
                {"strategy": name}
                | dict(zip(registration.axes, each.points.var(axis=0), strict=True))
                for name, each in poses.studies["registration"].items()
            ],
            "Table 7: the registration's error": poses.rows(),
            "ANOVA of Table 7": [anova._asdict()] if anova else [],
            "Tukey's HSD of Table 7": [each._asdict() for each in poses.tukey("registration")],
            "Section 7: success as the search volume predicts it": [
                row for name, each in tuned.items() for row in self._volumes(name, each)
            ],
        }

    def _tune(self, name: str) -> Tuned:
        problem = _PROBLEMS[name]
        tuned = tune(
            problem.fun,
            problem.bounds,
            recipe=self._scale.recipe,
            runs=5 * self._scale.runs,
            checkpoint=self._folder / f"{name}-{self._scale.particles}-{self._seed}.runs",
            progress=lambda tick: self._progress(tick._replace(stage=f"{name}: {tick.stage}")),
            **self._common,
        )
        tuned.save_map(self._folder / f"success-{name}.png")
        return tuned

    def _compare(self, title: str, problems: Any, strategies: Any, **sizes: Any) -> Comparison:
        found = compare(problems, strategies, progress=self._progress, **self._common | sizes)
        found.save_plots(self._folder / title)
        return found

    def _stability(self) -> Rows:
        problem, rows = _PROBLEMS["rosenbrock"], []
        for runs in (self._scale.runs, 5 * self._scale.runs):
            errors = study(
                problem.fun,
                problem.bounds,
                strategy="aiw:0.1,1",
                runs=10 * runs + 400,
                **self._common,
            ).errors
            sets = errors[400:].reshape(10, runs)
            measures = {
                "mean": sets.mean(axis=1),
                "weighted mean": weighted_means(sets, errors[:400]),
                "success ratio": (sets < problem.tolerance).mean(axis=1),
            }
            rows += [
                {
                    "measure": name,
                    "runs": runs,
                    "average": each.mean(),
                    "variance": each.var(ddof=1),
                }
                for name, each in measures.items()
            ]
        return rows

    def _folds(self, tuned: Tuned) -> Rows:
        """On the first round's pairs, as in the paper."""
        recipe = self._scale.recipe
        first = tuned.sampled[: recipe.pairs]
        reference = self._rng.choice(np.concatenate([each.study.errors for each in first]), 400)
        metrics = metrics_of([each.study for each in first], reference)
        pairs, columns = np.array([each[:2] for each in first]), {}
        for name, cascade in (("cascade", True), ("regular", False)):
            training = dataclasses.replace(recipe.training, cascade=cascade)
            learned = fit(metrics, pairs, training, self._rng, self._progress)
            columns[f"{name}_training"] = learned.training_losses.mean(axis=0)
            columns[f"{name}_validation"] = learned.validation_losses.mean(axis=0)
        return [
            {"fold": fold} | {name: float(losses[fold]) for name, losses in columns.items()}
            for fold in range(recipe.training.folds)
        ]

    def _volumes(self, name: str, tuned: Tuned) -> Rows:
        problem, runs = _PROBLEMS[name], self._scale.volume_runs
        strategies: dict[str, Any] = {"taiw": tuned.strategy} | {each: each for each in _BASELINES}
        solution = np.full(6, float(name == "rosenbrock"))
        volumes = {
            title: search_volume(
                problem,
                strategy,
                solution=solution,
                runs=runs,
                progress=self._progress,
                **self._common,
            )
            for title, strategy in strategies.items()
        }
        save_volume_plot(self._folder / f"search-volume-{name}.png", volumes)
        measured = self._compare(name, problem, strategies, runs=5 * self._scale.runs).studies[name]
        return [
            {
                "problem": name,
                "strategy": title,
                "predicted": volume.predicted_success,
                "measured": measured[title].success_ratio,
                "mean_volume": float(volume.volumes.mean()),
            }
            for title, volume in volumes.items()
        ]


def _models(tuned: Tuned) -> Rows:
    studies = {(each.alpha, each.beta): each.study for each in tuned.finalists}
    return [
        {
            "round": number,
            "loss": float(losses.mean()),
            "loss_variance": float(losses.var()),
            "alpha": alpha,
            "beta": beta,
            "weighted_mean": studies[alpha, beta].weighted_mean,
            "success_ratio": studies[alpha, beta].success_ratio,
        }
        for number, learned in enumerate(tuned.fits, 1)
        for (alpha, beta), losses in zip(
            learned.answers.tolist(), learned.validation_losses, strict=True
        )
    ]
