import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import plain_torch
import pytest
import swarmfit as sf
import torch
from PIL import Image
from scans import CLASSES, scan, write, write_folder
from sklearn import metrics
from swarmfit import mri
from swarmfit._output import Pacer
from swarmfit.cli import run
from swarmfit.mri.channels import ByMagnitude, ByRegression
from swarmfit.mri.data import Data
from swarmfit.mri.recipes import PAPER_SWARM

TINY = {"size": 32, "width": 4, "device": "cpu", "rng": 0}
STORED = Path(__file__).parent / "stored"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("scans"), range(60), "patient{}.png")


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("unseen"), range(100, 120))


@pytest.fixture(scope="module")
def model(folder):
    return mri.train(folder, epochs=40, **TINY | {"width": 8})


def weights(model):
    return torch.cat([each.flatten().float() for each in model.network.state_dict().values()])


def test_the_network_is_the_papers():
    ours, plain = mri.Network(mri.Architecture.doubling()), plain_torch.classifier()
    assert sum(each.numel() for each in ours.state_dict().values() if each.ndim) == 1_839_300
    images = torch.rand(6, 1, 38, 38)
    with torch.no_grad():
        ours(images)
        layers = [layer for layer in plain if hasattr(layer, "weight")]
        for theirs, own in zip(
            layers[::2] + layers[1::2], [*ours.layers, *ours.norms], strict=True
        ):
            theirs.load_state_dict(own.state_dict())
        expected = plain.eval()(images.repeat(1, 3, 1, 1))
        torch.testing.assert_close(ours.eval()(images), expected)
        torch.testing.assert_close(ours.fused()(images), expected)


def test_the_default_learns_and_reports(model, unseen, tmp_path):
    files = sorted(unseen.glob("*/*.png"))
    true, predicted = [file.parent.name for file in files], model.predict(files)
    report = mri.evaluate(model, unseen)
    assert report.accuracy == metrics.accuracy_score(true, predicted) > 0.9
    assert report.test.confusion == metrics.confusion_matrix(true, predicted).tolist()
    assert model.predict(unseen) == predicted
    assert model.predict(files[0]) == predicted[:1]
    assert model.predict_proba([]).shape == (0, 3)
    assert model.report.split.items() >= {"train": 144, "validation": 18, "test": 18}.items()
    assert model.report.curves[-2]["diversity"] > 0
    model.report.save_plot(tmp_path / "report.png")
    assert np.asarray(Image.open(tmp_path / "report.png")).std() > 20


def test_scores_by_class_are_scikit_learns():
    true, predicted = np.random.default_rng(0).integers(3, size=(2, 50))
    rows = mri.Scores.of([*CLASSES, "absent"], true, predicted).by_class()
    assert [row["f1"] for row in rows[:3]] == pytest.approx(
        metrics.f1_score(true, predicted, average=None)
    )
    assert rows[-1]["precision"] == pytest.approx(
        metrics.precision_score(true, predicted, average="macro")
    )


def test_evaluating_on_the_training_folder_scores_only_the_test_images(model, folder, tmp_path):
    assert mri.evaluate(model, folder).test == model.report.test
    assert mri.evaluate(model, folder, include_seen=True).split == {
        "test": 180,
        "left_out": 0,
        "leaking": 162,
    }
    data = Data.read(folder, model.preprocessing)
    seen = data.listing.paths[np.argmin(data.known_parts(model.roles))]
    shutil.copy(seen, write(tmp_path / "bar/twin.jpg", Image.open(seen)).with_name("renamed.png"))
    with pytest.raises(ValueError, match="made from all images"):
        mri.evaluate(model, tmp_path)


@pytest.mark.parametrize("method", ["hybrid", "adam", "pso"])
def test_the_test_images_change_no_weight(method, tmp_path):
    for name, seeds in (("a", range(50, 53)), ("b", range(60, 66))):
        write_folder(tmp_path / name / "train")
        write_folder(tmp_path / name / "test", seeds)
    first, second = (mri.train(tmp_path / name, method=method, epochs=8, **TINY) for name in "ab")
    assert torch.equal(weights(first), weights(second))


