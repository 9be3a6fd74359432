"""Made-up scans: a textured head with nothing in it, a bright spot, or a bright bar."""

import numpy as np
from PIL import Image
from scipy import ndimage

CLASSES = ["bar", "normal", "spot"]


def scan(kind, seed, side=48):
    rng = np.random.default_rng([seed, CLASSES.index(kind)])
    y, x = (np.indices((side, side)) - side / 2) / (side / 2)
    texture = ndimage.gaussian_filter(rng.normal(size=(side, side)), side / 40)
    image = (90 + 45 * texture / texture.std()).clip(0, 170) * (x**2 + y**2 < 0.95)
    x, y = x - rng.uniform(-0.3, 0.3), y - rng.uniform(-0.3, 0.3)
    image[
        {"bar": (abs(x) < 0.6) & (abs(y) < 0.08), "spot": x**2 + y**2 < 0.08, "normal": x > 9}[kind]
    ] = 255
    return image.astype(np.uint8)


def write(path, pixels, **settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **settings)
    return path


def write_folder(root, seeds=range(12), name="{}.png"):
    for kind in CLASSES:
        for seed in seeds:
            write(root / kind / name.format(seed), scan(kind, seed))
    return root
