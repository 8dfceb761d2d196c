"""Choose between the integer kernels and BLAS. Both give the same bits, so only speed is at stake."""

import functools
import os
import sys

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
    loaded = "facescale.kernels.vnni.filtering" in sys.modules
    wanted = choice == "integer" or (choice == "auto" and (loaded or multiplications > _WORTH_LOADING))
    return wanted and has_vnni()


@functools.cache
def has_vnni() -> bool:
    """Whether Numba compiles for this very processor, and the processor has AVX-512 VNNI."""
    import llvmlite.binding

    if not llvmlite.binding.get_host_cpu_features().get("avx512vnni"):
        return False
    from numba import config

    return bool(config.ENABLE_AVX and not (config.DISABLE_JIT or config.CPU_NAME or config.CPU_FEATURES))
