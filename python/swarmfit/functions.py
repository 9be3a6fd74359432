"""Test functions that run in Rust. Each has the least value 0.

>>> float(rosenbrock([1.0, 1.0, 1.0]))
0.0
>>> sphere([[1.0, 2.0], [3.0, 4.0]])
array([ 5., 25.])
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from swarmfit import _native
from swarmfit._arrays import Floats


@dataclass(frozen=True)
class NativeFunction:
    """An objective with which a whole run stays in Rust."""

    name: str
    half_width: float
    """Its usual box reaches this far from 0."""
    optimum: float = 0.0

    def __call__(self, x: ArrayLike) -> Floats:
        """The value at each point, with the dimensions along the last axis."""
        points = np.atleast_1d(x)
        dtype = np.float32 if points.dtype == np.float32 else np.float64
        rows = np.require(points, dtype, ("C", "A")).reshape(-1, points.shape[-1])
        return _native.evaluate(self.name, rows).reshape(points.shape[:-1])[()]


sphere = NativeFunction("sphere", 5.12)
rastrigin = NativeFunction("rastrigin", 5.12)
griewank = NativeFunction("griewank", 600)
rosenbrock = NativeFunction("rosenbrock", 100)
