from dataclasses import dataclass

from swarmfit._arrays import Floats

MESSAGES = {
    "running": "The run has not ended.",
    "converged": "Restarts found nothing better.",
    "maxiter": "maxiter iterations were made.",
    "maxfev": "maxfev evaluations were made.",
    "target": "The target was reached.",
    "stagnation": "No lower value came for `patience` iterations.",
    "time": "max_time has passed.",
    "callback": "The callback asked to stop.",
}


@dataclass(frozen=True, eq=False)
class Result:
    """The outcome of a run, under SciPy's names.

    Attributes:
        x: The best point found.
        fun: The objective's value there.
        nit: Iterations, after the first evaluation.
        nfev: Points evaluated.
        success: Whether the run has ended, at a feasible point with a value below infinity.
        message: Why it ended, in a sentence.
        reason: The same in a word: one of the keys of `MESSAGES`.
        maxcv: The largest violation of a constraint at `x`.
        history: If asked for: (nit, nfev, fun) after each iteration, as rows.
    """

    x: Floats
    fun: float
    nit: int
    nfev: int
    success: bool
    message: str
    reason: str
    maxcv: float = 0.0
    history: Floats | None = None
