"""What `tune` returns."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from swarmfit._figures import save_figure
from swarmfit._output import PathLike, write_json
from swarmfit.analysis.study import Study
from swarmfit.optimize.strategy import FORMAT, Strategy

if TYPE_CHECKING:
    from swarmfit.tuning.training import Fit


class Tried(NamedTuple):
    """A pair, "sampled" or from the "network", and its runs."""

    alpha: float
    beta: float
    source: str
    study: Study

    def summary(self) -> dict[str, Any]:
        return {
            "source": self.source,
            "alpha": self.alpha,
            "beta": self.beta,
        } | self.study.summary()


@dataclass(frozen=True, eq=False)
class Tuned:
    """A tuned strategy, and how it was chosen.

    Attributes:
        winner: Whether the pair was "sampled", or is an answer of the "network".
        study: Its runs on seeds that took no part in the choice.
        message: What was found and, if success never or always came, what to change.
        finalists: The pairs of the last contest, the winner first.
        sampled: Every sampled pair.
        fits: For each round, the networks' losses.
        settings: The swarm's size and length, for which it was tuned, and what counted as success.
    """

    alpha: float
    beta: float
    winner: str
    study: Study
    message: str
    settings: dict[str, Any]
    finalists: list[Tried] = field(repr=False)
    sampled: list[Tried] = field(repr=False)
    fits: "list[Fit]" = field(repr=False)

    @property
    def strategy(self) -> Strategy:
        return Strategy.taiw(self.alpha, self.beta)

    @property
    def success_ratio(self) -> float:
        return self.study.success_ratio

    @property
    def success_interval(self) -> tuple[float, float]:
        return self.study.success_interval

    def as_document(self) -> dict[str, Any]:
        record = {
            **Tried(self.alpha, self.beta, self.winner, self.study).summary(),
            "message": self.message,
            "settings": self.settings,
            "finalists": [each.summary() for each in self.finalists],
        }
        return FORMAT.stamp | self.strategy.as_fields() | {"tuning": record}

    def save(self, path: PathLike) -> None:
        """Writes JSON that `Strategy.load`, and any `strategy=`, takes."""
        write_json(path, self.as_document())

    def save_map(self, path: PathLike) -> None:
        """Draws the success ratio over (α, β)."""
        from swarmfit.analysis.plots import success_map

        rows = np.array(
            [(a, b, study.success_ratio, len(study.values)) for a, b, _, study in self.sampled]
        )
        save_figure(path, success_map(rows[:, :2], rows[:, 2], rows[:, 3], (self.alpha, self.beta)))
