"""How far a found pose is from a known one."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from swarmfit.xray.camera import Camera
from swarmfit.xray.geometry import facing


class PoseError(NamedTuple):
    """Mean distances in mm: in 3-D (mTRE), across the beam (mRPD), and along it."""

    total: float
    across: float
    along: float


def pose_error(true: Camera, found: Camera, points: ArrayLike) -> PoseError:
    """Compares two poses of one camera, at some (points, 3) of the CT."""
    targets = np.array(points, dtype=float, ndmin=2)
    matrices = facing(np.array([true.matrix, found.matrix]), targets.mean(axis=0))
    wanted, got = (
        np.linalg.solve(matrices[0, :, :3], matrices @ np.c_[targets, np.ones(len(targets))].T)
    ).swapaxes(1, 2)
    total = np.linalg.norm(got - wanted, axis=1)
    along = np.abs(((got - wanted) * got).sum(axis=1)) / np.linalg.norm(got, axis=1)
    across = np.sqrt(np.maximum(total**2 - along**2, 0))
    return PoseError(float(total.mean()), float(across.mean()), float(along.mean()))
