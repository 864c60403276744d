"""`breakdown copy-store`"""

import argparse

from breakdown.service.cli._settings import add_flags, misconfigured, settings_from
from breakdown.workers.settings import WorkerSettings


def add_parser(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "copy-store",
        help="copy a data folder to a bucket",
        description="Stop the service first. The folder stays as it is, and a copy that broke off "
        "goes on where it stopped.",
    )
    add_flags(
        parser, {name: WorkerSettings.model_fields[name] for name in ("data_dir", "store_url")}
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from breakdown.wording import counted
    from breakdown.workers.records import folder_id
    from breakdown.workers.store import copy_folder, open_store

    settings = settings_from(arguments)
    if settings.store_url is None:
        raise misconfigured("Name the bucket with --store-url s3://BUCKET/PREFIX.")
    source = open_store(settings.model_copy(update={"store_url": None}))
    if not source.exists("folder"):
        raise misconfigured(f"{settings.data_dir} is no data folder. Name one with --data-dir.")
    target = open_store(settings)
    target.probe()
    for store in (source, target):
        folder_id(store)  # Refuses a later format.
    copied, present = copy_folder(settings.data_dir, target)
    print(
        f"Copied {counted(copied, 'object')} to {settings.store_url}; it had {present:,} already."
    )
    return 0
