"""The classifier on the real scans, with the leak-free split: about 20 minutes."""

import functools
import json
import subprocess
import sys
import time
import timeit

import numpy as np
import onnxruntime
import pytest
import torch
from swarmfit import mri
from swarmfit._tables import as_table

SEEDS = range(3)


@pytest.fixture(scope="module")
def raw(data):
    return data / "mri/Raw"


@functools.cache
def trained(raw, seed, method="hybrid"):
    return mri.train(raw, method=method, rng=seed)


def show(title, accuracies, more=""):
    print(f"\n{title}: {np.mean(accuracies):.1%} {np.round(accuracies, 3)} {more}")


def test_the_whole_command_in_30_seconds(raw, tmp_path):
    accuracies, times = [], []
    for seed in SEEDS:
        options = f"--seconds 22 --rng {seed} --json -o".split()
        began = time.perf_counter()
        printed = subprocess.check_output(
            [sys.executable, "-m", "swarmfit", "train", raw, *options, tmp_path / "m"],
            stderr=subprocess.DEVNULL,
        )
        times.append(time.perf_counter() - began)
        accuracies.append(json.loads(printed)["test"]["accuracy"])
    show("--seconds 22", accuracies, f"in {np.round(times, 1)} s")
    assert min(accuracies) > 0.7517


@pytest.mark.parametrize("method", ["hybrid", "adam", "pso"])
def test_a_minute(raw, method):
    reports = [trained(raw, seed, method).report for seed in SEEDS]
    validation = np.mean([report.curves[-1]["validation_accuracy"] for report in reports])
    show(
        method,
        [report.accuracy for report in reports],
        f"validation {validation:.1%} {reports[-1].costs}",
    )


def milliseconds(model, folder):
    """For an image: in torch, in a batch and alone, and in ONNX Runtime alone."""
    size = model.preprocessing.size
    pixels = torch.randint(256, (256, size, size), dtype=torch.uint8)
    model.export_onnx(folder / "model.onnx")
    session, image = (
        onnxruntime.InferenceSession(folder / "model.onnx"),
        pixels[:1, None].numpy() / np.float32(255),
    )
    calls = {
        "batched": (lambda: model.probabilities(pixels), 256),
        "alone": (lambda: model.probabilities(pixels[:1]), 1),
        "onnx": (lambda: session.run(None, {"images": image}), 1),
    }
    return {
        name: 1e3 * np.median(timeit.repeat(call, number=1, repeat=20 + 500 // count)) / count
        for name, (call, count) in calls.items()
    }


@pytest.mark.parametrize("method", ["swarm", "uniform", "velocity", "magnitude"])
def test_compression(raw, method, tmp_path):
    seconds = 60 if method in ("swarm", "uniform") else 20
    models = [trained(raw, seed, "hybrid") for seed in SEEDS]
    small = [mri.compress(model, raw, method=method, seconds=seconds, rng=0) for model in models]
    show(
        method,
        [each.report.accuracy for each in small],
        [each.report.settings["widths"] for each in small],
    )
    rows = []
    for model in (models[0], small[0]):
        model.save(tmp_path / "model")
        sizes = {
            "file_kb": (tmp_path / "model").stat().st_size // 1024,
            "side": model.preprocessing.size,
        }
        rows.append(model.costs() | sizes | milliseconds(model, tmp_path))
    print(as_table(rows))
