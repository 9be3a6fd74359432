"""Fresh cases with no camera, and with a bent spine, drawn from a seed."""

import functools
from dataclasses import dataclass

import numpy as np
from cases import processed, radiograph, spine_target
from patients import FILES, PATIENT_OF, labels_of, patient, poorer_scan, scan
from reference import camera_around
from scenes import rigid
from scipy import ndimage
from scipy.spatial.transform import Rotation
from swarmfit import xray

KINDS = ("blind", "pair", "stranger", "bent", "levels")
# From the feet to the head.
VERTEBRAE = {"chest": range(30, 43), "lumbar": range(26, 34), "verse": range(22, 16, -1)}
# Past a CT's end, a simulated body goes on as its mirror image, which the CT fits exactly. So
# views are aimed at least this many mm from the ends, and "l3" is too short.
_FROM_THE_ENDS = 45
WHOLE = [name for name in FILES if name != "l3"]
_SHAPES = [(384, 384), (416, 336), (320, 416), (512, 512)]


@dataclass
class Case:
    """`pixels` are where each X-ray truly shows `points`, which lie in `bones`, or all in bone 0."""

    name: str
    ct: xray.Volume
    views: list
    points: np.ndarray
    bones: np.ndarray
    pixels: np.ndarray | None
    pixel_sizes: list
    mirrored: list
    label_map: xray.Labels | None = None

    def solve(self, rng=0):
        """The result for each bone."""
        if self.label_map is None:
            return {0: xray.register(self.ct, self.views, rng=rng)}
        labels = np.unique(self.bones).tolist()
        return xray.register_bones(self.ct, self.label_map, self.views, labels=labels, rng=rng)

    def error(self, found, bone=0):
        """The points' mean distance in mm: in the worst view, or once they are triangulated."""
        if self.pixels is None:
            return np.inf
        points, pixels = self.points[self.bones == bone], self.pixels[:, self.bones == bone]
        errors = [
            np.linalg.norm(camera.project(points) - true, axis=1).mean() * size
            for camera, true, size in zip(found.cameras, pixels, self.pixel_sizes, strict=True)
        ]
        if len(pixels) > 1:
            placed = xray.triangulate(found.cameras, pixels)
            errors.append(np.linalg.norm(placed - points, axis=1).mean())
        return max(errors)


def distorted(image, pixels, pincushion, s_curve):
    """Not the product's model: here the turn grows with the radius to the power 1.5."""
    middle, radius = (np.array(image.shape[::-1]) - 1) @ [0.5, 0.5j], max(image.shape) / 2

    def outwards(offsets):
        share = np.abs(offsets) / radius
        return offsets * (1 + pincushion * share**2) * np.exp(1j * np.radians(s_curve) * share**1.5)

    rows, columns = np.indices(image.shape)
    wanted = source = columns + 1j * rows - middle
    for _ in range(6):
        source = source + wanted - outwards(source)
    source = source + middle
    moved = outwards(pixels @ [1, 1j] - middle) + middle
    image = ndimage.map_coordinates(image, [source.imag, source.real], order=1, mode="nearest")
    return image, np.c_[moved.real, moved.imag]


