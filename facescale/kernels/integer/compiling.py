"""How the integer loops are compiled and cached."""

import contextlib
from collections.abc import Callable
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache

# Without `_nrt`, arrays carry no reference counts, whose atomic updates took a tenth of the time.
_OPTIONS = {"error_model": "numpy", "_nrt": False}

_INLINE = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}

inlined, exact = njit(fastmath=True, **_INLINE), njit(fastmath=False, **_INLINE)


class _QuickCache(FunctionCache):
    """Numba first loads its whole compiler, which is slow. Loops that allocate nothing run without it."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def compiled(fastmath: bool = True) -> Callable[[Callable[..., Any]], Any]:
    """Compile a loop that releases the GIL."""

    def decorate(function: Callable[..., Any]) -> Any:
        loop = njit(nogil=True, fastmath=fastmath, **_OPTIONS)(function)
        with contextlib.suppress(RuntimeError):  # no folder is writable, so each process compiles
            loop._cache = _QuickCache(function)
        return loop

    return decorate
