"""A run on disk: a zip file of its settings, as JSON, and the engine's state, as CBOR."""

import json
import zipfile
from typing import Any

from swarmfit._formats import Format
from swarmfit._input import existing, naming
from swarmfit._output import PathLike, replacing

FORMAT = Format("checkpoint", 1)


def write(path: PathLike, header: dict[str, Any], engine: bytes) -> None:
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr("run.json", json.dumps(FORMAT.stamp | header))
        archive.writestr("engine.cbor", engine)


def read(path: PathLike) -> tuple[dict[str, Any], bytes]:
    with naming(existing(path)):
        try:
            with zipfile.ZipFile(path) as archive:
                header, engine = json.loads(archive.read("run.json")), archive.read("engine.cbor")
        except (zipfile.BadZipFile, KeyError, ValueError, RuntimeError, EOFError, OSError) as error:
            raise ValueError("it is not a swarmfit checkpoint, or it is damaged") from error
        return FORMAT.opened(header), engine
