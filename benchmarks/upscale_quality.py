"""The PSNR of upscaling and filling, on people whom the prior has not seen.

python -m benchmarks.upscale_quality FOLDER [--sets NAME...]

FOLDER keeps the priors between runs, and takes 0.8 GB. Empty it after a change to training.
"""

import argparse
import io
from pathlib import Path

import numpy as np
from PIL import Image

import facescale as fs
from benchmarks import datasets

FACTORS = {"lfwcrop": (2, 4, 8), "yaleb": (2, 4, 8), "att": (2, 4)}
METHODS = ("paper", "tuned")


def split(name):
    """Training faces and test faces. Every fifth sorted person, from the first, is a test person."""
    images, labels = datasets.load(name)
    tested = np.isin(labels, np.unique(labels)[::5])
    return images[~tested], images[tested]


def prior(folder, name, method):
    path = folder / f"{name}-{method}.zarr"
    return fs.load(path) if path.exists() else fs.train_prior(split(name)[0], path, method=method, quiet=True)


def psnr(images, truth):
    return np.mean(10 * np.log10(255**2 / np.square(np.asarray(images) - truth.astype(float)).mean(axis=(1, 2))))


def averaged(images, factor):
    count, height = images.shape[:2]
    return np.rint(images.reshape(count, height // factor, factor, -1, factor).mean(axis=(2, 4))).astype(np.uint8)


def resized(images, like, kind=Image.BICUBIC):
    return np.stack([Image.fromarray(image).resize(like.shape[:0:-1], kind) for image in images])


def compressed(image):
    Image.fromarray(image).save(data := io.BytesIO(), "JPEG", quality=75)
    return np.asarray(Image.open(data))


def reductions(faces, factor):
    """Small faces as the protocol makes them, and as users have them."""
    small = averaged(faces, factor)
    yield "block average", small
    if factor > 2:
        yield "Lanczos", resized(faces, small, Image.LANCZOS)
        yield "JPEG 75", np.stack([compressed(image) for image in small])
        yield "noise of 3", np.rint(np.random.default_rng(0).normal(small, 3)).clip(0, 255).astype(np.uint8)
        yield "point samples", resized(faces, small, Image.NEAREST)


def masks(height, width):
    """Where faces are visible."""
    down, across = np.mgrid[:height, :width] / np.array([height, width])[:, None, None]
    yield "a band across the eyes", (np.abs(down - 0.3) > 0.1) | (np.abs(across - 0.5) > 0.4)
    yield "the lower half", down < 0.5
    yield "90% of pixels, at random", np.random.default_rng(0).random((height, width)) < 0.1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", choices=FACTORS, default=list(FACTORS))
    arguments = parser.parse_args()
    for name in arguments.sets:
        training, faces = split(name)
        priors = [prior(arguments.folder, name, method) for method in METHODS]
        print(f"| {name} | Input | Bicubic, or the mean face | `paper` | `tuned` |")
        for factor in FACTORS[name]:
            for title, small in reductions(faces, factor):
                results = [resized(small, faces), *(fs.upscale(small, one)["image"] for one in priors)]
                print(f"| {factor}× | {title} |", *(f"{psnr(result, faces):.2f} |" for result in results), flush=True)
        for title, visible in masks(*faces.shape[1:]):
            results = [np.where(visible, faces, training.mean(axis=0).round())]
            results += [fs.fill(faces, one, mask=visible)["image"] for one in priors]
            print(f"| fill | {title} |", *(f"{psnr(result, faces):.2f} |" for result in results), flush=True)


if __name__ == "__main__":
    main()
