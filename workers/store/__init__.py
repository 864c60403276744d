"""Write-once objects under slash-separated keys. Only this package knows where they are kept."""

from breakdown.workers.settings import WorkerSettings
from breakdown.workers.store import folder
from breakdown.workers.store.base import (
    Store,
    StoreUnavailable,
    delete_under,
    each,
    full_disk_reported,
    is_full,
    own_names,
)
from breakdown.workers.store.folder import copy_folder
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


def open_store(settings: WorkerSettings) -> Store:
    if settings.store_url is None:
        return folder.FolderStore(settings.data_dir)
    # Imported late, since boto3 is slow to load.
    from breakdown.workers.store.bucket import BucketStore, DiskCache

    cache = DiskCache(settings.data_dir / "cache", settings.max_cache_bytes, settings.store_url)
    return BucketStore(settings.store_url, cache)
