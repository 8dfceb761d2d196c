"""Colour is interpolated, since the eye takes detail from brightness. Planes are (face, 3, y, x)."""

import numpy as np
from PIL import Image

from facescale.kernels.arrays import BoolArray, GreyArray, Size


def enlarged(planes: GreyArray, size: Size) -> GreyArray:
    return np.array([[Image.fromarray(one).resize(size, Image.Resampling.BICUBIC) for one in face] for face in planes])


def filled(planes: GreyArray, visible: BoolArray) -> GreyArray:
    """Each missing pixel becomes the mean of its neighbours, which solves Laplace's equation in the holes."""
    import scipy.sparse
    import scipy.sparse.linalg

    if visible.all():
        return planes
    down, across = (scipy.sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(n, n)) for n in visible.shape)
    links = scipy.sparse.kronsum(across, down, "csr")
    missing, seen = np.flatnonzero(~visible), np.flatnonzero(visible)
    laplacian = (scipy.sparse.diags_array(links.sum(axis=1)) - links).tocsr()[missing]
    solve, rim = scipy.sparse.linalg.factorized(laplacian[:, missing].tocsc()), -laplacian[:, seen]
    result = planes.reshape(-1, visible.size).copy()
    for plane in result:
        plane[missing] = np.rint(solve(rim @ plane[seen]))
    return result.reshape(planes.shape)
