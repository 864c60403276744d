"""The report of one job. Its kind's module in `breakdown.reports.kinds` supplies the body."""

import importlib

from breakdown.reports import Subject
from breakdown.reports.blocks import Body, Page, Text, request_block
from breakdown.reports.wording import TRUNCATED, table_line


def body_of(subject: Subject) -> Body:
    job = subject.job
    module = importlib.import_module(f"breakdown.reports.kinds.{job.kind}")
    return module.body(job.request, job.result, subject)


def job_page(subject: Subject) -> str:
    job, dataset = subject.job, subject.dataset
    assert job.result is not None and job.finished_at is not None
    scenario = getattr(job.request, "scenario", None)
    source = f"Scenario {scenario}" if scenario else "The table has since been deleted"
    about = [job.request.name, table_line(dataset) if dataset else source]
    footer = [f"{job.id}, {job.finished_at:%Y-%m-%d %H:%M} UTC, angular-breakdown {job.version}"]
    return Page(
        body=body_of(subject),
        about=" · ".join(filter(None, about)),
        summary=job.result.summary,
        warnings=[TRUNCATED] * job.result.truncated + [w.message for w in job.result.warnings],
        reproduce=[Text("Send this request to POST /v1/jobs."), request_block(job.request)],
        footer=footer + ([dataset.credit] if dataset and dataset.credit else []),
    ).html()
