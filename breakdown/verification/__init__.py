"""Rechecks a result against its data.

Each kind's module rebuilds what the job found from the evidence, checking as it goes. The recipe's
own function then writes the result again, and `results` holds the stated one against it.
"""

from collections.abc import Iterator
from dataclasses import replace

from breakdown.errors import MethodError
from breakdown.results.table_forms import as_needed
from breakdown.verification import classes
from breakdown.verification.brackets import check_breakdown
from breakdown.verification.editions import as_meant
from breakdown.verification.evidence import NOT_CHECKED, Evidence, Rejected, require
from breakdown.verification.guarantees import check_guarantee
from breakdown.verification.loss_designs import check_loss_design
from breakdown.verification.results import check_result
from breakdown.verification.tables import check_tables
from breakdown.verification.used_columns import in_stated_columns
from breakdown.verification.witness_file import check_file

__all__ = ["CHECKS", "NOT_CHECKED", "Evidence", "Rejected", "verify"]

CHECKS = {
    "breakdown": check_breakdown,
    "guarantee": check_guarantee,
    "loss_design": check_loss_design,
}
_OF_CLASSES = {"breakdown": classes.check_breakdown, "guarantee": classes.check_guarantee}


def verify(evidence: Evidence) -> Iterator[str]:
    """Yields what it has confirmed or could not check, and raises `Rejected` at a failure."""
    kind, stand_in = evidence.request.kind, evidence.certificate.stand_in
    kinds = {kind, evidence.result.kind, stand_in.kind if stand_in else kind}
    require(len(kinds) == 1, "The result is of another kind than the request.")
    evidence = as_meant(evidence)
    yield from check_tables(evidence)
    evidence = in_stated_columns(evidence)
    check_file(evidence)
    try:
        evidence = replace(evidence, table=as_needed(evidence.table, evidence.request))
        several = evidence.table.dataset.has_several_classes
        yield from check_result(evidence, (_OF_CLASSES if several else CHECKS)[kind])
    except MethodError as error:
        raise Rejected(f"The request has no answer on this table. {error.detail}") from error
