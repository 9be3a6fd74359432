"""A CT divided into its labelled bones and the rest."""

import functools
from collections.abc import Sequence
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
from scipy import ndimage

from swarmfit._arrays import Bools, Floats
from swarmfit.xray.geometry import transform_points
from swarmfit.xray.registration.moving import MovingVolume
from swarmfit.xray.registration.vertebrae import spine_of
from swarmfit.xray.volume import Grid, Labels

# Labels often stop short of the cortex, which draws most of a bone's edges.
_CORTEX_MM = 1.5
# Labels are first sought on voxels of about this many mm, and then within so many more of those.
_SURVEY_MM, _SURVEY_MARGIN = 3.0, 3


class Skeleton:
    """Each bone is cut out when it is first needed. The grids are matched in the world.

    Attributes:
        vertebrae: The labels that form a spine, from the feet to the head.
    """

    def __init__(self, whole: MovingVolume, label_map: Labels, are_bones: bool = True) -> None:
        self.whole, self._are_bones = whole, are_bones
        self._label_map = Grid(label_map.values, label_map.world_from_index)
        self._strides = np.maximum(1, _SURVEY_MM // label_map.spacing).astype(int)
        survey = Grid(
            np.ascontiguousarray(label_map.values[tuple(np.s_[::n] for n in self._strides)]),
            label_map.world_from_index * [*self._strides, 1],
        )
        voxels = np.nonzero(survey.values)
        self._surveyed = np.transpose(voxels), survey.values[voxels]
        points = survey.world_points(self._surveyed[0])
        self.vertebrae = (
            spine_of(whole, points, self._surveyed[1], survey.spacing.prod()) if are_bones else []
        )
        self.points = functools.cache(self._points)
        self.bone = functools.cache(lambda label: self.segment([label]))
        self._voxels = functools.cache(self._voxels_of)
        self.rest = functools.lru_cache(2)(self._rest)

    @classmethod
    def of(cls, whole: MovingVolume, label_map: Labels) -> Self:
        """It is kept for as long as both live."""
        known: WeakKeyDictionary[Labels, Self] = whole.prepared.setdefault(
            "skeletons", WeakKeyDictionary()
        )
        if label_map not in known:
            known[label_map] = cls(whole, label_map)
        return known[label_map]

    def center(self, label: int) -> Floats:
        return self.points(label).mean(axis=0)

    def _points(self, label: int) -> Floats:
        part, voxels = self._label_map, self._surveyed[0][self._surveyed[1] == label]
        if len(voxels):
            starts = np.maximum(voxels.min(axis=0) - _SURVEY_MARGIN, 0) * self._strides
            ends = (voxels.max(axis=0) + _SURVEY_MARGIN + 1) * self._strides
            part = part.cropped([slice(*side) for side in zip(starts, ends, strict=True)])
        return Labels(part.values, part.world_from_index).points(label)

    def segment(self, labels: Sequence[int]) -> MovingVolume:
        """Some bones together."""
        boxes, masks = zip(*map(self._voxels, labels), strict=True)
        starts = np.min([[side.start for side in box] for box in boxes], axis=0)
        ends = np.max([[side.stop for side in box] for box in boxes], axis=0)
        part = self.whole.volume.cropped([slice(*side) for side in zip(starts, ends, strict=True)])
        kept = np.zeros(part.values.shape, bool)
        for box, mask in zip(boxes, masks, strict=True):
            kept[
                tuple(
                    slice(side.start - n, side.stop - n)
                    for side, n in zip(box, starts, strict=True)
                )
            ] |= mask
        bones = Grid(np.where(kept, part.values, self._air), part.world_from_index)
        return MovingVolume(bones, self.whole.window, single_bone=self._are_bones)

    def _rest(self, labels: Sequence[int]) -> MovingVolume:
        values = self.whole.volume.values.copy()
        for box, kept in map(self._voxels, labels):
            values[box][kept] = self._air
        return self.whole.with_values(values)

    @property
    def _air(self) -> np.generic:
        return self.whole.volume.values.dtype.type(self.whole.window.air)

    def _voxels_of(self, label: int) -> tuple[tuple[slice, ...], Bools]:
        """A box of the CT's voxels, and which of them are the bone's."""
        volume, label_map = self.whole.volume, self._label_map
        indices = transform_points(np.linalg.inv(volume.world_from_index), self.points(label))
        margin = (label_map.spacing.max() + 2 * _CORTEX_MM) / volume.spacing + 1
        starts = np.maximum(indices.min(axis=0) - margin, 0).astype(int)
        ends = np.minimum(indices.max(axis=0) + margin + 1, volume.values.shape).astype(int)
        if (starts >= ends).any():
            raise ValueError(
                f"label {label} lies outside the CT: the two must share world coordinates"
            )
        sides = tuple(slice(*side) for side in zip(starts, ends, strict=True))
        box = volume.cropped(sides)
        label_from_box = np.linalg.inv(label_map.world_from_index) @ box.world_from_index
        nearest = ndimage.affine_transform(
            label_map.values,
            label_from_box,
            output_shape=box.values.shape,
            order=0,
            mode="grid-constant",
        )
        near = ndimage.maximum_filter(
            nearest == label, 2 * np.round(_CORTEX_MM / box.spacing + 0.01).astype(int) + 1
        )
        return sides, near & ((nearest == label) | (nearest == 0))