@pytest.mark.parametrize(
    ("method", "share"), [("hybrid", 0.3), ("hybrid", 0.8), ("adam", 0.5), ("pso", 0.4)]
)
def test_an_interrupted_training_resumes_bit_for_bit(method, share, folder, tmp_path, monkeypatch):
    def interrupt(tick):
        if tick.done > share:
            raise KeyboardInterrupt

    monkeypatch.setattr(Pacer, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(Pacer, "_SHARE", 1e9)
    settings, ticks = TINY | {"method": method, "epochs": 20, "checkpoint": tmp_path / "state"}, []
    with pytest.raises(KeyboardInterrupt):
        mri.train(folder, **settings, progress=interrupt)
    with pytest.raises(ValueError, match=r"other settings \(budget\)"):
        mri.train(folder, **settings | {"epochs": 21})
    resumed = mri.train(folder, **settings | {"rng": None}, progress=ticks.append)
    assert ticks[0].done > share
    assert torch.equal(
        weights(resumed), weights(mri.train(folder, **settings | {"checkpoint": None}))
    )


@pytest.mark.parametrize("strategy", [PAPER_SWARM.replace(inertia=5), "taiw"])
@pytest.mark.parametrize("method", ["pso", "hybrid"])
def test_any_inertia_stays_finite(method, strategy, folder):
    epochs = 200 if method == "pso" else 60
    found = mri.train(
        folder, method=method, strategy=strategy, epochs=epochs, **TINY | {"size": 16}
    )
    assert weights(found).isfinite().all()
    assert np.isfinite(found.predict_proba(folder)).all()


def test_a_swarm_from_given_weights_keeps_their_split_and_their_skill(model, folder):
    state = torch.get_rng_state()
    further = mri.train(folder, recipe="paper", start=model, epochs=15, rng=5)
    assert further.roles == model.roles
    assert further.report.accuracy > 0.8
    assert torch.equal(torch.get_rng_state(), state)


def test_images_that_a_model_has_seen_never_test_one_that_starts_from_it(tmp_path):
    write_folder(tmp_path / "train")
    write_folder(tmp_path / "test", range(11, 14))
    first = mri.train(tmp_path, epochs=1, **TINY)
    assert mri.train(tmp_path, start=first, epochs=1).report.split == first.report.split
    for kind in CLASSES:
        (tmp_path / "train" / kind / "11.png").unlink()
    with pytest.raises(ValueError, match="none of the model's test images"):
        mri.compress(first, tmp_path / "train", speedup=1)


def test_a_budget_too_short_for_a_step_still_gives_a_model(folder):
    assert mri.train(folder, seconds=1e-6, batch_norm=False, **TINY).report.costs["epochs"] > 0


def test_a_new_process_and_onnx_predict_the_same(model, unseen, tmp_path, python):
    model.save(path := tmp_path / "model.safetensors")
    model.export_onnx(tmp_path / "model.onnx")
    expected = model.predict_proba(unseen)
    printed = python(
        f"from swarmfit import mri; print(mri.load({str(path)!r}).predict_proba({str(unseen)!r}).tolist())"
    )
    np.testing.assert_allclose(json.loads(printed), expected, atol=1e-6)
    assert b"MaxPool" in (tmp_path / "model.onnx").read_bytes()
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for count in (1, 60):
        (found,) = session.run(None, {"images": model.preprocess(unseen)[:count]})
        np.testing.assert_allclose(found, expected[:count], atol=1e-5)
    assert json.loads(session.get_modelmeta().custom_metadata_map["swarmfit"])["classes"] == CLASSES
    assert mri.load(path).report.test == model.report.test
    for file in tmp_path.iterdir():
        assert b"patient" not in file.read_bytes()
        assert b".py" not in file.read_bytes()


@pytest.mark.parametrize("kept", [0, 20, -10])
def test_a_cut_model_is_refused_by_name(kept, model, tmp_path):
    model.save(path := tmp_path / "cut.safetensors")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"cut\.safetensors: it is not a swarmfit classifier"):
        mri.load(path)


