"""The way in to the pages for a process that must not load matplotlib until it draws one."""

from typing import IO

from breakdown.reports import Subject
from breakdown.reports.comparison import Comparison


def render(subject: Subject | Comparison, _body: IO[bytes] | None = None) -> bytes:
    """The service runs this in a reader process, which passes every task the request's body."""
    from breakdown.reports.pages import comparison_page, job_page

    page = job_page(subject) if isinstance(subject, Subject) else comparison_page(subject)
    return page.encode()
