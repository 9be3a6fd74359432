"""A run on disk: a zip file of its settings, as JSON, and the engine's state, as CBOR."""

import json
import zipfile
from typing import Any

from swarmfit._output import PathLike, replacing

FORMAT = {"format": "swarmfit-checkpoint", "version": 1}


def write(path: PathLike, header: dict[str, Any], engine: bytes) -> None:
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr("run.json", json.dumps(FORMAT | header))
        archive.writestr("engine.cbor", engine)


def read(path: PathLike) -> tuple[dict[str, Any], bytes]:
    try:
        with zipfile.ZipFile(path) as archive:
            header, engine = json.loads(archive.read("run.json")), archive.read("engine.cbor")
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise ValueError(f"{path}: it is not a swarmfit checkpoint, or it is damaged") from error
    require_known(header, str(path))
    return {key: value for key, value in header.items() if key not in FORMAT}, engine


def require_known(header: dict[str, Any], name: str) -> None:
    if header.get("version") != FORMAT["version"]:
        raise ValueError(
            f"{name} has format version {header.get('version')}: it needs a newer swarmfit"
        )
