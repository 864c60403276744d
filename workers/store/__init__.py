"""Write-once objects under slash-separated keys. Only this package knows where they are kept."""

from typing import TYPE_CHECKING

from breakdown.workers.settings import WorkerSettings
from breakdown.workers.store import folder
from breakdown.workers.store.base import Store, StoreUnavailable, each, full_disk_reported, is_full
from breakdown.workers.store.cache import DiskCache
from breakdown.workers.store.copying import copy_folder
from breakdown.workers.store.layout import delete_under, own_names
from breakdown.workers.store.views import REMOTE_POLL_SECONDS, Recent, patient

__all__ = [
    "REMOTE_POLL_SECONDS",
    "Recent",
    "Store",
    "StoreUnavailable",
    "copy_folder",
    "delete_under",
    "each",
    "full_disk_reported",
    "is_full",
    "open_store",
    "own_names",
    "patient",
]

if not TYPE_CHECKING:  # For programs written against 0.1.0; mypy keeps ours from using it.
    FolderStore = folder.FolderStore


def open_store(settings: WorkerSettings) -> Store:
    if settings.store_url is None:
        return folder.FolderStore(settings.data_dir)
    from breakdown.workers.store.bucket import BucketStore  # Spares the default a slow import.

    cache = DiskCache(settings.data_dir / "cache", settings.max_cache_bytes, settings.store_url)
    return BucketStore(settings.store_url, cache)
