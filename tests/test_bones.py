"""A bent spine, other bones, and a region."""

import functools

import numpy as np
import pytest
from reference import camera_around
from scenes import bend, phantom, rigid, shoot
from scipy import ndimage
from swarmfit import xray
from swarmfit.xray.registration.labelled import Skeleton
from swarmfit.xray.registration.moving import MovingVolume

CHAIN = range(1, 8)


@functools.cache
def bent():
    return bend(*phantom(), CHAIN, 5, (0.5, 0.7, 0.5))


def displaced(label, motion):
    """The phantom with one vertebra moved, and each one's motion."""
    ct, labels = phantom()
    back = np.linalg.inv(motion @ ct.world_from_index) @ ct.world_from_index
    bone = ndimage.binary_dilation(labels.values == label)
    moved = ndimage.affine_transform(np.where(bone, ct.values - 45.0, 0), back, order=1)
    body = xray.Volume(np.where(bone, 45, ct.values) + moved, ct.world_from_index)
    return body, {other: motion if other == label else np.eye(4) for other in CHAIN}


def assert_placed(found, shots, motions, within=0.5):
    for label, bone in found.items():
        assert bone.verdict == "confident", (label, bone.reason)
        for shot, camera in zip(shots, bone.cameras, strict=True):
            true = shot.true.moved(motions[label])
            assert xray.pose_error(true, camera, phantom()[1].points(label)[::50]).across < within


@pytest.mark.parametrize("cameras", ["none", "exact", "none none", "exact none"])
def test_a_bent_spine_is_placed_with_any_cameras(cameras):
    (body, motions), kinds = bent(), cameras.split()
    shots = [shoot(angles, body=body) for angles in [(20, 5, 40), (100, -5, 0)][: len(kinds)]]
    views = [
        shot.view if kind == "exact" else xray.View(shot.image)
        for shot, kind in zip(shots, kinds, strict=True)
    ]
    found = xray.register_bones(*phantom(), views, labels=[5, 3, 4], rng=0)
    assert list(found) == [5, 3, 4]
    assert_placed(found, shots, motions)


def test_rough_cameras_that_are_right_give_the_bones_depths():
    body, motions = bent()
    shots = [shoot(angles, body=body) for angles in [(0, 0, 0), (85, 0, 0)]]
    views = [xray.View(shot.image, shot.start, exact=False) for shot in shots]
    found = xray.register_bones(*phantom(), views, labels=[3, 4], rng=0)[4]
    assert found.world_from_ct == pytest.approx(
        rigid((6, -8, 5), (12, -15, 22)) @ motions[4], abs=0.4
    )


def test_a_hidden_vertebra_is_carried_by_the_rest_and_doubted():
    (body, motions), points = bent(), phantom()[1].points(4)
    shot = shoot((90, 0, 0), body=body)
    true, mask = shot.true.moved(motions[4]), np.ones(shot.image.shape, bool)
    mask[tuple(true.project(points).round().astype(int).T[::-1])] = False
    view = xray.View(
        shot.image, shot.start, ndimage.binary_erosion(mask, iterations=4, border_value=1)
    )
    found = xray.register_bones(*phantom(), view, labels=[4], rng=0)[4]
    assert xray.pose_error(true, found.cameras[0], points).across < 1.5


def test_a_vertebra_that_has_slipped_is_found():
    body, motions = displaced(4, rigid([0, 6, 0], [4, -9, 0], phantom()[1].center_of(4)))
    shots = [shoot(angles, body=body, screws=False) for angles in [(0, 0, 0), (85, 0, 0)]]
    found = xray.register_bones(*phantom(), [shot.view for shot in shots], labels=[3, 4, 5], rng=0)
    assert_placed(found, shots, motions)
    tight = xray.register_bones(
        *phantom(), [s.view for s in shots], labels=[4], max_bone_translation=4, rng=0
    )
    assert "max_bone_translation" in tight[4].reason