def test_stored_files_of_version_1_open(tmp_path):
    stored = mri.load(STORED / "classifier-1.safetensors")
    assert (
        stored.predict([write(tmp_path / f"{kind}.png", scan(kind, 999)) for kind in CLASSES])
        == CLASSES
    )
    assert stored.report.split["train"] == len(stored.roles) - 36
    assert mri.checkpoint.read(STORED / "training-1.pt")["swarm"]["steps"] > 0


def test_regression_keeps_more_of_a_network_than_magnitude(model, folder):
    pixels, network = Data.read(folder, model.preprocessing).pixels, model.network
    images, full = pixels[:, None] / 255, network.architecture.widths
    with torch.no_grad():
        expected, errors = network(images), []
        for pruner in (ByRegression(network, pixels), ByMagnitude(network)):
            torch.testing.assert_close(
                pruner.narrowed(full).eval()(images), expected, atol=1e-3, rtol=0
            )
            errors.append(
                (pruner.narrowed([w * 3 // 4 for w in full]).eval()(images) - expected).abs().mean()
            )
    assert errors[0] < errors[1] / 2


@pytest.mark.parametrize("method", ["swarm", "uniform", "velocity", "magnitude"])
def test_compression_meets_its_budget_on_the_same_split(method, model, folder, unseen, tmp_path):
    before = weights(model)
    small = mri.compress(model, folder, method=method, shrink=4, speedup=1, epochs=30, rng=0)
    measure = "megabytes" if method in ("swarm", "uniform") else "nonzero"
    assert model.report.costs[measure] / small.report.costs[measure] == pytest.approx(4.1, abs=0.35)
    assert small.roles == model.roles
    assert torch.equal(weights(model), before)
    small.save(tmp_path / "small")
    assert mri.evaluate(mri.load(tmp_path / "small"), unseen).accuracy > 0.85


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "sgd"}, "unknown method"),
        ({"seconds": 0}, "seconds"),
        ({"size": 8}, "size"),
        ({"device": "tpu"}, "no device"),
        ({"split": "x"}, "unknown split"),
        ({"width": 10**6}, "at most"),
    ],
)
def test_wrong_settings_are_named(settings, message, folder):
    with pytest.raises(ValueError, match=message):
        sf.mri.train(folder, **settings)


def test_the_commands(folder, unseen, tmp_path, monkeypatch, capfd):
    def swarmfit(command):
        status = run(
            [{"FOLDER": str(folder), "UNSEEN": str(unseen)}.get(w, w) for w in command.split()]
        )
        return status, *capfd.readouterr()

    monkeypatch.chdir(tmp_path)
    status, out, err = swarmfit(
        "train FOLDER --epochs 30 --size 32 --width 8 --rng 0 --json --plot p.png"
    )
    assert (status, json.loads(out)["split"]["leaking"]) == (0, 0)
    assert "training: " in err
    assert "patient" not in out
    assert swarmfit("train FOLDER") == (
        1,
        "",
        "swarmfit: model.safetensors exists: name the model's file with --output\n",
    )
    assert "Accuracy" in swarmfit("compress model.safetensors FOLDER --epochs 3 --speedup 1")[1]
    assert (
        json.loads(swarmfit("evaluate model.safetensors UNSEEN --json")[1])["test"]["accuracy"]
        > 0.85
    )
    assert len(swarmfit("predict model.safetensors UNSEEN --csv all.csv")[1].splitlines()) == 60
    assert swarmfit("export compressed.safetensors small.onnx")[:2] == (0, "Wrote small.onnx\n")
    assert (
        swarmfit("predict model.safetensors all.csv")[2]
        == "swarmfit: cannot read all.csv (not an image)\n"
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "all.csv",
        "compressed.safetensors",
        "model.safetensors",
        "p.png",
        "small.onnx",
    ]
    tables = json.loads(swarmfit("reproduce mri UNSEEN --seconds 0.01 --seeds 2 --json")[1])
    assert [title[:7] for title in tables if title.startswith("Table")] == [
        f"Table {n}" for n in range(4, 10)
    ]
