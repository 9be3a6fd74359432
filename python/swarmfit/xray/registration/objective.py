"""A registration as an objective with bounds, for any optimizer."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from swarmfit._arrays import Floats
from swarmfit._defaults import MAX_ROTATION, MAX_TRANSLATION, METRIC, RESOLUTION
from swarmfit.xray.registration.cost import Cost
from swarmfit.xray.registration.moving import MovingVolume
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.schedule import standalone_level
from swarmfit.xray.registration.settings import as_limits
from swarmfit.xray.renderers import Device, resolve_device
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
        resolution: int = RESOLUTION,
        max_rotation: float = MAX_ROTATION,
        max_translation: float = MAX_TRANSLATION,
        metric: Metric = METRIC,
        device: Device = "auto",
    ) -> None:
        check_metric(metric)
        views = as_views(views, volume.center)
        problem = Problem.rigid(
            MovingVolume.of(volume),
            views,
            as_limits(max_rotation, max_translation),
            side=resolution,
        )
        self._cost = Cost(problem, standalone_level(metric, resolution), resolve_device(device))
        self.bounds = np.c_[-problem.limits, problem.limits]
        self._again = functools.partial(
            type(self),
            volume,
            views,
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
        return -self._cost(_as_rows(poses)).reshape(np.shape(poses)[:-1])[()]

    def world_from_ct(self, pose: ArrayLike) -> Floats:
        return self._cost.problem.world_from_ct(_as_rows(pose)).reshape(*np.shape(pose)[:-1], 4, 4)


def _as_rows(poses: ArrayLike) -> Floats:
    rows = np.array(poses, dtype=float, ndmin=1)
    if rows.shape[-1] != 6 or not rows.size or not np.isfinite(rows).all():
        raise ValueError(f"a pose is six finite numbers, but these have the shape {rows.shape}")
    return rows.reshape(-1, 6)
