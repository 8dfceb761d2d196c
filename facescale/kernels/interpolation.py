"""Best points interpolation as published (Nguyen and Peraire, section 3)."""

import numpy as np

from facescale.kernels.arrays import BoolArray, FloatArray, IndexArray, Size
from facescale.kernels.eigenfaces import Eigenfaces

_ITERATIONS = 15
_SETTLED = 1e-3  # a step that gains a smaller share of the objective is the last
_NUDGE = 0.15  # of the mean spacing between pixels: how far a restart begins from the first
_BLURS = (0.25, 0.12, 0)  # of the same spacing. Blurred eigenfaces have fewer local minima, so they lead the way


def least_squares_map(eigenfaces: FloatArray, pixels: IndexArray) -> FloatArray:
    """Return B, which maps the values at `pixels` to eigenface coefficients.

    Equation 13. Shapes: (k, pixel) and (m,) give (k, m).
    """
    seen = eigenfaces[:, pixels]
    return seen if len(pixels) == eigenfaces.shape[1] else np.linalg.pinv(seen.T)  # whole ones are orthonormal


def empirical_pixels(eigenfaces: FloatArray, count: int, allowed: BoolArray) -> IndexArray:
    """Each pixel is where the next eigenface is worst interpolated from the pixels before it.

    Equations 25 to 27. If the eigenfaces run out, the rule
    starts again on the pixels that are left.
    """
    chosen, left = np.empty(0, np.int64), np.flatnonzero(allowed)
    while len(chosen) < count:
        basis = eigenfaces[: count - len(chosen)].take(left, axis=1)
        pivots = np.empty(len(basis), np.int64)
        for step, face in enumerate(basis):
            face -= np.linalg.solve(basis[:step, pivots[:step]].T, face[pivots[:step]]) @ basis[:step]
            error = np.abs(face)
            error[pivots[:step]] = -1
            pivots[step] = error.argmax()
            if error[pivots[step]] < 1e-12:  # nothing is left of this eigenface where pixels are allowed
                face[:], face[pivots[step]] = 0, 1
            face /= face[pivots[step]]
        chosen, left = np.concatenate([chosen, left[pivots]]), np.delete(left, pivots)
    return chosen


def coefficient_error(faces: Eigenfaces, components: int, pixels: IndexArray) -> float:
    """Equation 17: the mean squared error of the coefficients that these pixels give."""
    head = faces.vectors[:components]
    tail = faces.vectors[components:, pixels].T * np.sqrt(faces.variances[components:])
    matrix = least_squares_map(head, pixels)
    # The second term is zero unless the pixels cannot tell the eigenfaces apart.
    lost = (matrix @ head[:, pixels].T - np.eye(components)) ** 2 @ faces.variances[:components]
    return float(((matrix @ tail) ** 2).sum() + lost.sum())


def restart(
    faces: Eigenfaces, components: int, start: IndexArray, allowed: BoolArray, seed: int, index: int
) -> IndexArray:
    """One Levenberg–Marquardt run: from `start` if `index` is 0, or else from near it.

    `allowed` is (y, x). Returns distinct allowed pixels in ascending order, no worse than `start`.
    """
    from scipy.ndimage import gaussian_filter

    (height, width), spacing = allowed.shape, np.sqrt(allowed.sum() / len(start))
    points = np.stack(np.divmod(start, width)).astype(np.float64)
    if index:
        points += np.random.default_rng([seed, index]).normal(0, _NUDGE * spacing, points.shape)
    fields = faces.factor()
    fields[:, :components] = faces.vectors[:components].T
    for blur in _BLURS:
        blurred = gaussian_filter(fields.reshape(height, width, -1), blur * spacing, axes=(0, 1), truncate=2.5)
        points = _minimised(blurred.reshape(fields.shape), components, points, (width, height), allowed)
    found = [np.sort(start), np.sort(nearest_free(points, allowed))]
    return min(found, key=lambda pixels: coefficient_error(faces, components, pixels))


def nearest_free(points: FloatArray, allowed: BoolArray) -> IndexArray:
    """For each (y, x) column in turn, the nearest allowed pixel that no earlier one has taken."""
    ys, xs = np.nonzero(allowed)
    taken = np.zeros(len(ys))
    chosen = np.empty(points.shape[1], np.int64)
    for number, (y, x) in enumerate(points.T):
        chosen[number] = np.argmin((ys - y) ** 2 + (xs - x) ** 2 + taken)
        taken[chosen[number]] = np.inf
    return ys[chosen] * allowed.shape[1] + xs[chosen]


class _Fit:
    """The coefficients' errors at some points between pixels, with what their derivatives need."""

    def __init__(self, fields: FloatArray, components: int, points: FloatArray, size: Size) -> None:
        self.components = components
        last = np.array([[size[1] - 1], [size[0] - 1]])
        self.points = np.clip(points, 0, last)
        low = np.clip(np.floor(self.points), 0, np.maximum(last - 1, 0)).astype(np.int64)
        high = np.minimum(low + 1, last)
        down, self.across = (self.points - low)[:, :, None]
        a, b, c, d = (fields[y * size[0] + x] for y in (low[0], high[0]) for x in (low[1], high[1]))
        top, bottom = a + self.across * (b - a), c + self.across * (d - c)
        self.slopes = np.concatenate([bottom - top, (b - a) + down * (d - c - b + a)])
        self.head, self.tail = np.hsplit(top + down * (bottom - top), [components])
        gram = self.head.T @ self.head
        self.inverse = np.linalg.inv(gram + (1e-12 * np.trace(gram) + 1e-30) * np.eye(components))
        self.errors = self.inverse @ (self.head.T @ self.tail)
        self.cost = float((self.errors**2).sum())

    def normal_equations(self) -> tuple[FloatArray, FloatArray]:
        """JᵀJ and Jᵀe. Each column of J is p rᵀ + q tᵀ, so J itself is never formed."""
        head_slopes, tail_slopes = np.hsplit(self.slopes, [self.components])
        p, t = head_slopes @ self.inverse, tail_slopes - head_slopes @ self.errors
        q, r = self.head @ self.inverse, self.tail - self.head @ self.errors
        # A point's two directions share q and r.
        cross = np.tile(p @ q.T, 2) * np.tile(r @ t.T, (2, 1))
        matrix = (p @ p.T) * np.tile(r @ r.T, (2, 2)) + np.tile(q @ q.T, (2, 2)) * (t @ t.T) + cross + cross.T
        gradient = (p @ self.errors) * np.tile(r, (2, 1)) + np.tile(q @ self.errors, (2, 1)) * t
        return matrix, gradient.sum(axis=1)


def _minimised(fields: FloatArray, components: int, points: FloatArray, size: Size, allowed: BoolArray) -> FloatArray:
    fit, damping = _Fit(fields, components, points, size), 1.0
    for _ in range(_ITERATIONS):
        matrix, gradient = fit.normal_equations()
        if not gradient.any():
            break
        scale = np.diag(np.diag(matrix) + 0.1 * np.diag(matrix).mean())
        while damping < 1e4:
            moved = fit.points - np.linalg.solve(matrix + damping * scale, gradient).reshape(2, -1)
            y, x = np.clip(np.rint(moved), 0, np.array(allowed.shape)[:, None] - 1).astype(np.int64)
            trial = _Fit(fields, components, np.where(allowed[y, x], moved, fit.points), size)
            if trial.cost < fit.cost:
                break
            damping *= 4
        else:
            break
        fit, gain, damping = trial, 1 - trial.cost / fit.cost, damping / 3
        if gain < _SETTLED:
            break
    return fit.points
