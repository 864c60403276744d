"""The keys that the service writes.

A data folder or a bucket's prefix may hold a user's own files too, even in `jobs/` or `datasets/`.
Whatever lists keys in order to delete, copy or protect them takes only these.
"""

import re

from breakdown.workers.store.base import Store, each

_STAMP = "[0-9a-f]{14}"
_SUBMISSION = "[0-9a-f]{38}"
_JOB = f"job_{_SUBMISSION}[0-9]{{3}}"
_DATASET = r"ds_[0-9a-f]{32}(\.(owner|workspace)-[0-9a-f]{32})?"
_OF_A_JOB = (
    rf"outcome|stripped|shard\.[0-9]+|(time_up|canceled)\.{_STAMP}"
    rf"|(attempt|interrupted)\.{_STAMP}\.(main|[0-9]+)|attachment\.{_STAMP}\.[^/]+"
)
_UNDER = {
    "datasets": _DATASET,
    "renewed": rf"{_DATASET}(/{_STAMP}(\.unnamed)?)?",
    "jobs": f"{_JOB}(/({_OF_A_JOB}))?",
    "deleted": _JOB,
    "submissions": "[0-9a-f]{24}",
    "finished": _SUBMISSION,
    "unfinished": _SUBMISSION,
}
_OURS = re.compile("|".join(f"{prefix}/{names}" for prefix, names in _UNDER.items()))

PREFIXES = tuple(_UNDER)
"""A job becomes visible with its submission, so what it refers to comes first."""


def is_ours(key: str) -> bool:
    """True also of the prefix of one job or dataset."""
    return _OURS.fullmatch(key) is not None


def own_names(store: Store, prefix: str) -> list[str]:
    return [name for name in store.list(prefix) if is_ours(f"{prefix}/{name}")]


def delete_under(store: Store, prefix: str) -> None:
    """Remove the objects of one job or dataset. Repeatable."""
    each(store, store.delete, [f"{prefix}/{name}" for name in own_names(store, prefix)])
    if not store.remote:
        store.delete(prefix)
