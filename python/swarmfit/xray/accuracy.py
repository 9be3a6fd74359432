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
    """Compares two cameras of one image, at some (points, 3) of the CT.

    Each point is put on the true ray of the pixel where `found` shows it, at the depth that `found`
    gives it. So a wrong focal length, with the depth that makes up for it, counts along the beam.
    """
    targets = np.array(points, dtype=float, ndmin=2)
    true_depth, found_depth = facing(np.array([true.matrix, found.matrix]), targets.mean(axis=0))[
        :, 2
    ]
    rays = true.rays(found.project(targets))
    got = rays * ((targets @ found_depth[:3] + found_depth[3]) / (rays @ true_depth[:3]))[:, None]
    wanted = targets - true.source
    total = np.linalg.norm(got - wanted, axis=1)
    along = np.abs(((got - wanted) * got).sum(axis=1)) / np.linalg.norm(got, axis=1)
    across = np.sqrt(np.maximum(total**2 - along**2, 0))
    return PoseError(float(total.mean()), float(across.mean()), float(along.mean()))
