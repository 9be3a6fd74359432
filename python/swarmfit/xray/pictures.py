"""Pictures of a registration."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from swarmfit._arrays import Bools, Floats
from swarmfit._figures import new_figure, save_figure
from swarmfit._output import PathLike
from swarmfit.xray.camera import Camera
from swarmfit.xray.geometry import box_around, box_within, facing, millimetres_per_pixel
from swarmfit.xray.registration import masks
from swarmfit.xray.registration.moving import MovingVolume
from swarmfit.xray.registration.resampling import Resampler
from swarmfit.xray.registration.result import Polarity, Registration
from swarmfit.xray.view import View, as_views
from swarmfit.xray.volume import Volume

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SIDE = 512


class Painter:
    """Draws the part of a view that shows the CT, beside the CT at any poses. Masked pixels stay black."""

    def __init__(self, volume: Volume, view: View, polarity: Polarity, after: Camera) -> None:
        self._moving = MovingVolume.of(volume)
        shape = after.shape
        matrices = facing(np.array([(view.camera or after).matrix, after.matrix]), volume.center)
        generous = volume.center + 1.5 * (volume.corners - volume.center)
        box = box_within(box_around(matrices, generous, margin=16), shape)
        self._shrink = Resampler.covering(shape, box, max(1, np.ptp(box, axis=1).max() / _SIDE))
        kept = np.ones(shape, bool) if view.mask is None else view.mask
        share = self._shrink(kept.astype(np.float32))
        self._kept = share > 0.5
        image = self._shrink(np.where(kept, view.image, 0)) / (share + 1e-6)
        lit = self._kept & ~masks.grown(masks.saturated(image, self._kept), 2)
        edges = masks.instrument_edges(image, lit)
        self._field = lit & ~masks.grown(masks.collimator(image, lit & ~edges), 7)
        self._xray = _stretched(image, self._field) * self._kept
        self._detail = _detail(-image if polarity == "bone-dark" else image, self._field)

    def rows(self, cameras: Mapping[str, Camera], points: Floats | None = None) -> "Figure":
        """For each titled camera: the X-ray, the DRR, and the DRR in red over the X-ray in cyan."""
        rows, columns = self._kept.shape
        height = float(np.clip(4 * rows / columns, 2, 8)) + 0.35
        figure = new_figure(12, height * len(cameras))
        figure.subplots_adjust(
            0.005, 0.005, 0.995, 1 - 0.33 / height / len(cameras), 0.02, 0.35 / height
        )
        for axes, (title, camera) in zip(
            figure.subplots(len(cameras), 3, squeeze=False), cameras.items(), strict=True
        ):
            center = self._moving.volume.center
            small = camera.resampled(self._shrink.new_from_old, (rows, columns))
            matrix = facing(small.matrix, center)
            renderer = self._moving.renderer(
                float(millimetres_per_pixel(matrix, center)), soft_tissue=0.25
            )
            drr = renderer.render(matrix[None], small.shape)[0]
            drr = small.distortion.applied(drr) if small.distortion else drr
            overlay = np.dstack([_detail(drr, self._field), self._detail, self._detail])
            panels = {
                "X-ray": self._xray,
                f"DRR, {title}": _stretched(drr, self._field),
                f"DRR (red) and X-ray (cyan), {title}": overlay,
            }
            for axis, (name, image) in zip(axes, panels.items(), strict=True):
                axis.imshow(image, cmap="gray", vmin=0, vmax=1)
                axis.set_title(name, parse_math=False)
                axis.set_axis_off()
            if points is not None:
                axes[0].autoscale(False)
                axes[0].plot(*small.project(points).T, "+", color="yellow", markersize=10)
        return figure


def save_overlay(
    path: PathLike, volume: Volume, view: View, found: Registration, index: int = 0
) -> None:
    """Writes a picture of view number `index`: X-ray, DRR and their overlay, before and after."""
    (view,), after = as_views(view, volume.center), found.cameras[index]
    save_figure(
        path,
        Painter(volume, view, found.polarities[index], after).rows(before_and_after(view, after)),
    )


def before_and_after(view: View, after: Camera) -> dict[str, Camera]:
    return {"before": view.camera, "after": after} if view.camera else {"found": after}


def convergence(found: Registration) -> "Figure":
    figure = new_figure(12, 3.6)
    axis = figure.add_axes((0.06, 0.14, 0.68, 0.82))
    for stage in dict.fromkeys(step.stage for step in found.history):
        points = [(step.evaluations, step.score) for step in found.history if step.stage == stage]
        axis.plot(*np.transpose(points), "o", markersize=4, label=stage)
    axis.set(xlabel="Poses scored", ylabel="Best score, on the stage's own scale")
    axis.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
    return figure


def _stretched(image: Floats, kept: Bools) -> Floats:
    low, high = np.percentile(image[kept] if kept.any() else image, [0.5, 99.5])
    return np.clip((image - low) / (high - low + 1e-20), 0, 1)


def _detail(image: Floats, kept: Bools) -> Floats:
    """The image less its surroundings, at an even contrast, so that two unlike images compare."""

    def blurred(values: Floats, sigma: float) -> Floats:
        return ndimage.gaussian_filter(values * kept, sigma) / (
            ndimage.gaussian_filter(kept * 1.0, sigma) + 1e-6
        )

    detail = (blurred(image, 1) - blurred(image, 9)) * kept
    contrast = blurred(np.abs(detail), 30) + 0.5 * np.abs(detail).mean() + 1e-20
    return np.clip(0.45 + 0.2 * detail / contrast, 0, 1) * kept
