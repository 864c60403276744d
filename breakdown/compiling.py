"""Compiles kernels with numba, and keeps its cache from outliving the code behind it.

numba stamps a cached kernel with its own file alone, though the kernels and constants that it
imports are compiled into it. Our stamp covers those too, at any remove.
"""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.caching import FunctionCache, IndexDataCacheFile

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(**options: Any) -> Callable[[_Function], _Function]:
    """`numba.njit`, cached and without the GIL. A kernel must import what it uses by name."""

    def decorate(function: _Function) -> _Function:
        kernel: Any = njit(nogil=True, **options)(function)
        if kernel is not function:
            # Private, but numba's public way is a variable that would bear on the user's kernels.
            kernel._cache = _Cache(cast(FunctionType, function))
        return cast(_Function, kernel)

    return decorate


class _Cache(FunctionCache):
    def __init__(self, function: FunctionType) -> None:
        try:
            super().__init__(function)
        except RuntimeError as error:
            raise RuntimeError(
                "numba has no writable folder for its cache. Set NUMBA_CACHE_DIR to one."
            ) from error
        stamp = _stamp(function.__module__)
        self._cache_file = IndexDataCacheFile(self.cache_path, self._impl.filename_base, stamp)


@cache
def _stamp(name: str) -> str:
    """It is taken at the module's first kernel, when its imports are known."""
    module = sys.modules[name]
    digest = hashlib.sha256(Path(module.__file__ or "").read_bytes())
    for value in vars(module).values():
        if isinstance(getattr(value, "_cache", None), _Cache):
            digest.update(_stamp(value.__module__).encode())
        elif isinstance(value, int | float):
            digest.update(repr(value).encode())
        elif isinstance(value, type) and issubclass(value, tuple):
            digest.update(repr(getattr(value, "_fields", ())).encode())
        elif isinstance(value, set):
            # Such as the flags of `fastmath`.
            digest.update(repr(sorted(map(str, value))).encode())
    return digest.hexdigest()
