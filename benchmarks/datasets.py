"""The public face sets, found through FACESCALE_DATASETS, and large inputs made from them."""

import functools
import io
import os
import tarfile
from pathlib import Path

import numpy as np
from PIL import Image


def archive(name):
    return Path(os.environ["FACESCALE_DATASETS"]) / f"{name}.tar.xz"


@functools.cache
def load(name, size=None):
    """A set's images (face, y, x) and labels, in sorted order of their paths. Read without facescale."""
    with tarfile.open(archive(name), "r|xz") as tar:
        files = {member.name: tar.extractfile(member).read() for member in tar if member.name.endswith(".pgm")}
    paths = sorted(files)
    images = [Image.open(io.BytesIO(files[path])) for path in paths]
    labels = [Path(path).stem[:-5] if name == "lfwcrop" else Path(path).parent.name for path in paths]
    return np.stack([image.resize(size, Image.LANCZOS) if size else image for image in images]), np.array(labels)


def varied(images, rows, seed):
    """These rows of `images`, each with its own shift, gain and noise, so that no two are equal."""
    random = np.random.default_rng(seed)
    height, width = images.shape[1:]
    padded = np.pad(images[rows], [(0, 0), (2, 2), (2, 2)], "edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (height, width), axis=(1, 2))
    shifted = windows[np.arange(len(rows)), *random.integers(0, 5, (2, len(rows)))]
    gains = random.uniform(0.85, 1.15, (len(rows), 1, 1)).astype(np.float32)
    return (shifted * gains + random.integers(-5, 6, shifted.shape, np.int8)).clip(0, 255).astype(np.uint8)
