"""The envelope that every job kind travels in, and batches of jobs."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from api_schemas.base import RequestBody, ResponseBody
from api_schemas.kinds import JobRequest, JobResult
from api_schemas.problems import Problem

MOST_BATCH_JOBS = 1000

JobStatus = Literal["queued", "running", "succeeded", "failed", "canceled"]


class Progress(ResponseBody):
    fraction: float = Field(ge=0, le=1)
    stage: str = Field(description="What the job is doing or waiting for, in words.")


class JobSummary(ResponseBody):
    """A job without its result."""

    id: str = Field(description="Ids sort by the time of submission.")
    kind: str
    status: JobStatus
    done: bool = Field(description="True once the status can no longer change.")
    progress: Progress
    request: JobRequest = Field(description="With the defaults filled in.")
    error: Problem | None = Field(description="Why the job failed.")
    batch_id: str | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    attempts: int = Field(description="How often the job, or any one of its shards, was started.")
    version: str = Field(description="The release that ran the job; until then, that accepted it.")


class Job(JobSummary):
    result: JobResult | None = Field(description="Set once the job has succeeded.")


class JobList(ResponseBody):
    items: list[JobSummary] = Field(description="Newest first.")
    next_cursor: str | None = Field(description="Pass as `cursor` for the next page.")


class BatchRequest(RequestBody):
    jobs: list[JobRequest] = Field(
        min_length=1, max_length=MOST_BATCH_JOBS, description="All are accepted, or none."
    )


class StatusCounts(ResponseBody):
    queued: int = 0
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    canceled: int = 0


class Batch(ResponseBody):
    id: str
    job_ids: list[str] = Field(description="In the order of the request, without deleted jobs.")
    counts: StatusCounts
    done: bool
    created_at: datetime


class Health(ResponseBody):
    status: Literal["ok"] = "ok"
    version: str


class Readiness(ResponseBody):
    status: Literal["ready"] = "ready"
    dispatcher: Literal["embedded", "rq"]
    workers: int
