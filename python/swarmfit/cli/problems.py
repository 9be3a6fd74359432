"""The problems that `tune`, `compare` and `reproduce` take."""

import importlib
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from cyclopts import Parameter

from swarmfit import Problem, functions
from swarmfit.cli.options import CameraOptions, ScanOptions, parse_numbers
from swarmfit.cli.terminal import Flag

_POSE_AXES = ("turn right", "turn down", "turn beam", "right", "down", "depth")
_RESOLUTION = 32


@Parameter(name="*", group="Problem")
@dataclass(frozen=True)
class ProblemOptions:
    """The problem.

    Args:
        bounds: LOW,HIGH. Give it once for all dimensions, or once for each. A built-in function has a
            box of its own.
        dimensions: Their number. A built-in function has 6 unless told.
        vectorized: Whether your function takes (points, dimensions).
        optimum: The least value. By default a built-in function's own, else the least found.
        tolerance: A run succeeds if it ends less than this above the optimum.
        particles: In each swarm: 1,000, or 80 for a registration.
        maxiter: Iterations of each: 200, or 12 for a registration.
        xray: With a CT, one for each view.
    """

    bounds: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
    dimensions: int | None = None
    vectorized: Flag = False
    optimum: float | None = None
    tolerance: float = 0.05
    particles: int | None = None
    maxiter: int | None = None
    xray: list[Path] | None = None
    cameras: CameraOptions | None = None
    scan: ScanOptions | None = None

    def make(self, text: str) -> Problem:
        """From a built-in function's name, module:function, "phantom", or the path of a CT."""
        if text == "phantom" or (self.xray and Path(text).exists()):
            fun = self._registration(text)
            return Problem(fun, fun.bounds, (), True, self.optimum, self.tolerance, _POSE_AXES)
        fun = _function(text)
        return Problem(fun, self._box(fun), (), self.vectorized, self.optimum, self.tolerance)

    def size(self, *problems: Problem) -> dict[str, Any]:
        is_small = any(problem.axes == _POSE_AXES for problem in problems)
        particles, maxiter = (80, 12) if is_small else (1000, 200)
        return {
            "particles": particles if self.particles is None else self.particles,
            "maxiter": maxiter if self.maxiter is None else self.maxiter,
        }

    def _box(self, fun: Any) -> Any:
        is_builtin = isinstance(fun, functions.NativeFunction)
        if self.bounds:
            box = [parse_numbers("--bounds", text, (2,)) for text in self.bounds]
        elif is_builtin:
            box = [[-fun.half_width, fun.half_width]]
        else:
            raise ValueError("your own function needs --bounds LOW,HIGH")
        dimensions = self.dimensions
        if dimensions is None:
            if len(box) == 1 and not is_builtin:
                raise ValueError("give --dimensions, or --bounds once for each dimension")
            dimensions = len(box) if len(box) > 1 else 6
        if len(box) not in (1, dimensions) or dimensions < 1:
            raise ValueError(f"--dimensions is {dimensions}, but there are {len(box)} --bounds")
        return np.broadcast_to(box, (dimensions, 2))

    def _registration(self, text: str) -> Any:
        from swarmfit import xray
        from swarmfit.xray.example import example_case

        if text == "phantom":
            case = example_case(np.random.default_rng(0))
            view = xray.View(case.view.image, case.guess)
            return xray.PoseObjective(case.ct, view, resolution=_RESOLUTION)
        cameras, scan, paths = (
            self.cameras or CameraOptions(),
            self.scan or ScanOptions(),
            self.xray or [],
        )
        volume, views = scan.read(Path(text)), []
        for path, camera in zip(paths, cameras.for_each(paths), strict=True):
            image = xray.read_radiograph(path)
            views.append(cameras.view(camera, cameras.target(volume, scan), image, None, path, 0))
        return xray.PoseObjective(volume, views, resolution=_RESOLUTION)


def _function(text: str) -> Any:
    if isinstance(builtin := getattr(functions, text.lower(), None), functions.NativeFunction):
        return builtin
    place, _, name = text.rpartition(":")
    if not place or not name.isidentifier():
        raise ValueError(
            f"unknown problem {text!r}: give sphere, rastrigin, griewank, rosenbrock, module:function,"
            " phantom, or a CT with --xray"
        )
    file = Path(place)
    folder, module = (file.parent, file.stem) if file.suffix == ".py" else (Path(), place)
    sys.path.insert(0, str(folder.resolve()))
    fun = getattr(importlib.import_module(module), name, None)
    if fun is None:
        raise ValueError(f"{place} has no function {name}")
    return fun
