"""A fast particle swarm optimizer with learned inertia. `swarmfit.xray` registers X-rays to CT."""

from swarmfit import _native, functions
from swarmfit.analysis.study import Study, study
from swarmfit.optimize.minimize import minimize
from swarmfit.optimize.result import Result
from swarmfit.optimize.scipy_method import scipy_method
from swarmfit.optimize.strategy import Adaptive, Chaotic, Linear, Random, Strategy
from swarmfit.optimize.swarm import Swarm

__version__ = _native.VERSION
__all__ = [
    "Adaptive",
    "Chaotic",
    "Linear",
    "Random",
    "Result",
    "Strategy",
    "Study",
    "Swarm",
    "functions",
    "minimize",
    "scipy_method",
    "study",
]