def test_a_region_follows_its_own_part(spine):
    center = phantom()[1].center_of(4)
    body, motions = displaced(4, rigid([4, 0, 3], [6, -7, 0], center))
    shots = [shoot(angles, body=body, screws=False) for angles in [(0, 0, 0), (85, 0, 0)]]
    found = xray.register(
        spine, [shot.view for shot in shots], region=xray.Region(center, 25), rng=0
    )
    assert_placed({4: found}, shots, motions, within=1)
    assert found.center == pytest.approx(center, abs=0.1)


def test_identical_vertebrae_get_no_confident_label(spine):
    tiled = [np.tile(grid.values[80:104], (12, 1, 1)) for grid in phantom()]
    numbers = (tiled[1] == 4) * (1 + np.arange(288) // 24)[:, None, None]
    place = rigid([0, 0, 0], [0, 0, -90]) @ spine.world_from_index
    ct, labels = xray.Volume(tiled[0], place), xray.Labels(numbers, place)
    found = xray.register_bones(ct, labels, shoot((80, 0, 0), body=ct).view, labels=[6, 7], rng=0)
    assert "confident" not in [bone.verdict for bone in found.values()]
    assert any("wrong one" in bone.reason for bone in found.values())


@pytest.mark.parametrize("fault", ["flipped", "wheeled", "noise"])
def test_a_chain_does_not_bend_to_hide_a_fault(fault):
    front, side = shoot(), shoot((80, 0, 0))
    views = {
        "flipped": [xray.View(front.image[:, ::-1], front.start)],
        "wheeled": [
            front.view,
            xray.View(side.image, side.start.moved(rigid([0, 0, 0], [0, 0, 6]))),
        ],
        "noise": [xray.View(np.random.default_rng(0).random((320, 320)), front.start)],
    }[fault]
    found = xray.register_bones(*phantom(), views, labels=[3, 4], rng=0)
    assert "confident" not in [bone.verdict for bone in found.values()]


def test_a_bone_outside_the_xray_fails(spine):
    camera = camera_around(phantom()[1].center_of(2), (80, 0, 0), (256, 256), 200)
    view = xray.View(xray.simulate_radiograph(xray.render(spine, camera)[0], camera, rng=0), camera)
    found = xray.register_bones(*phantom(), view, labels=[2, 7], rng=0)
    assert [bone.verdict for bone in found.values()] == ["confident", "failed"]
    assert list(xray.register_bones(*phantom(), view, rng=0)) == [1, 2, 3]


def test_another_metric_moves_the_bones_a_little():
    shot = shoot(screws=False)
    found = xray.register_bones(
        *phantom(), shot.view, labels=[4], metric="gradient-orientation", rng=0
    )
    assert shot.error(found[4]).across < 1


@pytest.mark.parametrize(
    ("folder", "wanted"),
    [("chest", range(29, 45)), ("lumbar", range(26, 34)), ("verse012", range(22, 16, -1))],
)
def test_the_vertebrae_are_told_from_ribs_and_organs_whatever_their_numbers(data, folder, wanted):
    ct, labels = (
        read(data / "ct" / folder / f"{name}.nii.gz")
        for read, name in [(xray.read_volume, "ct"), (xray.read_labels, "labels")]
    )
    numbers = np.r_[0, 1 + np.random.default_rng(0).permutation(200)].astype(np.uint8)
    found = Skeleton(MovingVolume(ct), xray.Labels(numbers[labels.values], labels.world_from_index))
    assert found.vertebrae[: len(wanted)] == numbers[wanted].tolist()
    assert len(found.vertebrae) <= len(wanted) + 1


def test_a_map_with_no_vertebra_needs_labels(spine):
    block = xray.Labels(np.pad(np.ones((20, 20, 20)), 70), spine.world_from_index)
    with pytest.raises(ValueError, match="name the bones"):
        xray.register_bones(spine, block, shoot().view)
