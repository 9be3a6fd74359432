"""A disk that fills up during a write leaves the earlier file whole, and gives an `OSError`."""

import contextlib
import signal

import pytest
import swarmfit as sf
from scans import write_folder
from scenes import phantom, shoot, write_volume
from swarmfit import mri, xray
from swarmfit.cli import run
from swarmfit.tuning import Race, Training

resource = pytest.importorskip("resource")


@contextlib.contextmanager
def room_for(size):
    handler, limits = (
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.fixture(scope="module")
def writers(tmp_path_factory):
    ct, view = phantom()[0], xray.View(shoot().image, shoot().start)
    found, folder = (
        xray.register(ct, view, device="cpu", rng=0),
        write_folder(tmp_path_factory.mktemp("scans")),
    )
    model = mri.train(folder, epochs=1, size=16, width=2, rng=0)
    compared = sf.compare(sf.functions.sphere, runs=2, maxiter=2)
    return {
        "swarm.zip": sf.Swarm([(0, 1)]).save,
        "strategy.json": sf.Strategy.taiw().save,
        "table.csv": compared.save_csv,
        "pose.json": lambda path: xray.save_json(path, found),
        "pose.tfm": lambda path: xray.save_transform(path, found),
        "pose.mat": lambda path: xray.save_transform(path, found),
        "overlay.png": lambda path: xray.save_overlay(path, ct, view, found),
        "report.html": lambda path: xray.save_report(path, ct, view, found),
        "model.safetensors": model.save,
        "training.pt": lambda path: mri.checkpoint.write(path, model.network.state_dict()),
    }


def test_each_writer(writers, tmp_path):
    for name, write in writers.items():
        (path := tmp_path / name).write_text("earlier")
        with pytest.raises(OSError, match=name), room_for(100):
            write(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"] * len(writers)


@pytest.mark.parametrize(
    "name", ["drr.png", "drr.tif", "drr.nii.gz", "drr.jpg", "drr.mha", "drr.nrrd"]
)
def test_the_render_command(name, tmp_path, capsys):
    write_volume(ct := tmp_path / "ct.nii", phantom()[0])
    (path := tmp_path / name).write_text("earlier")
    with room_for(2000):
        status = run(f"render {ct} -c ap --pixel-spacing 1 --device cpu -o {path}".split())
    assert (status, path.read_bytes()) == (1, b"earlier")
    assert name in capsys.readouterr().err


def test_a_campaign_resumes_after_it(tmp_path):
    settings = {"recipe": Race(2000, Training(1, 1)), "particles": 5, "maxiter": 3, "rng": 0}
    with pytest.raises(OSError, match="runs"), room_for(20_000):
        sf.tune(sf.functions.sphere, [(0, 1)], checkpoint=tmp_path / "runs", **settings)
    resumed = sf.tune(sf.functions.sphere, [(0, 1)], checkpoint=tmp_path / "runs", **settings)
    assert resumed.alpha == sf.tune(sf.functions.sphere, [(0, 1)], **settings).alpha
