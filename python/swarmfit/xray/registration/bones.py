"""A pose for each bone."""

import contextlib
import time
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy import ndimage

from swarmfit._arrays import Bools, Floats, Seed
from swarmfit.optimize.strategy import StrategyLike
from swarmfit.xray.geometry import transform_points
from swarmfit.xray.registration.moving import MovingVolume
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.registrar import Attempt, Registrar
from swarmfit.xray.registration.result import Registration, Verdict
from swarmfit.xray.registration.search import RIVAL, Progress
from swarmfit.xray.renderers import Device
from swarmfit.xray.sight import OutOfSightError
from swarmfit.xray.similarity import Metric
from swarmfit.xray.view import View, as_views
from swarmfit.xray.volume import Grid, Labels, Volume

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
    strategy: StrategyLike = "taiw",
    device: Device = "auto",
    rng: Seed = None,
    progress: Progress | None = None,
) -> dict[int, Registration]:
    """Registers the whole CT, then each of `labels` by itself, from that common fit.

    A bone turns about its own centre, within `max_bone_rotation` and `max_bone_translation` of
    the common fit, or else of the nearest bone that was placed with confidence. The other
    settings are those of `register`, whose strategy was tuned on whole CTs alone.
    """
    began, listed = time.perf_counter(), as_views(views)
    registrar = Registrar(metric, strategy, rng, progress)
    points = {label: label_map.points(label) for label in labels}
    if not points:
        raise ValueError("labels is empty: name the bones to register")
    whole = MovingVolume(volume, device)
    boxes = {label: _voxels_of(volume, label_map, label, points[label]) for label in points}
    air, rest = volume.values.dtype.type(whole.window.air), volume.values.copy()
    bones = {}
    for label, (box, kept) in boxes.items():
        rest[box][kept] = air
        part = volume.cropped(box)
        bones[label] = MovingVolume(
            Grid(np.where(kept, part.values, air), part.world_from_index),
            device,
            whole.window,
            single_bone=True,
        )
    centres = {label: points[label].mean(axis=0) for label in points}
    common = registrar.solve(Problem.rigid(whole, listed, np.eye(4), max_rotation, max_translation))

    def attempt(label: int, start: Floats, effort: int) -> Attempt:
        problem = Problem.rigid(
            bones[label], listed, start, max_bone_rotation, max_bone_translation, centres[label]
        )
        return registrar.attempt(problem, efforts=[effort])

    placed = {}
    for label in points:
        with contextlib.suppress(OutOfSightError):
            placed[label] = attempt(label, common.world_from_ct, 1)

    others = (
        MovingVolume(Grid(rest, volume.world_from_index), device, whole.window),
        common.world_from_ct,
    )

    def among_the_others(label: int, found: Attempt) -> Attempt:
        neighbours = [
            (bones[other], placed[other].world_from_ct) for other in placed if other != label
        ]
        return found.among([others, *neighbours])

    for label in placed:
        placed[label] = among_the_others(label, placed[label])
    doubted = {label for label in placed if not placed[label].diagnostics.is_confident}
    while doubted:
        label, start = _next_to_retry(doubted, placed, centres)
        doubted.remove(label)
        with contextlib.suppress(OutOfSightError):
            again = among_the_others(label, attempt(label, start, 2))
            placed[label] = max(placed[label], again, key=lambda found: found.diagnostics.scores[0])

    found = dict.fromkeys(
        points, common.doubted(Verdict.FAILED, "This bone lies outside an X-ray.")
    )
    for label in placed:
        placed[label] = among_the_others(label, placed[label])
        found[label] = registrar.conclude(placed[label])
        # One vertebra fits its neighbour's shadow too: only the common fit tells which is which.
        if found[label].verdict == Verdict.CONFIDENT and not _is_anchored(common):
            found[label] = found[label].doubted(
                Verdict.AMBIGUOUS, "The whole CT has no clear fit, so this may be the wrong bone."
            )
    seconds = time.perf_counter() - began
    return {label: replace(bone, seconds=seconds) for label, bone in found.items()}


def _next_to_retry(
    doubted: set[int], placed: dict[int, Attempt], centres: dict[int, Floats]
) -> tuple[int, Floats]:
    """The doubted bone that is nearest to a sure one, and that one's pose; else its own start."""
    sure = [label for label in placed if placed[label].diagnostics.is_confident]
    if not sure:
        return min(doubted), placed[min(doubted)].search.problem.parameterization.guess
    _, label, neighbour = min(
        (np.linalg.norm(centres[a] - centres[b]), a, b) for a in doubted for b in sure
    )
    return label, placed[neighbour].world_from_ct


def _is_anchored(common: Registration) -> bool:
    """A bent spine fits loosely, and that is no cause for doubt unless a distant pose fits too."""
    rivals = [
        other
        for other in common.runners_up
        if other.score > RIVAL * common.score and other.distance > 15
    ]
    return common.verdict != Verdict.FAILED and not rivals


def _voxels_of(
    volume: Volume, label_map: Labels, label: int, points: Floats
) -> tuple[tuple[slice, ...], Bools]:
    """A box of the CT's voxels, and which of them are the bone's. The grids are matched in the world."""
    indices = transform_points(np.linalg.inv(volume.world_from_index), points)
    margin = (label_map.spacing.max() + 2 * _CORTEX_MM) / volume.spacing + 1
    starts = np.maximum(indices.min(axis=0) - margin, 0).astype(int)
    ends = np.minimum(indices.max(axis=0) + margin + 1, volume.values.shape).astype(int)
    if (starts >= ends).any():
        raise ValueError(f"label {label} lies outside the CT: the two must share world coordinates")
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
    kept = near & ((nearest == label) | (nearest == 0))
    return sides, kept
