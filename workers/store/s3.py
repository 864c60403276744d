"""Requests to an S3 server, and its failures in our terms."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from breakdown.workers.store.base import REQUESTS_AT_ONCE, StoreUnavailable, full_disk_reported

_CONFIG = Config(
    connect_timeout=3,
    read_timeout=20,
    retries={"mode": "standard", "total_max_attempts": 3},
    max_pool_connections=4 * REQUESTS_AT_ONCE,
    request_checksum_calculation="when_required",  # Every write carries its MD5 already.
)
_making = threading.Lock()


def client() -> Any:
    with _making:
        return _client_of(os.getpid(), os.environ.get("AWS_ENDPOINT_URL"))


@cache
def _client_of(pid: int, endpoint: str | None) -> Any:
    """One for each process: a fork must not share its parent's connections."""
    made = boto3.Session().client("s3", config=_CONFIG)
    made.meta.events.register_last("before-call.s3", _send_at_once)
    return made


def _send_at_once(params: dict[str, Any], **_: Any) -> None:
    """Without `Expect: 100-continue`: it costs a round trip, and after an empty object some
    versions of botocore misread the connection's next answer."""
    params["headers"].pop("Expect", None)


def code_of(error: ClientError) -> str:
    """S3's name for the error or, for an answer with no body, its status."""
    return error.response.get("Error", {}).get("Code", "")


@contextmanager
def reported(url: str) -> Iterator[None]:
    try:
        with full_disk_reported():
            yield
    except (BotoCoreError, ClientError) as error:
        raise StoreUnavailable(
            f"The bucket at {url} cannot be used ({str(error).rstrip('.')}). Check that it exists, "
            "and check AWS_ENDPOINT_URL and the AWS keys."
        ) from error
