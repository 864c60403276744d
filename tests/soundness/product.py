"""The only way to the product: a plain request goes in, and the public result comes out."""

import json
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from breakdown.api_schemas.kinds import JobRequest
from breakdown.data import weights
from breakdown.data.encoding import Encoding
from breakdown.data.identity import dataset_id
from breakdown.data.table import Groups, table_from_arrays
from breakdown.data.weights import weighted
from breakdown.errors import MethodError
from breakdown.jobs.running import LocalContext, answer
from breakdown.proof.balls.overlaps import Overlaps
from breakdown.proof.grounds import ARGUMENTS
from breakdown.proof.worst_rows import Suspects
from breakdown.prover.drivers import SEARCHES, searching_only
from breakdown.results.admission import Described, admitted
from breakdown.results.certificates import CertificateFile
from breakdown.sparse_rows import canonical
from breakdown.verification import NOT_CHECKED, Evidence, verify
from tests.tables.reading import read

__all__ = ["ARGUMENTS", "SEARCHES", "searching_only"]

REQUESTS = TypeAdapter(JobRequest)


def ask(case, table_of=table_from_arrays, training=None):
    """The result as JSON, with its scores and its proofs' methods; or else the error's code."""
    context, fields = LocalContext(training or table_of(case.rows, case.signs)), {}
    if case.part != 1:
        context.given = weighted(context.given, case.parts * case.part, "weight", are_counts=True)
    context.given = context.given if training else _grouped(context.given, case)
    if case.test_rows is not None and "row" not in case.request.get("criterion", {}):
        context.given_test = table_of(case.test_rows, case.test_signs)
        fields["test_dataset_id"] = "unsaved"
    return _answered(_frozen(case.request, context.table) | fields, context)


def ask_steps(case):
    """Nothing is frozen for it."""
    table_of = sparse_table if case.is_sparse else table_from_arrays
    context, fields = LocalContext(table_of(case.table(case.raw), case.labels)), {}
    if np.ptp(case.weights):
        context.given = weighted(context.given, case.weights, "weight", are_counts=True)
    context.given = _grouped(context.given, case)
    if case.test_raw is not case.raw and "row" not in case.request.get("criterion", {}):
        context.given_test = table_of(case.table(case.test_raw), case.test_labels)
        fields["test_dataset_id"] = "unsaved"
    return _answered(case.request | fields, context)


def ask_folded(case):
    """The product gets each run of equal rows once, with a count. The result names the copies."""
    steps = np.diff(np.column_stack([case.rows, case.signs]), axis=0, prepend=np.inf)
    firsts = np.flatnonzero(steps.any(axis=1))
    counts = np.diff(firsts, append=len(case.signs))
    with patch.object(weights, "folds", lambda _: True):
        table = table_from_arrays(case.rows[firsts], case.signs[firsts])
        table = weighted(table, counts.astype(float), "count", are_counts=True)
    assert table.dataset.folded
    if isinstance(result := ask(case, training=_grouped(table, case, firsts)), str):
        return result

    def name_copies(part, prefix, following):
        places = []
        for row, count in zip(
            part[f"{prefix}row_indices"], part[f"{prefix}counts"] or [], strict=True
        ):
            places += range(following[row], following[row] + count)
            following[row] += count
        part[f"{prefix}row_indices"] = places

    harms = [harm["bad_rows"] for harm in result.get("harm", [])]
    for witness in filter(None, [result["witness"], result.get("relaxed_witness"), *harms]):
        following = firsts.tolist()
        name_copies(witness, "dropped_", following)
        for replacement in witness["replacements"]:
            name_copies(replacement, "", following)
    if result["scores"] and case.test_rows is None:
        for name, values in result["scores"].items():
            if isinstance(values, list) and len(values) == len(counts):
                result["scores"][name] = [
                    values[at] for at in np.arange(len(counts)).repeat(counts)
                ]
    return result


def sparse_table(rows, signs):
    table = table_from_arrays(rows, signs)
    encoding = Encoding(columns=[], sparse_columns=table.dataset.feature_names)
    table = replace(table, features=canonical(table.features), given_encoding=encoding)
    return table.with_entries_counted()


def ask_sparse(case):
    # On so few rows, refitting every set would hide the proof that large tables rest on.
    with searching_only("balls"):
        return ask(case, sparse_table)


def understated_overlaps():
    """Within it, the proof for sparse rows is false."""
    true = Overlaps.of
    return patch.object(Overlaps, "of", lambda overlaps, m: true(overlaps, m) / 3)


def forgotten_steps():
    """Within it, a proof by refits leaves every step frozen."""
    return patch("breakdown.proof.batches.fits.changed_parts", lambda _: set())


def groups_as_rows():
    """Within it, a proof allows for as many rows as it should for groups."""
    return patch.object(Suspects, "most_rows", lambda _, units: units)


def ask_classes(case):
    context = LocalContext(_grouped(table_from_arrays(case.rows, case.labels), case))
    return _answered(_frozen(case.request, context.table), context)


def ask_regression(case):
    """The table is uploaded as text, and the result must pass `verify`."""
    groups = {name: [f"g{code}" for code in codes] for name, codes in case.groups.items()}
    labels = case.labels if case.is_number else case.labels.astype(int)
    table = read(
        pd.DataFrame({**case.features, **case.beside, **groups, "y": labels}).to_csv(index=False),
        outcome="number" if case.is_number else "class",
        include=[*case.features],
        group_columns=[*groups],
        **{f"{name}_column": name for name in case.beside},
    )
    table.dataset.id = dataset_id(table, table.encoding)
    context = LocalContext(table)
    asked = REQUESTS.validate_python(case.request | {"dataset_id": table.dataset.id})
    try:
        result = answer(asked, context)
    except MethodError as error:
        return error.code
    file = CertificateFile.model_validate_json(context.attachments["certificate"])
    lines = verify(Evidence(admitted(asked, Described.of(table), None)[0], result, file, table))
    assert not [line for line in lines if line.startswith(NOT_CHECKED)]
    return result.model_dump(mode="json") | {"methods": {each.method for each in file.grounds}}


def _grouped(table, case, rows=slice(None)):
    columns = (
        Groups(column, [*map(str, range(codes.max() + 1))], codes[rows].astype(np.int32))
        for column, codes in case.groups.items()
    )
    return table.with_groups(columns) if case.groups else table


def _frozen(body, table):
    """The oracle keeps the clean rows' scaling and class weights, so the product is told to."""
    model = body["model"] | {"standardize": body["model"]["standardize"] and "fixed"}
    if model["class_weight"] == "balanced":
        totals = np.bincount(table.class_index[table.first_copies()], table.row_weights())
        balanced = (totals.mean() / totals).tolist()
        model["class_weight"] = dict(zip(table.dataset.class_values, balanced, strict=True))
    return body | {"model": model}


def _answered(body, context):
    request = REQUESTS.validate_python(body | {"dataset_id": "unsaved"})
    try:
        result = answer(request, context).model_dump(mode="json")
    except MethodError as error:
        return error.code
    scores = json.loads(context.attachments.get("scores", "null"))
    grounds = json.loads(context.attachments["certificate"])["grounds"]
    return result | {"scores": scores, "methods": {each["method"] for each in grounds}}
