"""Choose between the integer kernels and BLAS. Both give the same bits, so only speed is at stake."""

import functools
import os
import sys
from typing import Literal

from facescale.errors import InputError

# BLAS does about this many multiplications in the time that Numba takes to load.
_WORTH_LOADING = 2e10


def use_integers(multiplications: float) -> bool:
    """Whether a job of this size should use the integer kernels on this machine.

    `FACESCALE_KERNEL=blas` switches them off, and `integer` uses them for small jobs too.
    """
    choice = os.environ.get("FACESCALE_KERNEL") or "auto"
    if choice not in ("auto", "blas", "integer"):
        raise InputError(f"FACESCALE_KERNEL is {choice!r}. Set it to auto, blas or integer.")
    loaded = "facescale.kernels.integer.filtering" in sys.modules
    wanted = choice == "integer" or (choice == "auto" and (loaded or multiplications > _WORTH_LOADING))
    return wanted and instruction_set() is not None


@functools.cache
def instruction_set() -> Literal["vnni", "avx2"] | None:
    """The best that the integer kernels can use here. None also if Numba is told to compile for another processor."""
    import llvmlite.binding

    features = llvmlite.binding.get_host_cpu_features()
    if not (features.get("avx2") and features.get("fma")):
        return None
    from numba import config

    if not config.ENABLE_AVX or config.DISABLE_JIT or config.CPU_NAME or config.CPU_FEATURES:
        return None
    return "vnni" if features.get("avx512vnni") else "avx2"
