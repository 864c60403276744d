"""Where a call's work is done: in this process, or on a service."""

from typing import Protocol

from breakdown.api_schemas.jobs import Job
from breakdown.api_schemas.kinds import JobRequest
from breakdown.arrays import Floats
from breakdown.library.progress import Tell
from breakdown.library.tables import Tables


class Place(Protocol):
    def scores(self, request: JobRequest, tables: Tables, tell: Tell, rows: Floats) -> Floats:
        """Of these features, under a `fit` request's model."""

    def run(
        self, request: JobRequest, tables: Tables | None, tell: Tell
    ) -> tuple[Job, dict[str, bytes]]:
        """The job that succeeded, with its attachments."""
