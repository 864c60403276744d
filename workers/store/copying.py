"""Copying a data folder into another store."""

from collections.abc import Iterator
from pathlib import Path

from breakdown.api_schemas.problems import ServiceError
from breakdown.workers.store.base import Store, each
from breakdown.workers.store.folder import FolderStore
from breakdown.workers.store.layout import PREFIXES, own_names


def copy_folder(folder: Path, target: Store) -> tuple[int, int]:
    """How many objects were copied, and how many the target had. It can be repeated.

    The target keeps its own id, so workers that still serve the folder get none of its jobs.
    """
    source = FolderStore(folder)

    def copy(key: str) -> bool:
        content = None if target.exists(key) else source.read(key)
        return content is not None and target.create(key, content)

    with source.sole_use(0):
        _refuse_clashes(source, target)
        copied: list[bool] = []
        for prefix in PREFIXES:
            copied += each(target, copy, [*_own_keys(source, prefix)])
    return sum(copied), len(copied) - sum(copied)


def _own_keys(source: FolderStore, prefix: str) -> Iterator[str]:
    for name in own_names(source, prefix):
        key = f"{prefix}/{name}"
        yield from _own_keys(source, key) if (source.root / key).is_dir() else [key]


def _refuse_clashes(source: Store, target: Store) -> None:
    for token in sorted({*own_names(source, "submissions")} & {*target.list("submissions")}):
        key = f"submissions/{token}"
        if source.read_start(key, 1024) != target.read_start(key, 1024):
            detail = (
                f"Nothing was copied: the folder and the bucket each have another job at {key!r}, "
                "from the same Idempotency-Key. Copy to an empty prefix."
            )
            raise ServiceError(409, "idempotency_key_reused", detail)
