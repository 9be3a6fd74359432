"""The real CTs, and the same patients as an X-ray would find them on the day of surgery."""

import functools

import numpy as np
from scipy import ndimage
from swarmfit import xray

FILES = {
    "chest": "ct/chest/ct.nii.gz",
    "lumbar": "ct/lumbar/ct.nii.gz",
    "verse": "ct/verse012/ct.nii.gz",
    "neck": "ct/neck-phantom/ct.nii.gz",
    "sagittal": "scouts/ct-sagittal.nii.gz",
    "coronal": "scouts/ct-coronal.nii.gz",
    "l3": "ct/l3-permuted-axes/ct.nii.gz",
    "head": "ct/head-tilted-dicom",
}
PATIENT_OF = {name: name for name in FILES} | {"sagittal": "scouts", "coronal": "scouts"}
_NECK_COUCH_ROW = 330
CHEST_BONES = [*range(25, 51), *range(69, 79), *range(91, 118)]


@functools.cache
def scan(data, name):
    return xray.read_volume(data / FILES[name])


@functools.cache
def labels_of(data, name):
    return xray.read_labels((data / FILES[name]).with_name("labels.nii.gz"))


@functools.cache
def poorer_scan(data, name):
    """A blurred and noisy scan, whose finest detail no X-ray shares, as with real X-rays."""
    ct = scan(data, name)
    values = ndimage.gaussian_filter(ct.values.astype(np.float32), 0.9 / ct.spacing)
    values += 25 * np.random.default_rng(0).standard_normal(values.shape, np.float32)
    return xray.Volume(values.astype(np.int16), ct.world_from_index)


@functools.cache
def _body(data, name):
    """The largest connected part that is thicker than a couch's shell, with its lungs."""
    ct = scan(data, name)
    if name == "neck":  # it lies on a couch as thick as its neck
        return np.broadcast_to(np.arange(512)[:, None] < _NECK_COUCH_ROW, ct.values.shape)
    steps = np.maximum(1, np.round(3 / ct.spacing).astype(int))
    tissue = ct.reduced(steps, low=-1000).values > 750
    parts = ndimage.label(ndimage.minimum_filter(tissue, 7))[0]
    body = ndimage.maximum_filter(parts == np.bincount(parts[parts > 0]).argmax(), 9)
    for plane in np.moveaxis(body, _long_axis(ct), 0):
        plane[:] = ndimage.binary_fill_holes(plane)
    return body[np.ix_(*(np.arange(n) // s for n, s in zip(ct.values.shape, steps, strict=True)))]


def _long_axis(ct):
    return np.abs(ct.world_from_index[2, :3] / ct.spacing).argmax()


@functools.cache
def _bones(data, name):
    if name == "chest":  # its contrast agent is as dense as bone
        return np.isin(labels_of(data, name).values, CHEST_BONES)
    bones = (scan(data, name).values > 180) & _body(data, name)
    return (
        bones | np.isin(labels_of(data, name).values, range(25, 51)) if name == "lumbar" else bones
    )


@functools.cache
def spine_points(data, name):
    """Points in the bones behind the middle of the body, or anywhere in a skull."""
    ct = scan(data, name)
    voxels = np.argwhere(_bones(data, name))
    points = ct.world_points(voxels[np.random.default_rng(0).choice(len(voxels), 20_000)])
    if name != "head":
        points = points[np.abs(points[:, 0] - np.median(points[:, 0])) < 30]
        points = points[np.abs(points[:, 1] - np.median(points[:, 1])) < 70]
    return points


@functools.cache
def patient(data, name, breath):
    """No couch, no contrast agent, soft tissue moved by `breath` mm, and more body around."""
    ct = scan(data, name)
    bone = ndimage.maximum_filter(
        _bones(data, name), np.round(1.5 / ct.spacing).astype(int) * 2 + 1
    )
    soft = np.where(bone, 40, np.where(_body(data, name), ct.values.clip(-1000, 70), -1000))
    motion = np.array([0, breath / 3, breath]) * (name != "head")
    soft = ndimage.shift(
        soft.astype(np.int16),
        np.round(np.linalg.solve(ct.world_from_index[:3, :3], motion)),
        order=0,
        mode="nearest",
    )
    values = np.where(bone, ct.values, soft).astype(np.int16)
    # Past a cut face the body goes on as its mirror image, with bones only along the spine.
    first = np.zeros(3)
    for axis in range(3):
        ends = [
            round(70 / ct.spacing[axis]) * ((soft.take(e, axis) > -500).mean() > 0.15)
            for e in (0, -1)
        ]
        widths = [ends if other == axis else (0, 0) for other in range(3)]
        soft = np.pad(soft, widths, "reflect")
        if axis == _long_axis(ct):
            values = np.pad(values, widths, "reflect")
        else:
            inner, values = values, soft.copy()
            np.moveaxis(values, axis, 0)[ends[0] :][: inner.shape[axis]] = np.moveaxis(
                inner, axis, 0
            )
        first[axis] = -ends[0]
    world_from_index = ct.world_from_index.copy()
    world_from_index[:3, 3] = ct.world_points(first)
    return xray.Volume(values, world_from_index)
