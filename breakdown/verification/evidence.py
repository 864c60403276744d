"""What verification is given, and how it objects."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.kinds.guarantee import Scores
from breakdown.api_schemas.witnesses import BadRows
from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.data.table import Table
from breakdown.results.admission import Described, fitting_its_tables
from breakdown.results.certificates import EDITION, CertificateFile
from breakdown.solvers.fitting import Fitted

NOT_CHECKED = "NOT CHECKED:"
"""Opens a line about a verdict or a figure that is neither confirmed nor refuted."""
NOTE = "Note:"
"""Opens a line that leaves no verdict or figure in doubt."""


class Rejected(Exception):
    """The result does not hold."""


def require(holds: object, failure: str) -> None:
    if not holds:
        raise Rejected(failure)


@dataclass(frozen=True)
class Evidence:
    request: Any
    """With its defaults filled in, as a job gives it."""
    result: Any
    certificate: CertificateFile
    table: Table
    """The first release saved neither its `given_encoding` nor its `row_ids`."""
    given_test: Table | None = None
    contaminated: tuple[Floats, ...] | None = None
    """The features, signs and any fractional weights of witness.csv, if it is at hand."""
    scores: Scores | None = None
    """A guarantee's scores.csv, likewise."""

    @property
    def test_table(self) -> Table:
        return self.given_test or self.table

    @property
    def is_current(self) -> bool:
        return self.certificate.edition == EDITION

    def admitted(self) -> tuple[JobRequest, list[Notice]]:
        training, test = (
            None if table is None else Described(table.dataset, table.encoding)
            for table in (self.table, self.given_test)
        )
        return fitting_its_tables(self.request, training, test)

    def budget(self) -> Budget:
        """The job's own, with no deadline."""
        return Budget(self.request.effort, self.request.seed)


@dataclass(frozen=True)
class Rebuilt:
    """What a kind's recipe writes from the parts of the evidence that hold."""

    result: Any
    fitted: Fitted
    """It sets the scale of rounding errors."""
    require_permitted: Callable[[BadRows], object] | None = None
    """Rejects bad rows that the request's contamination does not allow, if it has one."""
    scores: Scores | None = None
    unsaved: tuple[str, ...] = ()
    """The fields that came from a search whose end the evidence does not hold."""
