"""A training on disk, between two rounds."""

import pickle
from typing import Any

import torch

from swarmfit._formats import Format
from swarmfit._input import existing, naming
from swarmfit._output import PathLike, replacing

_FORMAT = Format("training", 1)


def write(path: PathLike, state: dict[str, Any]) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        torch.save(_FORMAT.stamp | state, file)


def read(path: PathLike) -> dict[str, Any]:
    with naming(file := existing(path)):
        try:
            return _FORMAT.opened(torch.load(file, "cpu", weights_only=True))
        except (
            RuntimeError,
            pickle.UnpicklingError,
            EOFError,
            OSError,
            IndexError,
            KeyError,
        ) as error:
            raise ValueError("it is not a swarmfit training, or it is damaged") from error
