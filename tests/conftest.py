import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import scenes
from swarmfit import xray


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "gpu" else "cpu"


@pytest.fixture(scope="session")
def spine():
    return scenes.phantom()[0]


@pytest.fixture(scope="session")
def shared_case(data):
    """Reads a case of the real data, by its file and name."""

    def read(file, name):
        cases = json.loads((data / f"cases/{file}.json").read_text())
        case = next(case for case in cases if case["name"] == name)
        images = [xray.read_radiograph(data / "cases" / view["image"]) for view in case["views"]]
        first = case["views"][0]
        return SimpleNamespace(
            ct=xray.read_volume(data / case["volume"], case.get("hounsfield", True)),
            views=[
                xray.View(image, xray.Camera.from_matrix(view["start"], image.shape))
                for image, view in zip(images, case["views"], strict=True)
            ],
            limits=case.get("limits", {}),
            points=case["points"],
            true=xray.Camera.from_matrix(first["true"], images[0].shape)
            if "true" in first
            else None,
            pixels=[view.get("pixels") for view in case["views"]],
            is_impossible=case.get("impossible", False),
        )

    return read


@pytest.fixture(scope="session")
def python():
    """Runs code in a new process, with some variables set, and returns what it printed."""

    def run(code, **variables):
        environment = (
            os.environ
            | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *sys.path])}
            | variables
        )
        done = subprocess.run(
            [sys.executable, "-c", code],
            env=environment,
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
