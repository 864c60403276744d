"""Rechecks a result against its data.

Each kind's module rebuilds what the job found from the evidence, checking as it goes. The recipe's
own function then writes the result again, and the two must agree in every field.
"""

from collections.abc import Iterator

from breakdown.answers.verification import classes
from breakdown.answers.verification.brackets import check_breakdown
from breakdown.answers.verification.evidence import NOT_CHECKED, Evidence, Rejected, require
from breakdown.answers.verification.guarantees import check_guarantee
from breakdown.answers.verification.loss_designs import check_loss_design
from breakdown.answers.verification.tables import as_the_job_saw, check_tables
from breakdown.answers.verification.used_columns import in_stated_columns
from breakdown.errors import MethodError

__all__ = ["CHECKS", "NOT_CHECKED", "Evidence", "Rejected", "verify"]

CHECKS = {
    "breakdown": check_breakdown,
    "guarantee": check_guarantee,
    "loss_design": check_loss_design,
}
_OF_CLASSES = {"breakdown": classes.check_breakdown, "guarantee": classes.check_guarantee}


def verify(evidence: Evidence) -> Iterator[str]:
    """Yields what it has confirmed or could not check, and raises `Rejected` at a failure."""
    request = evidence.request
    require(request.kind == evidence.result.kind, "The result is of another kind than the request.")
    yield from check_tables(evidence)
    evidence = in_stated_columns(evidence)
    try:
        evidence = as_the_job_saw(evidence)
        several = evidence.table.dataset.has_several_classes
        yield from (_OF_CLASSES if several else CHECKS)[request.kind](evidence)
    except MethodError as error:
        raise Rejected(f"The request has no answer on this table. {error.detail}") from error
