"""The envelope that every job kind travels in, and batches of jobs."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, field_validator
from pydantic_core import PydanticKnownError

from breakdown.api_schemas.base import MOST_FAULTS, Notice, RequestBody, ResponseBody
from breakdown.api_schemas.kinds import JobRequest, JobResult
from breakdown.api_schemas.problems import Problem

MOST_BATCH_JOBS = 1000
WORKSPACE_HEADER = "X-Workspace"
WORKSPACE_NAME = "^[A-Za-z0-9_-]{1,100}$"

JobStatus = Literal["queued", "running", "succeeded", "failed", "canceled"]


class Progress(ResponseBody):
    fraction: float = Field(ge=0, le=1)
    stage: str = Field(description="What the job is doing or waiting for, in words.")
    waiting_for: Literal["worker_start", "free_worker", "queue"] | None = Field(
        default=None, description="Why nothing is computing the job now, for programs."
    )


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


class JobCheck(ResponseBody):
    """What the job would start from, if it were submitted."""

    request: JobRequest = Field(description="With the defaults filled in.")
    warnings: list[Notice]


class JobList(ResponseBody):
    items: list[JobSummary] = Field(description="Newest first.")
    next_cursor: str | None = Field(description="Pass as `cursor` for the next page.")


class BatchRequest(RequestBody):
    jobs: list[JobRequest] = Field(
        min_length=1, max_length=MOST_BATCH_JOBS, description="All are accepted, or none."
    )

    @field_validator("jobs", mode="wrap")
    @classmethod
    def _until_enough_faults(cls, jobs: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        if not isinstance(jobs, list) or not jobs:
            return validate(jobs)
        if len(jobs) > MOST_BATCH_JOBS:
            lengths = {"max_length": MOST_BATCH_JOBS, "actual_length": len(jobs)}
            raise PydanticKnownError("too_long", {"field_type": "List", **lengths})
        checked, faults = [], 0
        for job in jobs:
            try:
                checked += validate([job])
            except ValidationError as error:
                checked.append(job)
                if (faults := faults + error.error_count()) >= MOST_FAULTS:
                    break
        # Again, so that each fault has its job's place.
        return validate(checked) if faults else checked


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
