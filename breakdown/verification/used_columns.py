"""Restates the evidence in the columns that its certificate is written in."""

from dataclasses import replace

import numpy as np

from breakdown.results.table_forms import Columns, in_use
from breakdown.verification.evidence import Evidence, Rejected, require


def in_stated_columns(evidence: Evidence) -> Evidence:
    """What is left out must be empty everywhere, so that checking the rest checks it all."""
    stated, table, test = evidence.certificate.columns, evidence.table, evidence.given_test
    if stated is None:
        return evidence
    failure = "The certificate's columns are not those in use, with an empty one."
    require(table.dataset.stored_entries is not None, failure)
    used = in_use(evidence.request, table, evidence.test_table)
    require(stated == sorted({at for at in stated if 0 <= at < len(used)}), failure)
    require(used[stated].sum() == used.sum() < len(stated), failure)
    columns, contaminated = Columns(np.array(stated), len(used)), evidence.contaminated
    try:
        return replace(
            evidence,
            request=columns.narrowed(evidence.request),
            result=columns.narrowed(evidence.result),
            table=columns.of_table(table),
            given_test=test and columns.of_table(test),
            contaminated=contaminated and (columns.of_rows(contaminated[0]), *contaminated[1:]),
        )
    except ValueError as error:
        raise Rejected(f"The evidence does not fit the certificate's columns: {error}.") from error
