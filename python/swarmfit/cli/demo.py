from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from swarmfit import xray
from swarmfit.cli.terminal import AsJson, print_json, showing_progress
from swarmfit.xray.renderers import Device


def demo(
    *,
    output: Path = Path("swarmfit-demo.png"),
    device: Device = "auto",
    rng: int = 0,
    as_json: AsJson = False,
) -> int:
    """Register a made-up spine to a noisy X-ray with screws, taken at a hidden pose.

    Args:
        output: The picture to write.
        device: Where to render.
        rng: The seed of the hidden pose, the noise and the search.
    """
    generator = np.random.default_rng(rng)
    ct, labels = xray.spine_phantom()
    guess = xray.Camera.aimed("ap", labels.center_of(4), shape=(448, 448), pixel_spacing=0.65)
    hidden = np.eye(4)
    hidden[:3, :3] = Rotation.from_rotvec(generator.uniform(-15, 15, 3), degrees=True).as_matrix()
    hidden[:3, 3] = generator.uniform(-30, 30, 3)
    true = guess.moved(hidden)
    screws = [
        xray.Rod(
            labels.center_of(level) + np.array([20 * side, 36, 5]),
            labels.center_of(level) + np.array([7 * side, -16, 3]),
            2.8,
            0.1,
        )
        for level in (3, 4)
        for side in (-1, 1)
    ]
    image = xray.simulate_radiograph(xray.render(ct, true, "cpu")[0], true, screws, rng=generator)

    view = xray.View(image, guess)
    with showing_progress() as progress:
        found = xray.register(ct, view, device=device, rng=generator, progress=progress)
    xray.save_overlay(output, ct, view, found)

    before, after = (
        xray.pose_error(true, camera, labels.points(4)) for camera in (guess, found.cameras[0])
    )
    if as_json:
        errors = {"error_before": before._asdict(), "error_after": after._asdict()}
        print_json(
            {"verdict": found.verdict, "seconds": found.seconds, **errors, "picture": str(output)}
        )
    else:
        print(f"Registered in {found.seconds:.2f} s: {found.verdict}")
        for name, error in (("before", before), ("after", after)):
            print(
                f"True error {name + ':':7} {error.across:5.2f} mm across the beam, {error.along:5.2f} mm along it"
            )
        print(f"Wrote {output}")
    return 4 if found.verdict == xray.Verdict.FAILED else 0
