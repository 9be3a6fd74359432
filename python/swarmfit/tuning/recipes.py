"""The ways to tune."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from swarmfit.analysis.study import as_runs


def _make_counts(owner: object, **least: int) -> None:
    for name, count in least.items():
        object.__setattr__(owner, name, as_runs(getattr(owner, name), name, count))


@dataclass(frozen=True)
class Training:
    """How the networks learn. The defaults are the paper's.

    Attributes:
        epochs: In each fold.
        cascade: Whether one model is carried through all folds. If not, it is ordinary k-fold.
    """

    models: int = 5
    epochs: int = 300
    batch: int = 8
    folds: int = 5
    cascade: bool = True

    def __post_init__(self) -> None:
        _make_counts(self, models=1, epochs=1, batch=1, folds=2)


class Range(NamedTuple):
    alpha: tuple[float, float]
    beta: tuple[float, float]


FIRST_RANGE = Range((0.1, 0.4), (1.0, 20.0))
REFINED_RANGE = Range((0.4, 1.0), (-1.0, 0.0))


@dataclass(frozen=True)
class Paper:
    """The pipeline of Krämer et al.: in each range, `pairs` uniform (α, β) get `runs` runs each.

    Attributes:
        density_runs: Runs at (0.1, 1), whose density weighs all errors.
    """

    pairs: int = 900
    runs: int = 100
    ranges: tuple[Range, ...] = (FIRST_RANGE, REFINED_RANGE)
    density_runs: int = 400
    training: Training = Training()

    def __post_init__(self) -> None:
        _make_counts(self, pairs=self.training.folds, runs=1, density_runs=1)
        as_runs(self.pairs * self.runs, "pairs × runs")
        if not self.ranges:
            raise ValueError("give one or more ranges")


@dataclass(frozen=True)
class Race:
    """Many pairs from a wide range get a few runs each, and only the better ones get more.

    Attributes:
        budget: About as many runs in all. By default 30,000 for a built-in function, else 3,000.
    """

    budget: int | None = None
    training: Training = Training(epochs=30)

    def __post_init__(self) -> None:
        if self.budget is not None:
            _make_counts(self, budget=100)


Recipe: TypeAlias = Race | Paper
_NAMED: dict[str, Recipe] = {
    "race": Race(),
    "paper": Paper(),
    "small": Paper(100, 40, (REFINED_RANGE,), training=Training(epochs=3000, batch=4, folds=10)),
}


def as_recipe(recipe: Recipe | str) -> Recipe:
    if isinstance(recipe, Recipe):
        return recipe
    if recipe not in _NAMED:
        raise ValueError(f"unknown recipe {recipe!r}: choose from {', '.join(_NAMED)}")
    return _NAMED[recipe]
