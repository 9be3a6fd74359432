from dataclasses import dataclass

from swarmfit._arrays import Floats


@dataclass(frozen=True, eq=False)
class Result:
    """The outcome of a run, under SciPy's names.

    Attributes:
        x: The best point found.
        fun: The objective's value there.
        nit: Moves of the swarm, after its first evaluation.
        nfev: Points evaluated.
        success: Whether the run has ended, with a value below infinity.
        message: Why it ended.
    """

    x: Floats
    fun: float
    nit: int
    nfev: int
    success: bool
    message: str
