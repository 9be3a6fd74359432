"""X-rays of the phantom at known poses, and files to hold them."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np
from reference import camera_around
from scipy import ndimage
from scipy.spatial.transform import Rotation
from swarmfit import xray

phantom = functools.cache(xray.spine_phantom)


def rigid(rotation, shift, pivot=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(rotation, degrees=True).as_matrix()
    matrix[:3, 3] = np.add(pivot, shift) - matrix[:3, :3] @ pivot
    return matrix


@dataclass
class Shot:
    image: np.ndarray
    true: xray.Camera
    start: xray.Camera

    @property
    def view(self):
        return xray.View(self.image, self.start)

    def error(self, found, view=0, label=4):
        return xray.pose_error(self.true, found.cameras[view], phantom()[1].points(label)[::50])


def shoot(
    angles=(0, 0, 0),
    rotation=(6, -8, 5),
    shift=(12, -15, 22),
    body=None,
    screws=True,
    shape=(320, 320),
    rng=0,
):
    """An X-ray of the phantom, which has moved by `rotation` and `shift` from where the start has it."""
    ct, labels = phantom()
    start = camera_around(labels.center_of(4), angles, shape, detector=290)
    true = start.moved(rigid(rotation, shift))
    ends = [(np.array([20 * side, 56, 10]), np.array([7 * side, 4, 12])) for side in (-1, 1)]
    rods = [xray.Rod(*pair, 3) for pair in ends] if screws else []
    drr = xray.render(body or ct, true, "cpu")[0]
    return Shot(xray.simulate_radiograph(drr, true, rods, rng=rng), true, start)


def bend(ct, labels, chain, degrees, axis):
    """The CT with each joint of `chain` turned by `degrees`, and each bone's motion."""
    centres = [labels.center_of(label) for label in chain]
    joints = [
        rigid(np.multiply(axis, degrees), [0, 0, 0], (a + b) / 2)
        for a, b in itertools.pairwise(centres)
    ]
    motions = [
        functools.reduce(np.matmul, joints[:count], np.eye(4)) for count in range(len(chain))
    ]
    motions = [np.linalg.inv(motions[len(chain) // 2]) @ motion for motion in motions]
    # Tissue goes with its nearest bone. Left in place, it would keep drawing the bone's old outline.
    voxels = np.argwhere(np.isin(labels.values, chain))
    reach = np.ceil(40 / ct.spacing).astype(int)
    ends = np.maximum(voxels.min(axis=0) - reach, 0), voxels.max(axis=0) + reach
    box = tuple(slice(*side) for side in zip(*ends, strict=True))
    part, values = ct.cropped(box), ct.values.astype(np.float32)
    still = values[box].copy()
    nearest = np.full(still.shape, np.inf)
    for label, motion in zip(chain, motions, strict=True):
        back = np.linalg.inv(motion @ part.world_from_index) @ part.world_from_index
        distance = ndimage.distance_transform_edt(labels.values[box] != label, ct.spacing)
        distance, moved = (
            ndimage.affine_transform(a, back, order=1, mode="nearest") for a in (distance, still)
        )
        blended = still + np.clip((25 - distance) / 15, 0, 1) * (moved - still)
        values[box] = np.where(distance < nearest, blended, values[box])
        nearest = np.minimum(nearest, distance)
    return xray.Volume(values, ct.world_from_index), dict(zip(chain, motions, strict=True))


def shoot_bent(ct, labels, chain, degrees, axis):
    """Two views of the bent spine, with a wrong start; and each bone's true first camera."""
    body, motions = bend(ct, labels, chain, degrees, axis)
    middle = labels.center_of(chain[len(chain) // 2])
    cameras = [camera_around(middle, (turn, 0, 0), (400, 400), 330) for turn in (0, 85)]
    wrong = rigid([5, -6, 4], [10, -12, 15], middle)
    images = [
        xray.simulate_radiograph(xray.render(body, c, "cpu")[0], c, opening=1.3, rng=0)
        for c in cameras
    ]
    views = [xray.View(image, c.moved(wrong)) for image, c in zip(images, cameras, strict=True)]
    return views, {label: cameras[0].moved(motion) for label, motion in motions.items()}


def write_volume(path, grid):
    import SimpleITK as sitk

    image = sitk.GetImageFromArray(grid.values)
    image.SetSpacing(grid.spacing[::-1].tolist())
    image.SetDirection((grid.world_from_index[:3, :3] / grid.spacing)[:, ::-1].ravel().tolist())
    image.SetOrigin(grid.world_from_index[:3, 3].tolist())
    sitk.WriteImage(image, str(path))
    return path


def write_dicom(path, pixels, **tags):
    import pydicom

    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    is_ct = tags.get("Modality") == "CT"
    dataset.SOPClassUID = (
        pydicom.uid.CTImageStorage if is_ct else pydicom.uid.XRayAngiographicImageStorage
    )
    dataset.set_pixel_data(
        pixels.astype(np.uint16), tags.pop("PhotometricInterpretation", "MONOCHROME2"), 16
    )
    dataset.update(tags)
    dataset.save_as(path, enforce_file_format=True)
    return path
