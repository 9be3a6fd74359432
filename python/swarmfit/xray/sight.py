"""Whether a camera sees a volume at all."""

import itertools

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.xray.geometry import project
from swarmfit.xray.volume import Grid

_PAIRS = np.array(list(itertools.combinations(range(7), 2)))


class OutOfSightError(ValueError):
    """A camera's beam does not touch the volume."""


def require_in_sight(volume: Grid, matrices: Floats, shape: tuple[int, int]) -> None:
    """Raises if the beam of one of the cameras, which face the volume, does not touch its box."""
    # The full test takes a fifth as long as a DRR, and most cameras see the centre.
    pixels = project(matrices, volume.center[None])
    if ((pixels >= 0) & (pixels <= np.subtract(shape[::-1], 1))).all():
        return
    inverses = np.linalg.inv(matrices[:, :, :3])
    sources = -inverses @ matrices[:, :, 3:]
    bottom, right = shape[0] - 0.5, shape[1] - 0.5
    beams = inverses @ np.array([[-0.5, -0.5, right, right], [-0.5, bottom] * 2, [1.0] * 4])
    # Two convex bodies are apart if a plane along two of their edges lies between them.
    box_edges = np.broadcast_to(volume.world_from_index[:3, :3], inverses.shape)
    edges = np.concatenate([beams, box_edges], axis=2).swapaxes(1, 2)
    edges /= np.linalg.norm(edges, axis=2, keepdims=True)
    normals = np.cross(edges[:, _PAIRS[:, 0]], edges[:, _PAIRS[:, 1]])
    beam_sides = normals @ edges[:, :4].swapaxes(1, 2)
    box_sides = normals @ (volume.corners.T - sources)
    apart = ((beam_sides.min(axis=2) > -1e-12) & (box_sides.max(axis=2) < 0)) | (
        (beam_sides.max(axis=2) < 1e-12) & (box_sides.min(axis=2) > 0)
    )
    for index in np.flatnonzero(apart.any(axis=1)):
        name = "the camera" if len(matrices) == 1 else f"camera {index}"
        x, y, z = volume.center
        raise OutOfSightError(
            f"{name} misses the CT, whose centre is at ({x:.0f}, {y:.0f}, {z:.0f}):"
            " its matrix must take the CT's LPS millimetres to pixels"
        )
