"""Fresh registration cases from the real CTs, with poses and faults drawn from a seed."""

from dataclasses import dataclass

import numpy as np
from patients import FILES, PATIENT_OF, patient, poorer_scan, scan, spine_points
from reference import camera_around
from scenes import rigid
from scipy import ndimage
from scipy.spatial.transform import Rotation
from swarmfit import xray
from swarmfit.xray.geometry import camera_axes, facing, millimetres_per_pixel
from swarmfit.xray.sight import OutOfSightError, require_in_sight
from swarmfit.xray.simulation import Rod, simulate_radiograph

POSSIBLE = ("near", "far", "biplane", "miscalibrated", "cropped")
MISLEADING = ("flipped", "other-patient", "out-of-range", "wheeled", "second-foreign")
_ALSO_CROPPED = ("flipped", "other-patient", "out-of-range")
KINDS = POSSIBLE + MISLEADING


@dataclass
class Case:
    """`pixels` are where each X-ray truly shows `points`; None if no pose is right."""

    name: str
    ct: xray.Volume
    views: list
    limits: dict
    true: list
    points: np.ndarray
    pixels: list | None

    def error(self, found):
        """The points' mean distance from their true places in the worst view, in mm at the patient."""
        if self.pixels is None:
            return np.inf
        middle = self.points.mean(axis=0)
        return max(
            np.linalg.norm(camera.project(self.points) - pixels, axis=1).mean()
            * millimetres_per_pixel(facing(true.matrix, middle), middle)
            for camera, true, pixels in zip(found.cameras, self.true, self.pixels, strict=True)
        )


def radiograph(body, camera, target, rng, photons=(3.3, 4.3)):
    """With screws, rods and wires. `photons` is a range of powers of ten."""
    rods = []
    for radius, length in [(3, 45)] * rng.integers(6) + [(4, 200), (0.5, 300)] * rng.integers(3):
        direction = Rotation.random(rng=rng).apply([0, 0, length / 2])
        middle = target + rng.uniform(-45, 45, 3)
        rods.append(Rod(middle - direction, middle + direction, radius, rng.uniform(0.05, 0.3)))
    return simulate_radiograph(
        xray.render(body, camera, "cpu")[0],
        camera,
        rods,
        photons=10 ** rng.uniform(*photons),
        scatter=rng.uniform(0.1, 0.6),
        gamma=rng.uniform(0.4, 1),
        opening=rng.uniform(0.85, 1.3),
        rng=rng,
    )


def processed(image, rng):
    """A third each are blurred, edge-enhanced and left alone. A third show bone bright."""
    if rng.random() < 1 / 3:
        image = -np.log(image + 10)
    choice = rng.integers(3)
    if choice == 0:
        return ndimage.gaussian_filter(image, rng.uniform(0.7, 2.5))
    if choice == 1:
        detail = image - ndimage.gaussian_filter(image, rng.uniform(1, 5))
        return image + rng.uniform(1, 5) * detail
    return image


def pincushion(image, pixels, strength):
    """The distorted image, and where it shows what lay at `pixels`."""
    middle = (np.array(image.shape) - 1) / 2

    def undistorted(offsets):
        return offsets * (
            1 - strength * (offsets**2).sum(axis=-1, keepdims=True) / middle.max() ** 2
        )

    grid = np.moveaxis(np.indices(image.shape), 0, -1) - middle
    image = ndimage.map_coordinates(image, np.moveaxis(middle + undistorted(grid), -1, 0), order=1)
    offsets = pixels - middle[::-1]
    return image, pixels + offsets - undistorted(offsets)


def spine_target(data, name, rng):
    points = spine_points(data, name)
    near = points[np.linalg.norm(points - rng.choice(points), axis=1) < 35]
    return rng.choice(near, 24)


def _one_vertebra(ct, target):
    """An 8-bit box, 56 mm long."""
    middle = np.linalg.solve(ct.world_from_index, [*target, 1])[:3]
    half = np.abs(ct.world_from_index[:3, :3].T / ct.spacing[:, None]) @ [48, 48, 28] / ct.spacing
    box = ct.cropped(
        [slice(max(0, round(m - h)), round(m + h)) for m, h in zip(middle, half, strict=True)]
    )
    values = ((box.values.clip(-1000, 2000) + 1000) / 3000 * 255).astype(np.uint8)
    return xray.Volume(values, box.world_from_index, hounsfield=False)


