"""Keeps the module paths of earlier releases importable, as aliases of today's modules."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from breakdown.namesakes import is_ours


def _into(package: str, source: str, names: str) -> dict[str, str]:
    return {f"{source}.{name}": f"{package}.{name}" for name in names.split()}


MOVED = {
    **_into("breakdown.model", "breakdown", "kernel_factor kernels losses predictor"),
    **_into("breakdown.model", "breakdown", "problem space spec"),
    **_into("breakdown.solvers", "breakdown", "fitting multistart"),
    **_into("breakdown.proof", "breakdown", "duality question"),
    **_into("breakdown.proof.tree", "breakdown.proof", "certificate check claim parabolas"),
    **_into("breakdown.prover.tree", "breakdown.prover", "relaxation rival root search steering"),
    **_into("breakdown.attack", "breakdown", "gap"),
    **_into("breakdown.studies", "breakdown", "bracket maxbias scenarios stability"),
    **_into("breakdown.answers", "workers", "encoding table verification"),
    **_into("breakdown.answers", "workers.tasks", "certificates common context gate models"),
    "service.client": "breakdown.client",
    "service.validation": "api_schemas.validation",
    "service.reports.audit": "service.audit.report",
    "service.reports": "breakdown.reports",
    "workers.tasks": "breakdown.answers.kinds",
}
"""A package's entry covers its modules, unless an earlier entry does."""


def _is_users(name: str) -> bool:
    """Such as the `workers.tasks` of a project with a `workers` of its own."""
    package, module = name.split(".")[:2]
    if not is_ours(package):
        return True
    added = sys.modules[package].__path__[1:]
    return PathFinder.find_spec(f"{package}.{module}", added) is not None


class _Aliases(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        for old, new in MOVED.items():
            if name == old or name.startswith(f"{old}."):
                if _is_users(old):
                    return None
                return ModuleSpec(name, self, loader_state=new + name.removeprefix(old))
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)


def keep_old_paths() -> None:
    # First, or a module of an aliased package would be loaded a second time under its old name.
    sys.meta_path.insert(0, _Aliases())
