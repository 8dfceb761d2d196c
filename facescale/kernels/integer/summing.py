"""The float64 sums that decide a search, with the same bits as NumPy gives them."""

from typing import Any

import numpy as np

from facescale.kernels.integer.compiling import compiled, exact


@exact
def _term(left: Any, right: Any, product: bool) -> Any:
    a, b = np.float64(left), np.float64(right)
    return a * b if product else (a - b) * (a - b)


@compiled(fastmath=False)
def add_terms(left: Any, right: Any, probes: Any, rows: Any, products: bool, sums: Any) -> None:
    """The sums of `Space.distances`. Without fastmath, they keep their order."""
    last = len(sums) - 1
    for i in range(0, len(sums), 4):  # four sums at once, since each addition waits for the one before
        b, c, d = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        first = second = third = fourth = 0.0
        for j in range(left.shape[1]):
            first += _term(left[probes[i], j], right[rows[i], j], products)
            second += _term(left[probes[b], j], right[rows[b], j], products)
            third += _term(left[probes[c], j], right[rows[c], j], products)
            fourth += _term(left[probes[d], j], right[rows[d], j], products)
        sums[i], sums[b], sums[c], sums[d] = first, second, third, fourth