@functools.cache
def bent(data, name, variant):
    """The patient with up to 5° and 1.4 mm at each joint, and each vertebra's motion."""
    rng, chain = np.random.default_rng(variant), list(VERTEBRAE[name])
    labels, body = labels_of(data, name), patient(data, name, 12)
    centers = np.array([labels.center_of(label) for label in chain])
    curve, motions = Rotation.random(rng=rng).apply([0, 0, rng.uniform(1.5, 3.5)]), [np.eye(4)]
    for joint in (centers[1:] + centers[:-1]) / 2:
        turn, shift = curve + rng.uniform(-1.2, 1.2, 3), rng.uniform(-0.8, 0.8, 3)
        motions.append(motions[-1] @ rigid(turn, shift, joint))
    motions = np.linalg.inv(motions[len(chain) // 2]) @ motions
    body = body.reduced(np.maximum(1, np.round(1.2 / body.spacing)).astype(int), low=-1000)
    # Each voxel goes with its nearest vertebra, and soft tissue blends between them.
    coarse = body.reduced(steps := np.maximum(1, np.round(3 / body.spacing)).astype(int))
    owners = np.full(coarse.values.shape, -1)
    for index, (label, motion) in enumerate(zip(chain, motions, strict=True)):
        moved = labels.points(label) @ motion[:3, :3].T + motion[:3, 3]
        voxels = np.linalg.solve(coarse.world_from_index, np.insert(moved, 3, 1, axis=1).T)[:3]
        owners[tuple(voxels.round().astype(int).clip(0, np.c_[list(owners.shape)] - 1))] = index
    gaps, nearest = ndimage.distance_transform_edt(owners < 0, coarse.spacing, return_indices=True)
    back = np.linalg.inv(motions @ body.world_from_index) @ body.world_from_index
    owners, shape = owners[tuple(nearest)], body.values.shape
    voxels = np.indices(owners.shape).transpose(1, 2, 3, 0) * steps + (steps - 1) / 2
    flow = np.einsum("...ij,...j", back[owners, :3, :3], voxels) + back[owners, :3, 3] - voxels
    smooth = ndimage.gaussian_filter(flow, [*(8 / coarse.spacing), 0])
    flow += (gaps[..., None] / 12).clip(0, 1) * (smooth - flow)
    places = np.indices(shape, np.float32)
    for axis in range(3):
        places[axis] += ndimage.affine_transform(
            flow[..., axis], 1 / steps, (1 / steps - 1) / 2, shape, np.float32, 1, "nearest"
        )
    values = ndimage.map_coordinates(body.values, places, order=1) - 1000
    return xray.Volume(values, body.world_from_index), dict(zip(chain, motions, strict=True))


def make_case(data, name, kind, seed):
    rng = np.random.default_rng([seed, 100 + KINDS.index(kind), list(FILES).index(name)])
    ct, label_map = (poorer_scan if rng.random() < 0.3 else scan)(data, name), None
    if kind in ("bent", "levels"):
        (body, motions), label_map = bent(data, name, seed % 4), labels_of(data, name)
        chosen = list(motions)[rng.integers(len(motions) - 3) :][:4]
        points = np.concatenate([rng.choice(label_map.points(label), 12) for label in chosen])
        bones = np.repeat(chosen, 12)
        seen = np.array([motions[b][:3] @ [*p, 1] for p, b in zip(points, bones, strict=True)])
    else:
        others = [other for other in FILES if PATIENT_OF[other] != PATIENT_OF[name]]
        shown = others[seed % len(others)] if kind == "stranger" else name
        body = patient(data, shown, -8 if list(FILES).index(shown) % 2 else 12)
        ends = np.quantile(scan(data, shown).corners[:, 2], [0, 1])
        points = seen = spine_target(data, shown, rng)
        while np.abs(points[:, 2].mean() - ends).min() < _FROM_THE_ENDS:
            points = seen = spine_target(data, shown, rng)
        bones = np.zeros(len(points), int)

    target, orbit = seen.mean(axis=0), rng.uniform(0, 360)
    wrong = rigid(rng.uniform(-12, 12, 3), rng.uniform(-25, 25, 3), target)
    views, pixels, sizes, mirrored = [], [], [], []
    for turn in [0, rng.uniform(50, 90)] if kind in ("pair", "bent") else [0]:
        is_exact, shape = kind == "bent", _SHAPES[rng.integers(4)]
        tilt = rng.uniform(-1, 1) * (12 if is_exact else rng.choice([25, 25, 40]))
        detector = rng.uniform(230, 340) if rng.random() < 0.8 else rng.uniform(180, 560)
        source, sdd = np.array([700, 1020]) * rng.uniform(0.86, 1.14, 2)
        angles = (orbit + turn, tilt, rng.uniform(0, 360))
        camera = camera_around(
            target + rng.uniform(-15, 15, 3), angles, shape, detector, source, sdd
        )
        camera = camera.cropped(*rng.integers(-10, 11, 2), shape)
        mirrored.append(rng.random() < 1 / 3)
        if mirrored[-1]:
            camera = xray.Camera(
                [[-1, 0, shape[1] - 1], [0, 1, 0], [0, 0, 1]] @ camera.matrix, shape
            )
        image, places = radiograph(body, camera, target, rng), camera.project(seen)
        if kind == "pair" and rng.random() < 2 / 3:
            image, places = distorted(image, places, rng.uniform(0, 0.035), rng.uniform(-2, 2))
        image = processed(image, rng) if rng.random() < 0.5 else image
        spacing = detector / max(shape)
        is_told = kind in ("pair", "levels") or seed % 2 == 0
        views.append(
            xray.View(image, camera.moved(wrong))
            if is_exact
            else xray.View(image, pixel_spacing=spacing if is_told else None)
        )
        pixels.append(places)
        sizes.append(spacing * source / sdd)
    truth = None if kind == "stranger" else np.array(pixels)
    return Case(
        f"{name}-{kind}-{seed}", ct, views, points, bones, truth, sizes, mirrored, label_map
    )
