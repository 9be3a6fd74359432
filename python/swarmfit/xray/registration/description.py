"""A camera in words."""

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.xray.camera import Camera

_SIDES = ("front", "left", "back", "right")
# In degrees. A smaller angle goes unsaid.
_LEAST_ANGLE = 2


def is_mirrored(camera: Camera, seen: Floats) -> bool:
    """Whether the image is the mirror image of what the source sees."""
    return bool(camera.decompose(seen)[0][0, 0] < 0)


def describe(camera: Camera, seen: Floats) -> str:
    """For a camera from the CT's coordinates, with the point `seen` in front.

    >>> describe(Camera.from_c_arm((0, 0, 0), (9, 9), 1, primary=-80, secondary=12), np.zeros(3))
    'from the left, 10° towards the back, 12° cranial, mirrored'
    """
    intrinsics, (right, down, beam), _ = camera.decompose(seen)
    azimuth = np.degrees(np.arctan2(-beam[0], beam[1]))
    side = round(azimuth / 90)
    oblique, tilt = round(azimuth - 90 * side), round(np.degrees(np.arcsin(beam[2].clip(-1, 1))))
    roll = round(np.degrees(np.arctan2(np.sign(intrinsics[0, 0]) * right[2], -down[2])))
    angles = (
        (oblique, f"towards the {_SIDES[(side + np.sign(oblique)) % 4]}"),
        (tilt, "cranial" if tilt > 0 else "caudal"),
        (roll, "turned clockwise" if roll > 0 else "turned anticlockwise"),
    )
    words = [f"{abs(angle)}° {name}" for angle, name in angles if abs(angle) >= _LEAST_ANGLE]
    return ", ".join(
        [f"from the {_SIDES[side % 4]}", *words, *["mirrored"] * is_mirrored(camera, seen)]
    )
