"""A trained classifier, and its file."""

import dataclasses
import functools
import json
import timeit
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import safetensors
import safetensors.torch
import torch

from swarmfit._arrays import Floats
from swarmfit._formats import Format
from swarmfit._input import existing, naming
from swarmfit._output import PathLike, as_json, replacing
from swarmfit.mri.augmentation import as_input
from swarmfit.mri.folders import PARTS
from swarmfit.mri.images import Preprocessing, image_files, read_images
from swarmfit.mri.network import Architecture, Network, logits_of
from swarmfit.mri.report import Point, Report, Scores

Images: TypeAlias = PathLike | Iterable[PathLike]
"""Files; a folder stands for the images in and below it, in the order of their names."""

_FORMAT = Format("classifier", 1)
_FILES_AT_ONCE, _TIMED_PIXELS = 1024, 2**18


@dataclass(eq=False)
class Model:
    """It predicts on the CPU, in float32.

    Attributes:
        classes: The names of the class folders, in the order of `predict_proba`'s columns.
        roles: For a hash of each file that it was made from: 0 for training, 1 validation, 2 test.
        report: From its training.
    """

    network: Network = field(repr=False)
    classes: list[str]
    preprocessing: Preprocessing
    roles: dict[int, int] = field(repr=False)
    report: Report = field(init=False, repr=False)

    @functools.cached_property
    def fused(self) -> Network:
        return self.network.fused()

    def predict(self, images: Images) -> list[str]:
        return [self.classes[index] for index in self.predict_proba(images).argmax(axis=1)]

    def predict_proba(self, images: Images) -> Floats:
        """(images, classes)."""
        files = image_files(images)
        parts = (files[n : n + _FILES_AT_ONCE] for n in range(0, len(files) or 1, _FILES_AT_ONCE))
        return np.concatenate([self.probabilities(self.pixels(part)) for part in parts])

    def preprocess(self, images: Images) -> Floats:
        """The input of the network, and of its ONNX export: float32 (images, 1, size, size)."""
        return as_input(self.pixels(images)).numpy()

    def pixels(self, images: Images) -> torch.Tensor:
        size = self.preprocessing.size
        pixels = read_images(image_files(images), lambda grey, _: self.preprocessing(grey))
        return torch.from_numpy(np.array(pixels, np.uint8)).view(-1, size, size)

    @torch.no_grad()
    def probabilities(self, pixels: torch.Tensor) -> Floats:
        return logits_of(self.fused, pixels).softmax(dim=1).numpy()

    def costs(self) -> dict[str, Any]:
        """Its size, and the network's milliseconds for an image: alone, and in a batch."""
        state, size = self.network.state_dict().values(), self.preprocessing.size
        pixels = torch.full((max(2, _TIMED_PIXELS // size**2), size, size), 128, dtype=torch.uint8)

        def least(count: int, repeats: int) -> float:
            times = timeit.repeat(
                lambda: self.probabilities(pixels[:count]), number=1, repeat=repeats
            )
            return 1e3 * min(times) / count

        return {
            "values": self.network.architecture.values,
            "nonzero": sum(int(each.count_nonzero()) for each in state if each.ndim),
            "megabytes": sum(each.nbytes for each in state) / 2**20,
            "latency_ms": least(1, 10),
            "batched_ms": least(len(pixels), 3),
        }

    def description(self) -> dict[str, Any]:
        return _FORMAT.stamp | {
            "classes": self.classes,
            "preprocessing": dataclasses.asdict(self.preprocessing),
        }

    def save(self, path: PathLike) -> None:
        """One safetensors file, with the classes, the preprocessing and the report."""
        header = self.description() | {
            "architecture": dataclasses.asdict(self.network.architecture),
            "report": dataclasses.asdict(dataclasses.replace(self.report, curves=[])),
        }
        tensors = {name: each.contiguous() for name, each in self.network.state_dict().items()}
        # As text, these would be a fifth of a compressed model's file.
        for part in PARTS:
            hashes = [each for each, role in self.roles.items() if role == part]
            tensors[f"files.{part.name.lower()}"] = torch.tensor(hashes, dtype=torch.int64)
        for name in Point._fields:
            tensors[f"curves.{name}"] = torch.tensor([row[name] for row in self.report.curves])
        with replacing(path) as draft:
            draft.write_bytes(safetensors.torch.save(tensors, {"swarmfit": as_json(header)}))

    def export_onnx(self, path: PathLike) -> None:
        """From "images", as `preprocess` gives them, to "probabilities"."""
        from swarmfit.mri.export import export_onnx

        export_onnx(path, self.fused, self.preprocessing.size, self.description())


def load(path: PathLike) -> Model:
    with naming(file := existing(path)):
        try:
            with safetensors.safe_open(file, "pt") as opened:
                header = _FORMAT.opened(json.loads((opened.metadata() or {}).get("swarmfit", "0")))
            tensors = safetensors.torch.load(file.read_bytes())
            roles = {
                each: int(part)
                for part in PARTS
                for each in tensors.pop(f"files.{part.name.lower()}").tolist()
            }
            columns = [tensors.pop(f"curves.{name}").tolist() for name in Point._fields]
            network = Network(Architecture(**header["architecture"]))
            network.load_state_dict(tensors)
        except (safetensors.SafetensorError, RuntimeError, OSError) as error:
            raise ValueError("it is not a swarmfit classifier, or it is damaged") from error
        model = Model(
            network.eval(), header["classes"], Preprocessing(**header["preprocessing"]), roles
        )
        model.report = Report(
            **header["report"]
            | {
                "test": Scores(**header["report"]["test"]),
                "curves": [Point(*row)._asdict() for row in zip(*columns, strict=True)],
            }
        )
        return model
