"""A registration that needs no files: the phantom, with screws, at a hidden pose."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from swarmfit._arrays import Floats
from swarmfit.xray.camera import Camera
from swarmfit.xray.phantom import spine_phantom
from swarmfit.xray.render import render
from swarmfit.xray.simulation import Rod, simulate_radiograph
from swarmfit.xray.view import View
from swarmfit.xray.volume import Volume


class Case(NamedTuple):
    """The view has no camera, and `guess` is a rough one. `points` lie on the vertebra that it aims at."""

    ct: Volume
    view: View
    guess: Camera
    true: Camera
    points: Floats


def example_case(generator: np.random.Generator) -> Case:
    ct, labels = spine_phantom()
    guess = Camera.aimed("ap", labels.center_of(4), shape=(448, 448), pixel_spacing=0.65)
    hidden = np.eye(4)
    hidden[:3, :3] = Rotation.from_rotvec(generator.uniform(-15, 15, 3), degrees=True).as_matrix()
    hidden[:3, 3] = generator.uniform(-30, 30, 3)
    true = guess.moved(hidden)
    screws = [
        Rod(
            labels.center_of(level) + np.array([20 * side, 36, 5]),
            labels.center_of(level) + np.array([7 * side, -16, 3]),
            2.8,
            0.1,
        )
        for level in (3, 4)
        for side in (-1, 1)
    ]
    image = simulate_radiograph(render(ct, true, "cpu")[0], true, screws, rng=generator)
    return Case(ct, View(image), guess, true, labels.points(4))
