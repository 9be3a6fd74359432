"""How well the X-rays pin a pose down."""

import numpy as np
from scipy.spatial.transform import Rotation

from swarmfit._arrays import Floats
from swarmfit.xray.geometry import transform_points
from swarmfit.xray.registration.cost import Cost
from swarmfit.xray.registration.newton import STENCIL, slope_and_curvature, whitened_basis
from swarmfit.xray.registration.result import Uncertainty
from swarmfit.xray.similarity import block_sums

# Errors of neighbouring patches go together, so blocks of patches are taken as independent.
_BLOCK = 3


def likely_deviations(cost: Cost, pose: Floats) -> Floats:
    """Rows whose outer products sum to the pose's covariance.

    Each is how far one block of patches pulls the pose: a sandwich estimate, which needs no
    model of the noise.
    """
    moves = whitened_basis(cost, pose)
    blocks = []
    for patches in cost.patch_scores(np.r_[pose[None], pose + STENCIL @ moves]):
        shares = patches[:, 0] * np.sign(patches[0, 0].sum())
        padding = [(0, 0), *((0, -side % _BLOCK) for side in shares.shape[1:])]
        blocks.append(block_sums(np.pad(shares, padding), _BLOCK).reshape(len(shares), -1))
    scores = np.concatenate(blocks, axis=1).T.astype(float)
    pulls, curvatures = slope_and_curvature(scores[:, 1:] - scores[:, :1])
    sizes, directions = np.linalg.eigh(curvatures.sum(axis=0))
    sizes = np.maximum(np.abs(sizes), 1e-3 * np.abs(sizes).max() + 1e-30)
    return pulls @ (directions / sizes) @ directions.T @ moves


def uncertainty_of(cost: Cost, pose: Floats) -> tuple[Uncertainty, float]:
    """Along each axis; and the RMS of the bones' likely motion across the beams, in mm."""
    problem, small = cost.problem, 1e-3
    poses = np.r_[pose[None], pose + small * likely_deviations(cost, pose)]
    points = problem.points_in_view(pose)
    world_from_ct = problem.world_from_ct(poses)
    middles = transform_points(world_from_ct, points.mean(axis=0, keepdims=True))[:, 0]
    turns = Rotation.from_matrix(world_from_ct[1:, :3, :3] @ world_from_ct[0, :3, :3].T).as_rotvec(
        degrees=True
    )
    changes = np.c_[
        (middles[1:] - middles[0]) @ problem.parameterization.axes.T,
        turns @ problem.parameterization.axes.T,
    ]
    reprojections = problem.reprojections(poses, points[::4])
    across = np.sqrt(((reprojections[1:] - reprojections[0]) ** 2).sum()) / small
    return Uncertainty(*(np.linalg.norm(changes, axis=0) / small).tolist()), float(across)
