import collections
import csv
import shutil

import numpy as np
import pytest
from PIL import Image
from scans import CLASSES, scan, write, write_folder
from swarmfit.mri.data import Data
from swarmfit.mri.folders import Listing, Part
from swarmfit.mri.groups import families, given_groups
from swarmfit.mri.images import Preprocessing, read_scans

SMALL = Preprocessing(32)


def split_of(folder, kind="grouped", seed=0, groups=None):
    data = Data.read(folder, SMALL, groups)
    return data, data.split(kind, np.random.default_rng(seed), {})


def by_name(data, values):
    return {
        f"{path.parent.name}/{path.name}": value
        for path, value in zip(data.listing.paths, values, strict=True)
    }


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "scans")


def hidden_white(pixels):
    shown = np.where(pixels, pixels, 255)
    return Image.fromarray(
        np.dstack([shown, shown, shown, np.where(pixels, 255, 0)]).astype(np.uint8)
    )


def turned_by_exif(pixels):
    image = Image.fromarray(np.rot90(pixels))
    image.getexif()[0x0112] = 6
    return image


FORMS = {
    "rgb.PNG": lambda pixels: Image.fromarray(pixels).convert("RGB"),
    "rgba.png": hidden_white,
    "palette.png": lambda pixels: Image.fromarray(pixels).convert("RGB").quantize(256),
    "16-bit.png": lambda pixels: pixels.astype(np.uint16) * 257,
    "12-bit.TIF": lambda pixels: pixels.astype(np.uint16) * 16,
    "float.tiff": lambda pixels: pixels.astype(np.float32) / 255,
    "größe 脑.bmp": lambda pixels: pixels,
    "exif.png": turned_by_exif,
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_an_image_gives_the_same_input(name, tmp_path):
    pixels = scan("spot", 0, 100)[:, 10:]
    image = FORMS[name](pixels)
    settings = {"exif": image.getexif()} if name == "exif.png" else {}
    plain, other = read_scans(
        [write(tmp_path / "a.png", pixels), write(tmp_path / name, image, **settings)], SMALL
    )
    assert np.abs(plain.pixels.astype(int) - other.pixels).mean() < 0.1


def test_black_and_tiny_images_are_read(tmp_path):
    files = [write(tmp_path / f"{value}.png", np.full((1, 1), value, np.uint8)) for value in (0, 9)]
    assert [each.sketch.max() for each in read_scans(files, SMALL)] == [0, 255]


def test_stray_files_are_passed_over(folder):
    for name in (
        ".DS_Store",
        "spot/.DS_Store",
        "spot/._1.png",
        "spot/Thumbs.db",
        "notes.txt",
        "__MACOSX/bar/x.png",
        ".git/x",
    ):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("x")
    listing = Listing.of(folder)
    assert (listing.classes, len(listing.paths)) == (CLASSES, 36)


def test_every_corrupt_image_is_named(folder):
    whole = write(folder / "bar/cut.jpg", scan("bar", 50)).read_bytes()
    (folder / "bar/cut.jpg").write_bytes(whole[:-200])
    (folder / "spot/empty.png").write_bytes(b"")
    with pytest.raises(ValueError, match=r"cut\.jpg.*empty\.png"):
        split_of(folder)


def test_an_empty_or_tiny_class_is_named(folder):
    (folder / "cyst").mkdir()
    with pytest.raises(ValueError, match="cyst has no"):
        split_of(folder)
    write(folder / "cyst/1.png", scan("spot", 77))
    with pytest.raises(ValueError, match="cyst has too few"):
        split_of(folder)
    with pytest.raises(ValueError, match="a folder of images for each class"):
        split_of(folder / "bar")


def test_copies_twins_and_siblings_stay_on_one_side(folder):
    pixels = scan("spot", 3)
    shutil.copy(folder / "spot/3.png", folder / "bar/mislabelled.png")
    write(folder / "spot/lossy.jpg", pixels, quality=60)
    write(folder / "spot/mirrored.png", Image.fromarray(pixels[:, ::-1] // 2).resize((90, 70)))
    write(folder / "spot/framed.png", np.pad(pixels, 14))
    write(folder / "spot/3_turned.png", np.rot90(pixels))
    family = [
        "spot/3.png",
        "bar/mislabelled.png",
        "spot/lossy.jpg",
        "spot/mirrored.png",
        "spot/framed.png",
        "spot/3_turned.png",
    ]
    for seed in range(8):
        data, parts = split_of(folder, seed=seed)
        assert len({by_name(data, parts)[name] for name in family}) == 1
        assert all(len(set(data.listing.labels[parts == part])) == 3 for part in range(3))
    assert data.describe(parts)["groups"] == 36


@pytest.mark.parametrize(
    "names",
    [
        ("glioma_{}_4711", "glioma_{}_80"),
        ("p{}/a", "p{}/b"),
        ("img ({})", "aug_img ({})"),
        ("M_{}_jpg.rf.ab", "M_{}_jpg.rf.cd"),
    ],
)
def test_siblings_are_known_by_their_names(names, tmp_path):
    for name in names:
        write_folder(tmp_path, name=f"{name}.png")
    assert list(collections.Counter(families(Listing.of(tmp_path))).values()) == [2] * 36


def test_images_that_are_all_alike_can_still_be_split(tmp_path):
    for seed in range(60):
        write(
            tmp_path / CLASSES[seed % 2] / f"{seed}.png",
            scan("spot", 0) // 5 * 4 + scan("normal", seed) // 4,
        )
    data, parts = split_of(tmp_path)
    assert data.twin_correlation > 0.95
    assert np.bincount(parts).tolist() == [48, 6, 6]


def test_the_users_test_folder_is_kept_and_its_twins_are_not_trained_on(tmp_path):
    write_folder(tmp_path / "Training")
    write_folder(tmp_path / "Testing", range(11, 15))
    data, parts = split_of(tmp_path)
    assert ((parts == Part.TEST) == ["Testing" in path.parts for path in data.listing.paths]).all()
    assert {path.name for path in np.array(data.listing.paths)[parts == Part.UNASSIGNED]} == {
        "11.png"
    }
    assert data.describe(parts).items() >= {"left_out": 3, "leaking": 0}.items()
    assert Part.VALIDATION in parts


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{kind}/{n}.png,{patient}\n"),
        ("\ufefffile;patient\r\n", "{kind}\\{n}.png;{patient}\r\n"),
        ("Patient ID\tage\timage\n", "{patient}\t50\tD:/old place/{kind}/{n}.png\n"),
        ("", '"{n}.png" {patient}\n'),
        ("Scans of May,,\n\npatient file,group,patient age\n", "{n}.png,{patient},50\n"),
    ],
)
def test_a_table_of_groups_is_read_as_people_save_it(header, row, folder, tmp_path):
    rows = [row.format(kind=kind, n=n, patient=n // 2) for kind in CLASSES for n in range(12)]
    (tmp_path / "groups.csv").write_bytes("".join([header, *rows]).encode())
    data, parts = split_of(folder, groups=tmp_path / "groups.csv")
    patients = [int(path.stem) // 2 for path in data.listing.paths]
    assert len(set(zip(patients, parts, strict=True))) == data.describe(parts)["groups"] == 6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bar/0.png,a", r"bar.1\.png has no group"),
        ("0.png,a\n0.png,b", "several groups"),
        ("0.png,a,b", "several columns"),
        ("file,group\n0.png,", "line 2"),
    ],
)
def test_an_unclear_table_of_groups_is_refused_by_name(text, message, folder, tmp_path):
    (tmp_path / "groups.csv").write_text(text)
    with pytest.raises(ValueError, match=f"groups.csv: .*{message}"):
        given_groups(Listing.of(folder), tmp_path / "groups.csv")


def test_the_real_duplicates_are_found(data):
    found, parts = split_of(data / "mri/Raw")
    ours, theirs = by_name(found, found.groups), collections.defaultdict(set)
    for row in csv.DictReader((data / "mri/raw-duplicate-groups.csv").read_text().splitlines()):
        theirs[row["group_095"]].add(ours[row["path"].removeprefix("Raw/")])
    assert max(map(len, theirs.values())) == 1
    assert np.bincount(parts) / 1505 == pytest.approx([0.8, 0.1, 0.1], abs=0.005)


def test_the_papers_split_leaks_real_siblings_and_the_default_does_not(data):
    found, grouped = split_of(data / "mri/Augmented")
    parents = np.array([path.name.rpartition("_")[0] for path in found.listing.paths])
    plain = found.split("paper", np.random.default_rng(0), {})
    leaks = [np.isin(parents[parts == 2], parents[parts == 0]).mean() for parts in (grouped, plain)]
    assert leaks == pytest.approx([0, 0.99], abs=0.01)
    assert leaks[0] == 0
