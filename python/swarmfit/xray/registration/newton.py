"""The local finish: Newton steps on quadratics that are fitted to batches of scores."""

from collections.abc import Callable

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.xray.registration.cost import Cost

_FIRST, _SECOND = np.triu_indices(6, 1)
_AXES = np.eye(6)
STENCIL = np.r_[_AXES, -_AXES, _AXES[_FIRST] + _AXES[_SECOND]]
"""With the centre, the fewest points that fix a quadratic."""
# (damping, length) of the steps that are tried along with each other.
_TRIALS = ((0.003, 1.0), (0.05, 1.0), (0.05, 2.2), (0.5, 1.0))
_LONGEST_STEP, _SHORTEST_STEP = 6.0, 0.15


def half_pixel_moves(cost: Cost, pose: Floats) -> Floats:
    """Six independent moves, as rows, that each shift the bones' reprojections by half a pixel.

    In one view, depth is a long flat valley. In these units it is as steep as the rest.
    """
    problem = cost.problem
    reprojections = problem.reprojections(
        pose + np.r_[np.zeros((1, 6)), 0.01 * _AXES], problem.points_in_view(pose)
    )
    limits = problem.limits
    jacobian = (reprojections[1:] - reprojections[0]) / 0.01 * limits[:, None] / cost.pixel
    # The added 4 keeps each move within a quarter of the range.
    sizes, directions = np.linalg.eigh(np.einsum("ik,jk->ij", jacobian, jacobian) + 4 * _AXES)
    return 0.5 * (directions / np.sqrt(sizes)).T * limits


def slope_and_curvature(rises: Floats) -> tuple[Floats, Floats]:
    """The gradient and the negated Hessian, from how far each point of `STENCIL` tops the centre."""
    ahead, behind, both = rises[..., :6], rises[..., 6:12], rises[..., 12:]
    curvature = -(ahead + behind)[..., None] * _AXES
    mixed = ahead[..., _FIRST] + ahead[..., _SECOND] - both
    curvature[..., _FIRST, _SECOND] = curvature[..., _SECOND, _FIRST] = mixed
    return (ahead - behind) / 2, curvature


def hessian_axes(cost: Cost, pose: Floats) -> Floats:
    """The peak's own axes, as rows: each as long as takes its quadratic down to 0."""
    moves = half_pixel_moves(cost, pose)
    scores = cost(np.r_[pose[None], pose + STENCIL @ moves])
    sizes, directions = np.linalg.eigh(slope_and_curvature(scores[1:] - scores[0])[1])
    lengths = np.sqrt(2 * scores[0] / (np.abs(sizes) + 1e-12))
    return (directions * np.minimum(lengths, 2 * _LONGEST_STEP)).T @ moves


def whitened_basis(cost: Cost, pose: Floats) -> Floats:
    """Moves in which the peak is round, so that a quadratic takes no direction for flat."""
    return 0.25 * hessian_axes(cost, pose)


def refine(
    cost: Cost,
    poses: Floats,
    steps: int,
    limits: Floats | None = None,
    moves_at: Callable[[Cost, Floats], Floats] = half_pixel_moves,
) -> tuple[Floats, Floats]:
    """Climbs from each pose, within the limits. Returns the poses and their scores, the best first."""
    poses, scores = poses.copy(), cost(poses)
    moves = np.array([moves_at(cost, pose) for pose in poses])
    limits = cost.problem.limits if limits is None else limits
    climbing = np.arange(len(poses))
    for _ in range(steps):
        around = poses[climbing, None] + STENCIL @ moves[climbing]
        rises = cost(around.reshape(-1, 6)).reshape(len(climbing), -1) - scores[climbing, None]
        tried = _newton_steps(*slope_and_curvature(rises))
        ends = (poses[climbing, None] + tried @ moves[climbing]).clip(-limits, limits)
        reached = cost(ends.reshape(-1, 6)).reshape(len(climbing), -1)
        best = np.arange(len(climbing)), reached.argmax(axis=1)
        better = reached[best] > scores[climbing]
        poses[climbing[better]], scores[climbing[better]] = (
            ends[best][better],
            reached[best][better],
        )
        climbing = climbing[better & (np.linalg.norm(tried[best], axis=1) > _SHORTEST_STEP)]
        if not len(climbing):
            break
    order = np.argsort(-scores, kind="stable")
    return poses[order], scores[order]


def _newton_steps(slope: Floats, curvature: Floats) -> Floats:
    """(poses, trials, 6). Away from a peak the curvature's size is used, so each step goes uphill."""
    sizes, directions = np.linalg.eigh(curvature)
    sizes = np.abs(sizes)
    along = np.einsum("ni,nij->nj", slope, directions)
    largest = sizes.max(axis=1, keepdims=True) + 1e-12
    scaled = np.stack(
        [length * along / (sizes + damping * largest) for damping, length in _TRIALS], axis=1
    )
    steps = scaled @ directions.swapaxes(1, 2)
    return steps / np.maximum(1, np.linalg.norm(steps, axis=2, keepdims=True) / _LONGEST_STEP)
