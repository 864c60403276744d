"""One recipe for each kind of job, in a module named after the kind.

A recipe defines either

    run(request, context) -> result

or, if its request's `shard_count()` is positive,

    run_shard(request, index, context) -> JSON value
    merge(request, shards, context) -> result

and may define `warm()`, which compiles or loads its kernels before a worker forks. Once time has
run out, `merge` may get the first shard and only some of the others.
"""

import importlib
from types import ModuleType


def recipe_for(kind: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{kind}")
