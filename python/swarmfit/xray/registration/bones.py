"""A pose for each bone."""

from collections.abc import Iterable

import numpy as np
from scipy import ndimage

from swarmfit._arrays import Floats, Seed
from swarmfit.optimize.strategy import Strategy
from swarmfit.xray.geometry import transform_points
from swarmfit.xray.registration.anatomy import Anatomy
from swarmfit.xray.registration.registrar import Registrar, make_problem
from swarmfit.xray.registration.result import Registration, Verdict
from swarmfit.xray.registration.search import Progress
from swarmfit.xray.renderers import Device
from swarmfit.xray.sight import OutOfSightError
from swarmfit.xray.similarity import Metric
from swarmfit.xray.view import View, as_views
from swarmfit.xray.volume import AIR_HU, Labels, Volume

# Labels often stop short of the cortex, which draws most of a bone's edges.
_CORTEX_MM = 1.5


def register_bones(
    volume: Volume,
    label_map: Labels,
    views: View | Iterable[View],
    *,
    labels: Iterable[int],
    max_rotation: float = 20,
    max_translation: float = 50,
    max_bone_rotation: float = 15,
    max_bone_translation: float = 15,
    metric: Metric = "gradient-correlation",
    strategy: Strategy | str = "taiw",
    device: Device = "auto",
    rng: Seed = None,
    progress: Progress | None = None,
) -> dict[int, Registration]:
    """Registers the whole CT, then each of `labels` by itself, from that common fit.

    A bone turns about its own centre, within `max_bone_rotation` and `max_bone_translation` of
    the common fit, or else of the nearest bone that was placed with confidence. The other
    settings are those of `register`.
    """
    listed = as_views(views)
    registrar = Registrar(metric, strategy, rng, progress)
    points = {label: label_map.points(label) for label in labels}
    if not points:
        raise ValueError("labels is empty: name the bones to register")
    bones = {
        label: Anatomy(_cut_out(volume, label_map, label, points[label]), device, single_bone=True)
        for label in points
    }
    centres = {label: points[label].mean(axis=0) for label in points}
    whole = make_problem(Anatomy(volume, device), listed, np.eye(4), max_rotation, max_translation)
    common = registrar.solve(whole)

    def place(label: int, start: Registration) -> Registration:
        try:
            problem = make_problem(
                bones[label],
                listed,
                start.world_from_ct,
                max_bone_rotation,
                max_bone_translation,
                centres[label],
            )
        except OutOfSightError:
            return start.doubted(Verdict.FAILED, "This bone lies outside an X-ray.")
        found = registrar.solve(problem)
        # One vertebra fits its neighbour's shadow too: only the common fit tells which is which.
        if found.verdict == Verdict.CONFIDENT and not _is_anchored(common):
            return found.doubted(
                Verdict.AMBIGUOUS, "The whole CT has no clear fit, so this may be the wrong bone."
            )
        return found

    found = {label: place(label, common) for label in points}
    doubted = {label for label in found if found[label].verdict != Verdict.CONFIDENT}
    while doubted and (
        sure := [label for label in found if found[label].verdict == Verdict.CONFIDENT]
    ):
        _, label, neighbour = min(
            (np.linalg.norm(centres[a] - centres[b]), a, b) for a in doubted for b in sure
        )
        doubted.remove(label)
        found[label] = max(
            found[label], place(label, found[neighbour]), key=lambda result: result.score
        )
    return found


def _is_anchored(common: Registration) -> bool:
    """A bent spine fits loosely, and that is no cause for doubt unless a distant pose fits too."""
    rivals = [
        other
        for other in common.runners_up
        if other.score > 0.85 * common.score and other.distance > 15
    ]
    return common.verdict != Verdict.FAILED and not rivals


def _cut_out(volume: Volume, label_map: Labels, label: int, points: Floats) -> Volume:
    """The CT around one bone, with all else turned to air. The grids are matched in the world."""
    indices = transform_points(np.linalg.inv(volume.world_from_index), points)
    margin = (label_map.spacing.max() + 2 * _CORTEX_MM) / volume.spacing + 1
    starts = np.maximum(indices.min(axis=0) - margin, 0).astype(int)
    ends = np.minimum(indices.max(axis=0) + margin + 1, volume.values.shape).astype(int)
    if (starts >= ends).any():
        raise ValueError(f"label {label} lies outside the CT: the two must share world coordinates")
    box = volume.cropped([slice(*side) for side in zip(starts, ends, strict=True)])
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
    kept = near & ((nearest == label) | (nearest == 0))
    air = AIR_HU if volume.hounsfield else box.values.min()
    return Volume(np.where(kept, box.values, air), box.world_from_index, volume.hounsfield)
