import os
import subprocess
import sys
from pathlib import Path

import pytest
import scenes


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "gpu" else "cpu"


@pytest.fixture(scope="session")
def spine():
    return scenes.phantom()[0]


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
