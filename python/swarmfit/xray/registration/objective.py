"""A registration as an objective with bounds, for any optimizer."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from swarmfit._arrays import Floats
from swarmfit.xray.registration.anatomy import Anatomy
from swarmfit.xray.registration.registrar import make_problem
from swarmfit.xray.registration.stage import Stage, level_for
from swarmfit.xray.renderers import Device
from swarmfit.xray.similarity import Metric, check_metric
from swarmfit.xray.view import View, as_views
from swarmfit.xray.volume import Volume


class PoseObjective:
    """The negated score of a pose, to be minimized within `bounds`.

    A pose is six numbers along the first camera's right, down and beam: a rotation vector in
    degrees, about the CT's centre, then a shift in mm. `resolution` is the number of pixels across
    what the X-rays show of the CT. The other settings are those of `register`.
    """

    vectorized = True

    def __init__(
        self,
        volume: Volume,
        views: View | Iterable[View],
        *,
        resolution: int = 64,
        max_rotation: float = 20,
        max_translation: float = 50,
        metric: Metric = "gradient-correlation",
        device: Device = "auto",
    ) -> None:
        check_metric(metric)
        problem = make_problem(
            Anatomy(volume, device), as_views(views), np.eye(4), max_rotation, max_translation
        )
        self._stage = Stage(problem, level_for(metric, resolution))
        self.bounds = problem.space.bounds
        self._again = functools.partial(
            type(self),
            volume,
            problem.views,
            resolution=resolution,
            max_rotation=max_rotation,
            max_translation=max_translation,
            metric=metric,
            device=device,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker prepares the CT for itself."""
        return self._again, ()

    def __call__(self, poses: ArrayLike) -> Floats:
        """One value for a pose of shape (6,), and (points,) for (points, 6)."""
        return -self._stage(_as_rows(poses)).reshape(np.shape(poses)[:-1])[()]

    def world_from_ct(self, pose: ArrayLike) -> Floats:
        return self._stage.problem.space.world_from_ct(_as_rows(pose)).reshape(
            *np.shape(pose)[:-1], 4, 4
        )


def _as_rows(poses: ArrayLike) -> Floats:
    rows = np.array(poses, dtype=float, ndmin=1)
    if rows.shape[-1] != 6 or not rows.size or not np.isfinite(rows).all():
        raise ValueError(f"a pose is six finite numbers, but these have the shape {rows.shape}")
    return rows.reshape(-1, 6)
