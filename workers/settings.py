"""What workers need: settings, each also a variable and a flag, and a system that can fork."""

import multiprocessing.context
import sys
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from breakdown.api_schemas.problems import ServiceError


def _cores() -> int:
    import joblib  # Slow to import. It heeds the affinity and a container's CPU quota.

    return joblib.cpu_count()


class WorkerSettings(BaseModel):
    data_dir: Path = Field(
        default=Path("breakdown-data"),
        description="The folder of datasets, jobs and results. With a bucket, of this machine's "
        "cache.",
    )
    store_url: str | None = Field(
        default=None,
        pattern=r"^s3://[\w.-]+(/[^/?#]+)*/?$",
        description="Keep everything in this bucket, as s3://BUCKET/PREFIX, with the usual AWS_* "
        "variables. Default: the folder.",
    )
    max_cache_bytes: int = Field(
        default=4 * 2**30, ge=0, description="This machine's copies of a bucket's tables."
    )
    redis_url: str | None = Field(
        default=None,
        pattern="^(redis|rediss|unix)://",
        description="Dispatch through rq on this Redis. Default: embedded workers.",
    )
    queue_name: str | None = Field(
        default=None,
        pattern=r"^[A-Za-z0-9_]{1,64}$",
        description="Names this service's queues in Redis. Default: after the store.",
    )
    workers: int = Field(
        default_factory=_cores,
        ge=0,
        le=1024,
        description="Worker processes. Default: the usable cores.",
    )
    max_job_memory_bytes: int = Field(
        default=8 * 2**30, gt=0, description="The resident memory of a job's process."
    )
    max_job_seconds: float | None = Field(
        default=None,
        gt=0,
        le=7 * 24 * 3600,
        description="The `time_limit_s` of a job that asks for more, or for none. Default: off.",
    )
    compile_on_demand: bool = Field(
        default=False,
        description="Compile a kernel when a job needs it, on that job's time, and not at the "
        "start. Ignored with `max_job_seconds`.",
    )
    time_limit_grace_seconds: float = Field(
        default=300, ge=0, description="How long a job may overrun its `time_limit_s`."
    )
    shutdown_grace_seconds: float = Field(
        default=5, ge=0, description="How long a running job may go on after a stop signal."
    )
    lease_seconds: float = Field(
        default=10, ge=2, description="How long a silent worker keeps its job."
    )
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        default="info", description="The least level that is logged."
    )
    log_format: Literal["auto", "json", "text"] = Field(
        default="auto", description="`auto` is text on a terminal and JSON elsewhere."
    )


def require_fork(what: str) -> None:
    if sys.platform == "win32" or not hasattr(multiprocessing.context, "ForkContext"):
        detail = (
            f"{what} needs fork, which Windows lacks. Run it under WSL or Docker. The Python "
            "library works here, and so do commands that are given a service's --url."
        )
        raise ServiceError(501, "unsupported_platform", detail)
