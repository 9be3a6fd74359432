"""A fast particle swarm optimizer with learned inertia.

`swarmfit.xray` registers X-rays to CT, `swarmfit.nn` moves a network's weights, and `swarmfit.mri`
classifies scans.
"""

import importlib
from typing import TYPE_CHECKING, Any

from swarmfit import _native, functions
from swarmfit._progress import Tick
from swarmfit.analysis.problem import Problem
from swarmfit.analysis.study import Study, study
from swarmfit.optimize.minimize import minimize
from swarmfit.optimize.result import Result
from swarmfit.optimize.scipy_method import scipy_method
from swarmfit.optimize.strategy import Adaptive, Chaotic, Linear, Random, Strategy
from swarmfit.optimize.swarm import Swarm

if TYPE_CHECKING:
    from swarmfit import mri as mri
    from swarmfit import nn as nn
    from swarmfit import tuning as tuning
    from swarmfit import xray as xray
    from swarmfit.analysis.compare import Comparison, compare
    from swarmfit.analysis.search_volume import SearchVolume, save_volume_plot, search_volume
    from swarmfit.tuning.tune import tune

__version__ = _native.VERSION
__all__ = [
    "Adaptive",
    "Chaotic",
    "Comparison",
    "Linear",
    "Problem",
    "Random",
    "Result",
    "SearchVolume",
    "Strategy",
    "Study",
    "Swarm",
    "Tick",
    "compare",
    "functions",
    "minimize",
    "save_volume_plot",
    "scipy_method",
    "search_volume",
    "study",
    "tune",
]

# Loaded on first use, to keep the import quick.
_PACKAGES = ("mri", "nn", "tuning", "xray")
_MODULES = {
    "Comparison": "analysis.compare",
    "compare": "analysis.compare",
    "SearchVolume": "analysis.search_volume",
    "save_volume_plot": "analysis.search_volume",
    "search_volume": "analysis.search_volume",
    "tune": "tuning.tune",
}


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return importlib.import_module(f"swarmfit.{name}")
    if name in _MODULES:
        return getattr(importlib.import_module(f"swarmfit.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'swarmfit' has no attribute {name!r}")
