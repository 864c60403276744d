"""Keeps numba's cache from outliving the code that it was compiled from.

numba looks only at a kernel's own file, though the kernels and constants that it takes from other
files are compiled into it. Here its stamp covers all of ours that the file imports, at any remove.
"""

import ast
import hashlib
import sys
from collections.abc import Iterator
from functools import cache
from importlib.abc import MetaPathFinder
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parent


class _BeforeKernels(MetaPathFinder):
    """Finds nothing, but acts just before a module of ours imports numba, and no sooner."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        file = _file_of(name)
        if (
            file
            and b"numba" in file.read_bytes()
            and any(module.startswith("numba") for module in _imports(file))
        ):
            _install()


def key_cache_by_sources() -> None:
    sys.meta_path.insert(0, _BeforeKernels())


@cache
def _install() -> None:
    from numba.core.caching import CacheImpl

    # Private, but numba's public way is a variable that every child process would inherit.
    theirs: list[Any] = list(CacheImpl._locator_classes)

    class Locator:
        @staticmethod
        def from_function(function: Any, file: str) -> Any:
            if not Path(file).is_relative_to(_PACKAGE):
                return None
            for kind in theirs:
                if locator := kind.from_function(function, file):
                    locator.get_source_stamp = lambda: _stamp(Path(file))
                    return locator
            raise RuntimeError(
                "numba has no writable folder for its cache. Set NUMBA_CACHE_DIR to one."
            )

    CacheImpl._locator_classes.insert(0, Locator)  # type: ignore[arg-type]


@cache
def _stamp(file: Path) -> str:
    sources, pending = set(), [file]
    while pending:
        if (source := pending.pop()) not in sources:
            sources.add(source)
            pending += filter(None, map(_file_of, _imports(source)))
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in sorted(sources))).hexdigest()


def _file_of(module: str) -> Path | None:
    package, *parts = module.split(".")
    if package != _PACKAGE.name:
        return None
    place = _PACKAGE.joinpath(*parts)
    return next(filter(Path.is_file, (place / "__init__.py", place.with_suffix(".py"))), None)


@cache
def _imports(file: Path) -> list[str]:
    """Those at the top level: only they give names that a kernel can use."""
    return [name for node in ast.parse(file.read_bytes()).body for name in _named(node, file)]


def _named(node: ast.stmt, file: Path) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        base = file.relative_to(_PACKAGE.parent).parts[: -node.level] if node.level else ()
        module = ".".join(filter(None, [*base, node.module]))
        yield from (module, *(f"{module}.{alias.name}" for alias in node.names))
