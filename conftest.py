"""Fixtures for both the tests and the benchmarks."""

import os
from pathlib import Path

import pytest
from swarmfit import xray
from swarmfit.xray.renderers.adapters import adapters


@pytest.fixture(scope="session")
def data():
    if "SWARMFIT_DATA" not in os.environ:
        pytest.skip("SWARMFIT_DATA does not name a folder of real data")
    return Path(os.environ["SWARMFIT_DATA"]).resolve()


@pytest.fixture(scope="session")
def chest(data):
    return xray.read_volume(data / "ct/chest/ct.nii.gz")


@pytest.fixture(scope="session")
def lumbar(data):
    return xray.read_volume(data / "ct/lumbar/ct.nii.gz")


@pytest.fixture(scope="session")
def gpu():
    if not adapters():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "no Vulkan adapter: install lavapipe"
        )
    return "gpu"
