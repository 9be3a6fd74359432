"""A folder's images in memory, split so that no scan is on two sides."""

import itertools
import warnings
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias, get_args

import numpy as np
import torch

from swarmfit._arrays import Ints
from swarmfit._output import PathLike
from swarmfit.mri.folders import PARTS, Listing, Part
from swarmfit.mri.groups import Groups, families, given_groups, merged
from swarmfit.mri.images import Preprocessing, read_scans
from swarmfit.mri.twins import find_twins

Split: TypeAlias = Literal["grouped", "paper"]
_FOLDS = 10


@dataclass(frozen=True, eq=False)
class Data:
    """For each image: its pixels, the hash of its file, and its group of twins and siblings."""

    listing: Listing
    preprocessing: Preprocessing
    pixels: torch.Tensor
    fingerprints: Ints
    groups: Ints
    twin_correlation: float

    @classmethod
    def read(
        cls, folder: PathLike, preprocessing: Preprocessing, groups: Groups | None = None
    ) -> Self:
        listing = Listing.of(folder)
        related = families(listing) if groups is None else given_groups(listing, groups)
        pixels, sketches, fingerprints = zip(*read_scans(listing.paths, preprocessing), strict=True)
        twins, correlation = find_twins(sketches)
        return cls(
            listing,
            preprocessing,
            torch.from_numpy(np.array(pixels)),
            np.array(fingerprints),
            merged(twins, related, fingerprints),
            correlation,
        )

    def labels_among(self, classes: list[str]) -> Ints:
        """Each image's class, as its place in a model's."""
        if unknown := [name for name in self.listing.classes if name not in classes]:
            raise ValueError(f"the model has no class {unknown[0]}, only {', '.join(classes)}")
        return np.array([classes.index(name) for name in self.listing.classes])[self.listing.labels]

    def require_classes(self, classes: list[str]) -> None:
        if classes != self.listing.classes:
            raise ValueError(
                f"{self.listing.root} must hold the model's classes: {', '.join(classes)}"
            )

    def known_parts(self, roles: dict[int, int]) -> Ints:
        """The part that each image had for a model, whose `roles` go by fingerprint."""
        return np.array([roles.get(each, Part.UNASSIGNED) for each in self.fingerprints.tolist()])

    def split(self, kind: Split, rng: np.random.Generator, roles: dict[int, int]) -> Ints:
        """Each image's `Part`: about 80, 10 and 10% of each class, unless folders or `roles` tell.

        An image that is left unassigned is left out, as the twin of a held-out one.
        """
        if kind not in get_args(Split):
            raise ValueError(f"unknown split {kind!r}: choose from {', '.join(get_args(Split))}")
        classes, labels = self.listing.classes, self.listing.labels
        if len(classes) < 2:
            raise ValueError(f"{self.listing.root} must hold two or more class folders")
        groups = self.groups if kind == "grouped" else np.arange(len(labels))
        known, parts = self.known_parts(roles), self.listing.parts.clip(Part.TRAIN)
        is_known = known != Part.UNASSIGNED
        # What a model has learned from can test none that starts from it, whatever its folder.
        is_bound = np.isin(groups, groups[is_known])
        parts = np.where(is_known, known, np.where(is_bound, Part.TRAIN, parts))
        highest = np.zeros(len(labels), int)
        np.maximum.at(highest, groups, parts)
        parts[(parts < highest[groups]) & ~is_known] = Part.UNASSIGNED
        parts[(known == Part.TEST) & (self.listing.parts == Part.TRAIN)] = Part.UNASSIGNED
        if missing := [part for part in PARTS[1:] if part not in parts]:
            pool = np.flatnonzero((parts == Part.TRAIN) & ~is_bound)
            if is_known.any() and not len(pool):
                raise ValueError(
                    f"{self.listing.root} has none of the model's {missing[-1].name.lower()} images,"
                    " and no new ones: give the whole folder that it was trained on"
                )
            folds = _folds(labels[pool], groups[pool], classes, len(missing), rng)
            for part, fold in zip(missing, folds, strict=True):
                parts[pool[fold]] = part
        if absent := np.setdiff1d(labels, labels[parts == Part.TRAIN]).tolist():
            raise ValueError(f"the class {classes[absent[0]]} has no image to train on")
        return parts

    def describe(self, parts: Ints) -> dict[str, Any]:
        """The sizes of a split, and how many test images have a twin or sibling outside the test."""
        is_test, is_used = parts == Part.TEST, np.isin(parts, PARTS[:2])
        return {
            **{part.name.lower(): int(np.sum(parts == part)) for part in PARTS},
            "left_out": int(np.sum(parts == Part.UNASSIGNED)),
            "groups": len(np.unique(self.groups)),
            "twin_correlation": self.twin_correlation,
            "leaking": int(np.isin(self.groups[is_test], self.groups[is_used]).sum()),
        }


def _folds(
    labels: Ints, groups: Ints, classes: list[str], wanted: int, rng: np.random.Generator
) -> list[Ints]:
    """Stratified tenths, or larger shares of a small set, that leave each class on every side."""
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold  # slow to import

    counts = [len(np.unique(groups[labels == label])) for label in range(len(classes))]
    for folds in (
        range(min(_FOLDS, max(min(counts), wanted + 1)), wanted, -1) if min(counts) > wanted else ()
    ):
        kind = StratifiedKFold if len(np.unique(groups)) == len(groups) else StratifiedGroupKFold
        splitter = kind(folds, shuffle=True, random_state=int(rng.integers(2**31)))
        with warnings.catch_warnings(action="ignore"):
            held = [fold for _, fold in splitter.split(labels, labels, groups)]
        whole = (
            held[n] for n in rng.permutation(folds) if len(set(labels[held[n]])) == len(classes)
        )
        if len(chosen := list(itertools.islice(whole, wanted + 1))) > wanted:
            return chosen[:wanted]
    raise ValueError(
        f"the class {classes[np.argmin(counts)]} has too few images to split: {min(counts)}, with"
        " twins and siblings counted once"
    )
