"""Living beside a user's own `service`, `workers` or `api_schemas`.

The library needs only `api_schemas`. If that name is the user's, ours is loaded under another, and
theirs stays theirs. The command runs none of the user's code, so it takes all three names.
"""

import builtins
import os
import sys
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

_HOME = Path(__file__).resolve().parents[1]
_PACKAGES = ("api_schemas", "service", "workers")
_SCHEMAS, _ASIDE = "api_schemas", "_breakdown_schemas"


def is_ours(package: str) -> bool:
    """Whether importing this top-level name gives the package that was installed with us."""
    if module := sys.modules.get(package):
        return _at_home(package, getattr(module, "__file__", None))
    return _at_home(package, getattr(find_spec(package), "origin", None))


def _at_home(package: str, file: str | None) -> bool:
    return file is not None and Path(file).resolve() == _HOME / package / "__init__.py"


def take_all_names() -> None:
    """Puts the folders that hold a namesake last, for this process and those that it starts."""

    def shadows(folder: str) -> bool:
        found = {name: PathFinder.find_spec(name, [folder]) for name in _PACKAGES}
        return any(s and s.origin and not _at_home(name, s.origin) for name, s in found.items())

    if not all(map(is_ours, _PACKAGES)):
        sys.path.sort(key=shadows)
        os.environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))


def keep_own_schemas() -> None:
    sys.meta_path.insert(0, _Finder())


class _Finder(MetaPathFinder):
    """Does nothing while `api_schemas` is ours."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        package = name.partition(".")[0]
        if name == _ASIDE:
            spec = spec_from_file_location(name, _HOME / _SCHEMAS / "__init__.py")
        elif package == _ASIDE or (package == __package__ and not is_ours(_SCHEMAS)):
            spec = PathFinder.find_spec(name, path)
        else:
            return None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import}
        super().exec_module(module)


def _import(name: str, *arguments: Any, **options: Any) -> ModuleType:
    if name.partition(".")[0] == _SCHEMAS and (_ASIDE in sys.modules or not is_ours(_SCHEMAS)):
        name = _ASIDE + name.removeprefix(_SCHEMAS)
    return builtins.__import__(name, *arguments, **options)
