"""Between the engine, which knows only a box of reals, and a problem with integers or constraints."""

import math
from typing import Any

import numpy as np

from swarmfit import _native
from swarmfit._arrays import Bools, Floats
from swarmfit.optimize.constraints import Constraints

# An infeasible point ranks below any feasible one, and by its violation among its kind.
_INFEASIBLE = 1e200


class Decoder:
    """Rounds and repairs the engine's points, and answers for the infeasible ones itself.

    Attributes:
        points: The feasible points that wait for values.
        found: The best point so far as "x", "value" and "maxcv", and "nfev".
    """

    _violations: Floats
    _feasible: Bools

    def __init__(
        self,
        engine: _native.Swarm,
        fields: dict[str, Any],
        constraints: Any,
        found: dict[str, Any] | None,
    ) -> None:
        self._engine, self._integers = engine, np.array(fields["integers"])
        box = np.array(fields["bounds"])
        self._constraints = Constraints(constraints, box, ~self._integers)
        if self._constraints and fields["single_precision"]:
            raise ValueError("constraints need dtype=float64")
        self.found = found or {"x": None, "value": math.inf, "maxcv": 0.0, "nfev": 0}
        self._advance()

    @property
    def fun(self) -> float:
        return self.found["value"] if self.is_feasible else math.inf

    @property
    def is_feasible(self) -> bool:
        return not _INFEASIBLE <= self.found["value"] < math.inf

    def tell(self, values: Floats) -> None:
        self._answer(values)
        self._advance()

    def _advance(self) -> None:
        while self._engine.waiting:
            points = self._engine.ask()
            points[:, self._integers] = points[:, self._integers].round() + 0.0  # no −0
            self._all, self._violations, self._feasible = (
                self._constraints.enforce(points)
                if self._constraints
                else (points, np.zeros(len(points)), np.ones(len(points), bool))
            )
            self.points = self._all[self._feasible]
            if len(self.points):
                return
            self._answer(np.empty(0))

    def _answer(self, values: Floats) -> None:
        told = _INFEASIBLE * (1 + self._violations)
        told[self._feasible] = np.where(np.isnan(values), np.inf, values)
        best = int(told.argmin())
        self.found["nfev"] += len(values)
        if told[best] < self.found["value"] or self.found["x"] is None:
            self.found |= {
                "x": self._all[best].tolist(),
                "value": float(told[best]),
                "maxcv": float(self._violations[best]),
            }
        self._engine.tell(told)
