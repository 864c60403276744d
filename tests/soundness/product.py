"""The only way to the product: a plain request goes in, and the public result comes out."""

import json
from dataclasses import replace
from unittest.mock import patch

from pydantic import TypeAdapter

from api_schemas.kinds import JobRequest
from breakdown.answers.encoding import Encoding
from breakdown.answers.local import LocalContext, answer
from breakdown.answers.weights import weighted
from breakdown.errors import MethodError
from breakdown.proof import refits
from breakdown.proof.sparse.overlaps import Overlaps
from breakdown.sparse_rows import canonical
from workers.datasets import table_from_arrays

REQUESTS = TypeAdapter(JobRequest)


def ask(case, table_of=table_from_arrays):
    """The result as JSON, with what scores.csv holds; or else the code of the error."""
    context, fields = LocalContext(table_of(case.rows, case.signs)), {}
    if case.part != 1:
        context.given = weighted(context.given, case.parts * case.part, "weight", are_counts=True)
    if case.test_rows is not None and "row" not in case.request.get("criterion", {}):
        context.given_test = table_of(case.test_rows, case.test_signs)
        fields["test_dataset_id"] = "unsaved"
    return _answered(case.request | fields, context)


def sparse_table(rows, signs):
    table = table_from_arrays(rows, signs)
    encoding = Encoding(columns=[], sparse_columns=table.dataset.feature_names)
    table = replace(table, features=canonical(table.features), given_encoding=encoding)
    return table.with_entries_counted()


def ask_sparse(case):
    # On so few rows, refitting every set would hide the proof that large tables rest on.
    with patch.object(refits, "MOST_SETS", 0):
        return ask(case, sparse_table)


def understated_overlaps():
    """Within it, the proof for sparse rows is false."""
    true = Overlaps.of
    return patch.object(Overlaps, "of", lambda overlaps, m: true(overlaps, m) / 3)


def ask_classes(case):
    return _answered(case.request, LocalContext(table_from_arrays(case.rows, case.labels)))


def _answered(body, context):
    request = REQUESTS.validate_python(body | {"dataset_id": "unsaved"})
    try:
        result = answer(request, context).model_dump(mode="json")
    except MethodError as error:
        return error.code
    return result | {"scores": json.loads(context.attachments.get("scores", "null"))}
