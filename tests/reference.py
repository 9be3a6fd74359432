"""Plain, slow versions of what the kernels compute, and cameras to test them with."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation
from swarmfit import xray


def camera_around(
    target, angles=(0, 0, 0), shape=(64, 64), detector=400.0, source=700.0, sdd=1020.0
):
    """A camera that looks along +y, then is turned about z, its own x and its beam, in degrees."""
    axes = Rotation.from_euler("ZXY", angles, degrees=True).as_matrix() @ [
        [1, 0, 0],
        [0, 0, 1],
        [0, -1, 0],
    ]
    focal = sdd * max(shape) / detector
    intrinsics = np.array(
        [[focal, 0, (shape[1] - 1) / 2], [0, focal, (shape[0] - 1) / 2], [0, 0, 1]]
    )
    origin = np.asarray(target) - source * axes[:, 2]
    return xray.Camera.from_matrix(intrinsics @ np.c_[axes.T, -axes.T @ origin], shape)


def unit_rays(camera, toward, stride=1):
    """The direction of each `stride`-th pixel's ray."""
    rows, columns = np.mgrid[: camera.shape[0] : stride, : camera.shape[1] : stride]
    rays = np.stack([columns, rows, np.ones_like(rows)], -1) @ np.linalg.inv(camera.matrix[:, :3]).T
    rays *= np.sign(camera.matrix[2] @ [*toward, 1])
    return rays / np.linalg.norm(rays, axis=-1, keepdims=True)


def ray_march(volume, camera, stride=1):
    """Line integrals of each `stride`-th pixel, in trilinear steps of a third of a voxel."""
    values = volume.values.astype(np.float32)
    mu = 0.02 * np.maximum(0, 1 + values / 1000) if volume.hounsfield else np.maximum(0, values)
    index_from_world = np.linalg.inv(volume.world_from_index)
    source = index_from_world[:3] @ [*camera.source, 1]
    rays = unit_rays(camera, volume.center, stride) @ index_from_world[:3, :3].T
    step = volume.spacing.min() / 3
    radius = np.linalg.norm(volume.corners - volume.center, axis=1).max() + volume.spacing.max()
    middle = np.linalg.norm(volume.center - camera.source)
    lengths = np.arange(max(0, middle - radius) + step / 2, middle + radius, step)
    image = np.empty(rays.shape[:2])
    for row, line in enumerate(rays):
        points = source[:, None, None] + line.T[:, :, None] * lengths
        image[row] = (
            ndimage.map_coordinates(mu, points, order=1, mode="grid-constant").sum(axis=1) * step
        )
    return image


def relative_rms(image, wanted):
    return np.sqrt(np.mean((image - wanted) ** 2)) / wanted.max()
