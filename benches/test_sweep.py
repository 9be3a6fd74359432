"""Every public function and command, on a small input and on one ten times the usual size."""

import subprocess
import sys
import time

import numpy as np
import pytest
import scans
import swarmfit as sf
import torch
from PIL import Image
from scenes import rigid, write_volume
from scipy import ndimage
from scipy.optimize import LinearConstraint
from swarmfit import mri, xray
from swarmfit.tuning import Race

pytestmark = pytest.mark.parametrize("large", [False, True], ids=["small", "large"])


def timed(name, call, *arguments, **settings):
    began = time.perf_counter()
    result = call(*arguments, **settings)
    print(f"\n{name:34} {time.perf_counter() - began:8.3f} s", end="")
    return result


def command(line):
    run = [sys.executable, "-m", "swarmfit", *line.split()]
    assert timed(
        f"swarmfit {line.split()[0]}", subprocess.run, run, capture_output=True
    ).returncode in (0, 3)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_optimizer(large):
    """Usual: 30 dimensions, and 40 particles."""
    dimensions, particles = (300, 400) if large else (3, 20)
    box, fun = [(-3, 7)] * dimensions, sf.functions.griewank
    budget = {"maxfev": 1000 * dimensions, "rng": 0}
    timed("minimize, built-in", sf.minimize, fun, box, **budget)
    timed("minimize, Python", sf.minimize, lambda x: x @ x, box, **budget)
    timed("minimize, integers", sf.minimize, fun, box, integrality=True, **budget)
    timed(
        "minimize, constrained",
        sf.minimize,
        fun,
        box,
        constraints=LinearConstraint(np.ones(dimensions), 1, 1),
        **budget,
    )
    timed("minimize, 2 workers", sf.minimize, lambda x: x @ x, box, workers=2, maxiter=50)
    swarm = sf.Swarm(box, strategy="taiw", particles=particles)
    timed("Swarm.save", swarm.save, "run.zip")
    timed("Swarm.load", sf.Swarm.load, "run.zip")
    timed("functions", fun, np.ones((particles * 100, dimensions)))


def test_the_analysis(large):
    """Usual: 100 runs of 4 strategies in 6-D."""
    runs, dimensions = (1000, 60) if large else (10, 3)
    fun, size = sf.functions.rastrigin, {"particles": 100, "maxiter": 100, "rng": 0}
    problem = sf.Problem(fun, [(-4, 6)] * dimensions)
    study = timed("study", sf.study, fun, problem.bounds, runs=10 * runs, **size)
    timed("Study.summary", study.summary)
    found = timed("compare", sf.compare, problem, runs=runs, **size)
    timed("Comparison as text", str, found)
    timed("Comparison.save_plots", found.save_plots, "plots")
    timed(
        "search_volume",
        sf.search_volume,
        sf.Problem(sf.functions.sphere, problem.bounds),
        runs=2,
        rng=0,
    )
    tuned = timed(
        "tune",
        sf.tune,
        fun,
        [(-4, 6)] * 3,
        recipe=Race(300 * runs),
        checkpoint="runs",
        particles=20,
        maxiter=20,
    )
    timed("Tuned.save_map", tuned.save_map, "map.png")
    command(f"compare rastrigin --runs {runs} --particles 100 --csv table.csv")
    command(f"tune rastrigin --budget {30 * runs} --particles 100")


def test_xray(large):
    """Usual: a CT of 256 × 256 × 200, an X-ray of 768², and 10 points."""
    (ct, labels), zoom, side = xray.spine_phantom(), 3 if large else 1, 2430 if large else 256
    grid = ct.world_from_index @ np.diag([*[1 / zoom] * 3, 1])
    ct = timed("Volume", xray.Volume, ndimage.zoom(ct.values, zoom, order=int(large)), grid)
    write_volume("ct.nii.gz", ct)
    write_volume("labels.nii.gz", xray.Labels(ndimage.zoom(labels.values, zoom, order=0), grid))
    ct = timed("read_volume", xray.read_volume, "ct.nii.gz")
    labels = timed("read_labels", xray.read_labels, "labels.nii.gz")
    middle = timed("Labels.center_of", labels.center_of, 4)
    true = xray.Camera.from_c_arm(middle, (side, side), 290 / side, primary=23, secondary=9)
    drr = timed("render", xray.render, ct, true)[0]
    image = timed("simulate_radiograph", xray.simulate_radiograph, drr, true, rng=0)
    Image.fromarray((image / image.max() * 60000).astype(np.uint16)).save("xray.png")
    guess = true.moved(rigid([5, -4, 6], [9, 12, -11], middle))
    np.savetxt("camera.txt", guess.matrix)
    np.savetxt("points.txt", labels.points(4)[: 100 if large else 2])
    view = xray.View(timed("read_radiograph", xray.read_radiograph, "xray.png"), guess)
    points = timed("read_points", xray.read_points, "points.txt")[1]
    timed("PoseObjective", xray.PoseObjective, ct, view)
    found = timed("register", xray.register, ct, view, rng=0)
    timed("register_bones, 2", xray.register_bones, ct, labels, view, labels=[3, 4], rng=0)
    frames = timed("track, 5 frames", xray.track, ct, [view] * 5, rng=0)
    timed("save_json", xray.save_json, "found.json", frames * (200 if large else 1))
    timed("load_json", xray.load_json, "found.json")
    timed(
        "save_projected_points",
        xray.save_projected_points,
        "p.csv",
        frames * (200 if large else 1),
        points,
    )
    timed("save_transform", xray.save_transform, "found.tfm", found)
    timed("save_overlay", xray.save_overlay, "overlay.png", ct, view, found)
    timed("save_report", xray.save_report, "report.html", ct, view, found)
    command("register ct.nii.gz xray.png -c camera.txt --report report.html --rng 0")
    command(f"render ct.nii.gz --shape {side} {side}")
    for line in () if large else ("--help", "info", "demo"):
        command(line)


def test_mri(large, tmp_path):
    """Usual: 1,500 images. Training is timed for a tenth of an epoch, to show what comes around it."""
    folder = scans.write_folder(tmp_path / "scans", range(5000 if large else 20))
    model = timed("train", mri.train, folder, epochs=0.1, rng=0)
    timed("Model.save", model.save, "model")
    timed("load", mri.load, "model")
    timed("predict", model.predict, folder)
    timed("evaluate", mri.evaluate, model, folder)
    timed("compress", mri.compress, model, folder, epochs=0.1)
    timed("Report.save_plot", model.report.save_plot, "report.png")
    timed("export_onnx", model.export_onnx, "model.onnx")
    layer = torch.nn.Linear(*[4300 if large else 30] * 2)
    swarm = timed("WeightSwarm", sf.nn.WeightSwarm, layer)
    timed("WeightSwarm.step, 10", lambda: [swarm.step(lambda: layer.bias.sum()) for _ in range(10)])
    timed("WeightSwarm.diversity", lambda: swarm.diversity)
    command("predict model scans")
    command("evaluate model scans")
    command("train scans --epochs 0.1")
