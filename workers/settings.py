"""The settings that workers need. Each is also an environment variable and a flag."""

import os
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class WorkerSettings(BaseModel):
    data_dir: Path = Field(
        default=Path("breakdown-data"), description="The folder of datasets, jobs and results."
    )
    redis_url: str | None = Field(
        default=None,
        pattern="^(redis|rediss|unix)://",
        description="Dispatch through rq on this Redis. Default: embedded workers.",
    )
    workers: int = Field(
        default_factory=_cores, ge=0, le=1024, description="Worker processes. Default: the cores."
    )
    max_job_memory_bytes: int = Field(
        default=8 * 2**30, gt=0, description="The resident memory of a job's process."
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