def _guess_error(kind, is_small, ct, camera, rng):
    """The limits, and a pose that lies up to 70% of the way to them, or else beyond one."""
    degrees, millimetres = (30, 100) if kind == "far" else (15, 30) if is_small else (20, 50)
    if kind == "out-of-range":
        millimetres = rng.choice([20, millimetres])
    axes = camera_axes(facing(camera.matrix, ct.center))
    turn = rng.uniform(-0.7, 0.7, 3) * degrees
    shift = rng.uniform(-0.7, 0.7, 3) * millimetres
    if kind == "out-of-range" and rng.random() < 0.75:
        shift[1] = rng.choice([-1, 1]) * (millimetres + rng.uniform(3, 70))
    elif kind == "out-of-range":
        turn[rng.integers(3)] = rng.choice([-1, 1]) * (degrees + rng.uniform(3, 40))
    limits = {"max_rotation": degrees, "max_translation": float(millimetres)}
    return limits, rigid(turn @ axes, shift @ axes, ct.center)


def _sees(camera, ct):
    try:
        require_in_sight(ct, facing(camera.matrix[None], ct.center), camera.shape)
    except OutOfSightError:
        return False
    return True


def is_cropped(kind, seed):
    return kind == "cropped" or (kind in _ALSO_CROPPED and seed % 4 == 0)


def make_case(data, name, kind, seed):
    rng = np.random.default_rng([seed, KINDS.index(kind), list(FILES).index(name)])
    ct = (poorer_scan if rng.random() < 0.4 else scan)(data, name)
    points = spine_target(data, name, rng)
    target = points.mean(axis=0)
    if is_cropped(kind, seed):
        ct = _one_vertebra(ct, target)

    orbit = rng.choice([0, 180, 90, 270, rng.uniform(0, 360), rng.uniform(0, 360)])
    turns = [0, rng.uniform(50, 90)] if kind in ("biplane", "wheeled", "second-foreign") else [0]
    aim = target + rng.uniform(-20, 20, 3)
    true = [
        camera_around(
            aim,
            np.add([orbit + turn, 0, 0], rng.normal(0, 8, 3)),
            shape=[(384, 384), (416, 336), (320, 416), (512, 512)][rng.integers(4)],
            detector=rng.uniform(170, 430),
            source=rng.uniform(600, 800),
        )
        for turn in turns
    ]
    images = []
    for index, camera in enumerate(true):
        shown, seen = name, target
        if kind == "other-patient" or (kind == "second-foreign" and index):
            others = [other for other in FILES if PATIENT_OF[other] != PATIENT_OF[name]]
            shown = others[seed % len(others)]
            seen = spine_target(data, shown, rng).mean(axis=0)
        body = patient(data, shown, -8 if list(FILES).index(shown) % 2 else 12)
        moved = camera.moved(rigid([0, 0, 0], target - seen))
        images.append(processed(radiograph(body, moved, seen, rng, photons=(2.7, 4.5)), rng))
    pixels = [camera.project(points) for camera in true]

    given = list(true)
    if kind == "flipped":
        images = [images[0][:, ::-1]]
    elif kind == "miscalibrated":
        images[0], pixels[0] = pincushion(images[0], pixels[0], rng.uniform(0, 0.015))
        zoom, centre = rng.uniform(0.98, 1.02), (np.array(true[0].shape[::-1]) - 1) / 2
        zoomed = np.r_[np.c_[zoom * np.eye(2), (1 - zoom) * centre], [[0, 0, 1]]] @ true[0].matrix
        given = [xray.Camera.from_matrix(zoomed, true[0].shape)]
    elif kind == "wheeled":
        size = np.exp(rng.uniform(np.log(2), np.log(40)))
        shift = Rotation.random(rng=rng).apply([0, 0, size])
        given[1] = true[1].moved(rigid(rng.normal(0, size / 8, 3), shift, target))
    guesses = []
    while not guesses or not all(_sees(guess, ct) for guess in guesses):
        limits, world_from_ct = _guess_error(kind, is_cropped(kind, seed), ct, true[0], rng)
        guesses = [camera.moved(np.linalg.inv(world_from_ct)) for camera in given]
    views = [xray.View(*pair) for pair in zip(images, guesses, strict=True)]
    has_answer = kind not in ("flipped", "other-patient", "second-foreign")
    return Case(
        f"{name}-{kind}-{seed}", ct, views, limits, true, points, pixels if has_answer else None
    )
