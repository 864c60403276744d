"""Jobs and their reports, without a service."""

from datetime import UTC, datetime

from breakdown.api_schemas.jobs import Job, Progress
from breakdown.jobs.local import answer
from breakdown.reports import Subject
from breakdown.reports.pages import job_page
from tests.maths.jobs import resolved
from tests.reports.pages import ParsedPage


def finished(kind, context, **fields):
    request, now = resolved(kind, context, **fields), datetime.now(UTC)
    return Job(
        id="job_1",
        kind=kind,
        status="succeeded",
        done=True,
        progress=Progress(fraction=1, stage="succeeded"),
        request=request,
        result=answer(request, context),
        error=None,
        batch_id=None,
        created_at=now,
        started_at=now,
        finished_at=now,
        attempts=1,
        version="1",
    )


def report_of(job, context):
    return ParsedPage(job_page(Subject(job, context.given.dataset)))
