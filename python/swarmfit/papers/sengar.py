"""Tables 4 to 9 of Sengar et al. (2026), with a narrow network on small images."""

import json
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from swarmfit import mri
from swarmfit._output import write_json
from swarmfit._progress import Watcher
from swarmfit.mri.recipes import PAPER_SWARM
from swarmfit.papers.tables import Rows, Tables

_SIZE, _WIDTH, _TARGET = 48, 16, 0.75
_ADAM, _PSO = "adam 1e-4", "pso"
# The paper's swarm starts from "pre-trained" weights that it does not describe. Here they are Adam's.
_WARM = "pso from adam 1e-4"
_METHODS: dict[str, dict[str, Any]] = {
    _ADAM: {"recipe": "paper", "method": "adam"},
    _PSO: {"recipe": "paper"},
    _WARM: {"recipe": "paper", "start": _ADAM},
    "tuned adam": {"method": "adam"},
    "hybrid": {"method": "hybrid"},
}
_INERTIA = {
    **{
        f"pso, ω = {w:g}": {"recipe": "paper", "strategy": PAPER_SWARM.replace(inertia=w)}
        for w in (0.9, 1.2, 5)
    },
    "pso, c = (1.5, 0.5)": {
        "recipe": "paper",
        "strategy": PAPER_SWARM.replace(cognitive=1.5, social=0.5),
    },
}
_PARTICLES = {
    f"pso, {count} particles": {"recipe": "paper", "particles": count} for count in (3, 10)
}
_NO_NORM = {
    f"{name}, no batch norm": _METHODS[name] | {"batch_norm": False} for name in (_PSO, "hybrid")
}
_LEAKY = {"hybrid, the paper's split": {"method": "hybrid", "split": "paper"}}


def reproduce(folder: Path, output: Path, seconds: float, seeds: int, progress: Watcher) -> Tables:
    """Every training has `seconds`, and goes into `output`, so that none is made twice."""
    if seeds < 2:
        raise ValueError("a paired t-test needs two or more seeds")
    variants = _METHODS | _INERTIA | _PARTICLES | _NO_NORM | _LEAKY
    reports: dict[str, list[mri.Report]] = {name: [] for name in variants}
    stamp = {"folder": str(folder.resolve()), "seconds": seconds}
    if (file := output / "models" / "settings.json").exists() and json.loads(
        file.read_bytes()
    ) != stamp:
        raise ValueError(f"{output} holds trainings with other settings: choose another --output")
    write_json(file, stamp)
    for seed in range(seeds):
        models: dict[str, mri.Model] = {}
        for number, (name, settings) in enumerate(variants.items()):
            path = output / "models" / f"{seed}-{number}.safetensors"
            if not path.exists():
                shape = (
                    {"start": models[_ADAM]}
                    if "start" in settings
                    else {"size": _SIZE, "width": _WIDTH}
                )
                stage = f"seed {seed}, {name}"
                mri.train(
                    folder,
                    seconds=seconds,
                    rng=seed,
                    progress=lambda tick, stage=stage: progress(tick._replace(stage=stage)),  # type: ignore[misc]
                    **settings | shape,
                ).save(path)
            models[name] = mri.load(path)
            reports[name].append(models[name].report)
    for name in _METHODS:
        reports[name][0].save_plot(output / f"{name.replace(' ', '-')}.png")

    def table(names: Any, *keys: str, baseline: str | None = None) -> Rows:
        return [_row(name, reports[name], keys, reports.get(baseline or "")) for name in names]

    accuracies = ("validation_accuracy", "test_accuracy")
    return {
        "Table 4: on the test images": table(
            _METHODS, "precision", "recall", "f1", "epoch_seconds", "memory_mb"
        ),
        "Table 5: by class": [
            row for name in (_PSO, "hybrid") for row in _by_class(name, reports[name])
        ],
        f"Table 6: p of a paired t-test against {_ADAM}": table(
            _METHODS, "validation_loss", *accuracies, baseline=_ADAM
        ),
        "Table 7: time to 75% on validation, where it was reached": table(
            _METHODS, "reached", "seconds_to_75", "epochs_to_75", "megabytes", "latency_ms"
        ),
        "Section 4.3.1: inertia, against ω = 0.5": table(
            [_PSO, *_INERTIA], *accuracies, baseline=_PSO
        ),
        "Table 8: swarm size, against 5": table(
            [_PSO, *_PARTICLES], *accuracies, "memory_mb", baseline=_PSO
        ),
        "Table 9: batch norm": table([_PSO, "hybrid", *_NO_NORM], *accuracies, "f1"),
        "The leak": table(["hybrid", *_LEAKY], "leaking", "test_accuracy", baseline="hybrid"),
    }


def _measures(report: mri.Report) -> dict[str, Any]:
    passed = next((row for row in report.curves if row["validation_accuracy"] >= _TARGET), {})
    last = report.curves[-1]
    return {
        **report.test.by_class()[-1],
        **report.costs,
        **report.split,
        **last,
        "test_accuracy": report.accuracy,
        "epoch_seconds": last["seconds"] / last["epochs"],
        "reached": bool(passed),
        "seconds_to_75": passed.get("seconds", math.nan),
        "epochs_to_75": passed.get("epochs", math.nan),
    }


def _row(
    name: str, reports: list[mri.Report], keys: tuple[str, ...], baseline: list[mri.Report] | None
) -> dict[str, Any]:
    measured = list(map(_measures, reports))
    row: dict[str, Any] = {"method": name} | {
        key: _spread([each[key] for each in measured]) for key in keys
    }
    if baseline:
        with warnings.catch_warnings(action="ignore"):
            test = stats.ttest_rel([r.accuracy for r in reports], [r.accuracy for r in baseline])
        row["p"] = float(test.pvalue) if np.isfinite(test.pvalue) else ""
    return row


def _by_class(name: str, reports: list[mri.Report]) -> Rows:
    seeds = zip(*(report.test.by_class()[:-1] for report in reports), strict=True)
    return [
        {"method": name, "class": rows[0]["class"]}
        | {key: _spread([row[key] for row in rows]) for key in ("precision", "recall", "f1")}
        for rows in seeds
    ]


def _spread(values: list[float]) -> str:
    known = np.array(values, float)[np.isfinite(np.array(values, float))]
    return f"{known.mean():.4g} ± {known.std(ddof=len(known) > 1):.2g}" if len(known) else "never"
