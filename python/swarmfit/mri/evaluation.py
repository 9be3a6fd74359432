"""Scoring a model on images that it has not seen."""

import numpy as np
import torch

from swarmfit._arrays import Bools
from swarmfit._output import PathLike
from swarmfit.mri.data import Data
from swarmfit.mri.folders import Part
from swarmfit.mri.groups import Groups
from swarmfit.mri.model import Model
from swarmfit.mri.report import Report, Scores


def evaluate(
    model: Model, folder: PathLike, *, groups: Groups | None = None, include_seen: bool = False
) -> Report:
    """Scores a model on a folder of class folders.

    The files that it was trained or validated on are left out, with their twins and siblings, unless
    `include_seen`. On its own training folder, that leaves its test images.
    """
    data = Data.read(folder, model.preprocessing, groups)
    known = data.known_parts(model.roles)
    is_seen = np.isin(known, (Part.TRAIN, Part.VALIDATION))
    is_tainted = np.isin(data.groups, data.groups[is_seen]) & (known != Part.TEST)
    is_scored = ~is_tainted | include_seen
    if not is_scored.any():
        raise ValueError(
            f"the model was made from all images in {folder}, or from their twins: give other images,"
            " or ask to include those seen"
        )
    split = {
        "test": int(is_scored.sum()),
        "left_out": int((~is_scored).sum()),
        "leaking": int((is_scored & is_tainted).sum()),
    }
    return Report(scores_of(model, data, is_scored), split, model.costs())


def scores_of(model: Model, data: Data, chosen: Bools) -> Scores:
    labels = data.labels_among(model.classes)[chosen]
    return Scores.of(
        model.classes,
        labels,
        model.probabilities(data.pixels[torch.from_numpy(chosen)]).argmax(axis=1),
    )
