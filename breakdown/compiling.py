"""Compiles kernels with numba, and keeps its cache from outliving the code behind it.

numba stamps a cached kernel with its own file alone, though the kernels and constants that it
imports are compiled into it. Our stamp covers those too, at any remove.
"""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])
_LINKED: set[Callable[..., Any]] = set()


def compiled(**options: Any) -> Callable[[_Function], _Function]:
    """`numba.njit`, cached and without the GIL. A kernel must import what it uses by name."""

    # Unless `_nrt` is set, a kernel inherits it from its first caller, which may be `linked`.
    options |= {"no_cfunc_wrapper": True, "_nrt": True}

    def decorate(function: _Function) -> _Function:
        kernel: Any = njit(nogil=True, **options)(function)
        if kernel is not function:
            # Private, but numba's public way is a variable that would bear on the user's kernels.
            kernel._cache = _Cache(cast(FunctionType, function))
        return cast(_Function, kernel)

    return decorate


def linked(allocates: bool = False, **options: Any) -> Callable[[_Function], _Function]:
    """For a function that only kernels call. From Python it runs uncompiled.

    numba optimises a kernel and makes its machine code, and does both again in each of its callers,
    at any remove. A linked function has that done once, in the `compiled` kernel above it. Unless
    it `allocates` arrays, it also counts no references to them.
    """

    def decorate(function: _Function) -> _Function:
        _LINKED.add(function)
        _stamp(function.__module__)
        register = register_jitable(pipeline_class=_Linker, _nrt=allocates, **options)
        return cast(_Function, register(function))

    return decorate


class _Linker(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _Unfinished(
            self.state.targetctx.codegen(), self.state.func_id.func_name
        )
        return super().define_pipelines()


class _Unfinished(JITCodeLibrary):
    """It stays as LLVM's intermediate code, which is all that a caller takes of it."""

    @property
    def codegen(self) -> Any:
        # With no machine code, there is no address at which numba could store an environment.
        return SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_functions(self, module: Any) -> None:
        return None

    def _optimize_final_module(self) -> None:
        return None

    def _finalize_final_module(self) -> None:
        self._finalized = True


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
        is_linked = isinstance(value, FunctionType) and value in _LINKED
        if is_linked or isinstance(getattr(value, "_cache", None), _Cache):
            digest.update(_stamp(value.__module__).encode())
        elif isinstance(value, int | float):
            digest.update(repr(value).encode())
        elif isinstance(value, type) and issubclass(value, tuple):
            digest.update(repr(getattr(value, "_fields", ())).encode())
        elif isinstance(value, set):
            # Such as the flags of `fastmath`.
            digest.update(repr(sorted(map(str, value))).encode())
    return digest.hexdigest()
