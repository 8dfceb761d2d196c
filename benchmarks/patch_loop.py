"""The peers for upscaling by 4: Pillow's bicubic, and the paper's method as a NumPy loop over patches."""

import numpy as np
from PIL import Image

FACTOR, PATCH, STEP = 4, 16, 8


def bicubic(small):
    size = FACTOR * small.shape[2], FACTOR * small.shape[1]
    return np.stack([np.asarray(Image.fromarray(face).resize(size, Image.BICUBIC)) for face in small])


def _corners(shape):
    downs, acrosses = (sorted({*range(0, side - PATCH, STEP), side - PATCH}) for side in shape)
    return [(y, x) for y in downs for x in acrosses]


def moments(faces):
    """Each patch's S Sᵀ."""
    patches = (faces[:, y : y + PATCH, x : x + PATCH].reshape(len(faces), -1) for y, x in _corners(faces.shape[1:]))
    return np.stack([floats.T @ floats for floats in (patch.astype(float) for patch in patches)])


def upscaler(moments, shape):
    """A function that makes one float32 product for each patch of a chunk of faces."""
    line = np.eye(PATCH // FACTOR).repeat(FACTOR, axis=1) / FACTOR
    averages, covers = np.kron(line, line), np.zeros(shape, np.float32)
    maps = np.linalg.solve(averages @ moments @ averages.T, averages @ moments).astype(np.float32)
    for y, x in _corners(shape):
        covers[y : y + PATCH, x : x + PATCH] += 1

    def upscale(small):
        small, total = small.astype(np.float32), np.zeros((len(small), *shape), np.float32)
        for (y, x), matrix in zip(_corners(shape), maps, strict=True):
            seen = small[:, y // FACTOR : (y + PATCH) // FACTOR, x // FACTOR : (x + PATCH) // FACTOR]
            total[:, y : y + PATCH, x : x + PATCH] += (seen.reshape(len(seen), -1) @ matrix).reshape(-1, PATCH, PATCH)
        return np.rint(total / covers).clip(0, 255).astype(np.uint8)

    return upscale
