"""Reports as a parser sees them, from a service or from a job that is run in this process."""

from collections import Counter
from datetime import UTC, datetime
from html.parser import HTMLParser

from breakdown.jobs.running import answer
from breakdown.library.places import finished_job
from breakdown.reports import Subject
from breakdown.reports.pages import job_page
from tests.maths.jobs import resolved

USERS_TAGS = {"img", "b", "i", "u", "s", "script", "link", "iframe"}


class ParsedPage(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.pieces, self.plot_texts = Counter(), [], [], []
        self._open = None
        self.feed(html)
        self.text = " ".join("".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self._open = tag
        self._mark(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_endtag(self, tag):
        self._open = None
        self._mark(tag)

    def _mark(self, tag):
        """Code reads as the messages write it."""
        self.pieces.append("`" if tag == "code" else " ")

    def handle_data(self, data):
        if self._open != "style":
            (self.plot_texts if self._open == "text" else self.pieces).append(data)

    def assert_self_contained_and_inert(self):
        assert all(link.startswith(("#", "data:image/png")) for link in self.links)
        assert not USERS_TAGS & set(self.tags)


def downloaded_report(client, job):
    return ParsedPage(client.download(job.id, "report").decode())


def finished(kind, context, **fields):
    request, started = resolved(kind, context, **fields), datetime.now(UTC)
    return finished_job(request, answer(request, context), context, started)


def report_of(job, context):
    return ParsedPage(job_page(Subject(job, context.given.dataset)))
