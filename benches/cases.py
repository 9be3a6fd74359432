"""Fresh registration cases from the real CTs, with poses and faults drawn from a seed."""

import functools
from dataclasses import dataclass, field

import numpy as np
from reference import camera_around
from scenes import rigid
from scipy import ndimage
from scipy.spatial.transform import Rotation
from swarmfit import xray
from swarmfit.xray.simulation import Rod, simulate_radiograph

POSSIBLE = ("near", "far", "biplane", "oblique", "bone-bright", "focal", "distorted", "cropped")
IMPOSSIBLE = ("flipped", "other-patient", "out-of-range")
VERTEBRAE = {"chest": range(34, 41), "lumbar": range(28, 32)}
BONES = [*range(25, 51), *range(69, 79), *range(91, 118)]


@dataclass
class Case:
    name: str
    ct: xray.Volume
    views: list
    true: xray.Camera
    points: np.ndarray
    limits: dict = field(default_factory=dict)

    def error(self, found):
        """Across the beam for one view, and in 3-D for several."""
        error = xray.pose_error(self.true, found.cameras[0], self.points)
        return error.across if len(self.views) == 1 else error.total


@functools.cache
def scan(data, name):
    folder = data / "ct" / name
    return xray.read_volume(folder / "ct.nii.gz"), xray.read_labels(folder / "labels.nii.gz")


@functools.cache
def patient(data, name, breath):
    """The scan on the day of surgery: no contrast agent, moved soft tissue, and more body."""
    ct, labels = scan(data, name)
    bone = np.isin(labels.values, BONES)
    if name == "lumbar":  # only its vertebrae have labels
        bone |= ct.values > 180
    bone = ndimage.maximum_filter(bone, np.round(1.5 / ct.spacing).astype(int) * 2 + 1)
    soft = np.where(bone, 40, ct.values.clip(-1000, 70)).astype(np.int16)
    shift = np.round(np.array([breath, breath / 3, 0]) / ct.spacing).astype(int)
    values = np.where(bone, ct.values, np.roll(soft, shift, (0, 1, 2)))
    beyond = round(80 / ct.spacing[0])
    world_from_index = ct.world_from_index.copy()
    world_from_index[:3, 3] = ct.world_points([-beyond, 0, 0])
    return xray.Volume(
        np.pad(values, [(beyond, beyond), (0, 0), (0, 0)], "reflect"), world_from_index
    )


def radiograph(body, camera, target, rng):
    rods = []
    for radius, length in [(3, 45)] * rng.integers(6) + [(4, 200), (0.5, 300)] * rng.integers(3):
        direction = Rotation.random(rng=rng).apply([0, 0, length / 2])
        middle = target + rng.uniform(-45, 45, 3)
        rods.append(Rod(middle - direction, middle + direction, radius, rng.uniform(0.05, 0.3)))
    return simulate_radiograph(
        xray.render(body, camera, "cpu")[0],
        camera,
        rods,
        photons=10 ** rng.uniform(3.3, 4.3),
        scatter=rng.uniform(0.1, 0.6),
        gamma=rng.uniform(0.4, 1),
        opening=rng.uniform(0.85, 1.3),
        rng=rng,
    )


def pincushion(image, strength):
    middle = (np.array(image.shape)[:, None, None] - 1) / 2
    offsets = np.indices(image.shape) - middle
    radius_squared = (offsets**2).sum(axis=0) / middle.max() ** 2
    return ndimage.map_coordinates(
        image, middle + offsets * (1 - strength * radius_squared), order=1
    )


def make_case(data, kind, seed):
    rng = np.random.default_rng([seed, (POSSIBLE + IMPOSSIBLE).index(kind)])
    name, other = ("chest", "lumbar") if seed % 2 else ("lumbar", "chest")
    ct, labels = scan(data, name)
    voxels = np.argwhere(labels.values == rng.choice(VERTEBRAE[name]))
    points = labels.world_points(voxels[rng.choice(len(voxels), 24)])
    target = points.mean(axis=0)
    orbit = (
        rng.uniform(0, 360) if kind == "oblique" else rng.choice([0, 180, 90]) + rng.normal(0, 8)
    )
    shape = [(384, 384), (448, 352), (512, 512)][rng.integers(3)]
    geometry = {"shape": shape, "detector": rng.uniform(230, 320), "source": rng.uniform(600, 760)}
    body = patient(data, other if kind == "other-patient" else name, (-8, 12)[seed // 2 % 2])
    aim = target + rng.uniform(-20, 20, 3)
    cameras = [
        camera_around(
            aim, (orbit + turn, *rng.normal(0, 12 if kind == "oblique" else 6, 2)), **geometry
        )
        for turn in ([0, rng.uniform(60, 90)] if kind == "biplane" else [0])
    ]
    offset = body.center + np.array([0, 40, 0]) - target if kind == "other-patient" else np.zeros(3)
    images = [
        radiograph(body, c.moved(rigid([0, 0, 0], -offset, aim)), target + offset, rng)
        for c in cameras
    ]

    degrees, millimetres, limits = 9, 18, {}
    if kind == "far":
        degrees, millimetres, limits = 20, 50, {"max_rotation": 30, "max_translation": 100}
    elif kind == "cropped":
        limits = {"max_rotation": 15, "max_translation": 30}
        middle, half = voxels.mean(axis=0), np.array([28, 48, 48]) / ct.spacing
        box = ct.cropped(
            [slice(max(0, round(m - h)), round(m + h)) for m, h in zip(middle, half, strict=True)]
        )
        values = ((box.values.clip(-1000, 2000) + 1000) / 3000 * 255).astype(np.uint8)
        ct = xray.Volume(values, box.world_from_index, hounsfield=False)
    shift = rng.uniform(-millimetres, millimetres, 3)
    if kind == "out-of-range":
        shift[2], limits = rng.choice([-1, 1]) * rng.uniform(32, 60), {"max_translation": 20}
    wrong = rigid(rng.uniform(-degrees, degrees, 3), shift, target)
    starts = [camera.moved(wrong) for camera in cameras]
    if kind == "bone-bright":
        images = [-np.log(images[0] + 10)]
    elif kind == "flipped":
        images = [images[0][:, ::-1]]
    elif kind == "distorted":
        images = [pincushion(images[0], 0.015)]
    elif kind == "focal":
        centre = (np.array(shape[::-1]) - 1) / 2
        zoom = np.r_[np.c_[1.02 * np.eye(2), -0.02 * centre], [[0, 0, 1]]]
        starts = [xray.Camera.from_matrix(zoom @ starts[0].matrix, shape)]
    views = [xray.View(image, start) for image, start in zip(images, starts, strict=True)]
    return Case(f"{name}-{kind}-{seed}", ct, views, cameras[0], points, limits)
