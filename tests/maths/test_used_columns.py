"""A sparse table that is mostly empty columns is answered on the rest, and just as soundly."""

import json
import tracemalloc
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from breakdown.data.encoding import Encoding
from breakdown.data.identity import dataset_id
from breakdown.jobs import table_views
from breakdown.jobs.running import LocalContext, answer, result_from, shard_value
from breakdown.model.predictor import Predictor
from breakdown.prover.drivers import SEARCHES, searching_only
from breakdown.reports.tables import by_weight
from breakdown.results.certificates import CertificateFile
from breakdown.sparse_rows import canonical, compressed, point_row
from breakdown.verification import Evidence
from tests.maths.test_forgeries import assert_rejected, assert_whole
from tests.maths.test_sparse import texts
from tests.soundness.draw import draw_sparse
from tests.soundness.product import REQUESTS, ask_sparse, sparse_table
from tests.soundness.refute import refute

WIDTH = 3000
PLACES = 7 + 70 * np.arange(40)
"""Of the texts' columns. Only the test rows have entries in the last five."""
ROWS, SIGNS = texts(150)
ROWS[:120, -5:] = 0
MODEL = {"loss": "logistic", "C": 0.5, "standardize": False}
BOUNDED = {"contamination": {"type": "bounded"}}


def hashed(part, width):
    rows, names = canonical(ROWS[part]), [f"x{at}" for at in range(width)]
    table = sparse_table(ROWS[part], SIGNS[part])
    table = replace(
        table,
        dataset=table.dataset.model_copy(update={"feature_names": names}),
        features=compressed(rows.data, PLACES[rows.indices], rows.indptr, width),
        given_encoding=Encoding(columns=[], sparse_columns=names),
    )
    table.dataset.id = dataset_id(table, table.encoding)
    return table


def posed(width=WIDTH, **fields):
    context = LocalContext(hashed(slice(120), width))
    if fields["kind"] == "guarantee":
        context.given_test = hashed(slice(120, None), width)
        fields["test_dataset_id"] = context.given_test.dataset.id
    fields = {"dataset_id": context.table.dataset.id, "model": MODEL, "effort": "quick"} | fields
    return REQUESTS.validate_python(fields).resolved(context.table.dataset), context


def evidence_of(**fields):
    request, context = posed(**fields)
    result = answer(request, context)
    file = CertificateFile.model_validate_json(context.attachments["certificate"])
    return Evidence(request, result, file, context.table, context.given_test)


def on_every_column():
    """As the releases that kept them all."""
    return patch.object(table_views, "_HARMLESS_EMPTY_COLUMNS", WIDTH)


def refitted(table, witness):
    rows, signs = table.features.tolil(), table.signs()
    for one in witness.replacements:
        signs[one.row_indices] = float(one.label)
        for row in one.row_indices:
            rows[[row]] = point_row(one.features, one.feature_indices, WIDTH)
    for one in witness.inserted:
        point = point_row(one.features, one.feature_indices, WIDTH)
        rows = sparse.vstack([rows, *[point] * one.count])
        signs = np.append(signs, [float(one.label)] * one.count)
    return LogisticRegression(C=0.5, tol=1e-10).fit(rows.tocsr(), signs)


def test_a_fit_and_its_predictor_line_up_with_every_column():
    request, context = posed(kind="fit", model=MODEL | {"standardize": True})
    result, rows = answer(request, context), context.table.features.toarray()
    scale = np.where(rows.any(axis=0), rows.std(axis=0), 1)
    theirs = LogisticRegression(C=0.5, tol=1e-10).fit(rows / scale, SIGNS[:120])
    assert result.center == pytest.approx(rows.mean(axis=0))
    assert result.scale == pytest.approx(scale)
    assert result.fit.standardized_coefficients == pytest.approx(theirs.coef_[0], abs=1e-4)
    assert result.fit.coefficients == pytest.approx(theirs.coef_[0] / scale, abs=1e-3)
    new = hashed(slice(120, None), WIDTH).features
    scores = Predictor.from_bytes(context.attachments["predictor"]).scores(new)
    assert scores == pytest.approx(theirs.decision_function(new.toarray() / scale), abs=1e-3)
    assert len(context.attachments["predictor"]) < WIDTH


@pytest.mark.parametrize("threat", ["bounded", "insert"])
def test_a_guarantee_proves_what_it_does_on_every_column(threat):
    asked = {"kind": "guarantee", "contamination": {"type": threat}, "rows": 2}
    # Only the narrow table affords mixes.
    with searching_only(*SEARCHES.keys() - {"mixes"}):
        ours = evidence_of(**asked)
        with on_every_column():
            whole = evidence_of(**asked)
    assert whole.certificate.columns is None and len(whole.result.coefficients) == WIDTH
    assert_whole(whole)
    assert_whole(ours)
    result = ours.result
    assert result.metrics.accuracy.proved == whole.result.metrics.accuracy.proved > 0.4
    assert result.angle_degrees.proved == pytest.approx(whole.result.angle_degrees.proved)

    used = PLACES[ROWS.any(axis=0)]
    assert [each.feature for each in result.coefficients] == [f"x{at}" for at in [0, *used]]
    empty, other = result.coefficients[0], whole.result.coefficients[-1]
    assert empty.proved_low < 0 < empty.proved_high <= other.proved_high + 1e-9
    sizes = [abs(each.value) for each in by_weight(result)]
    assert sizes == sorted(sizes, reverse=True)

    theirs, test = refitted(ours.table, result.witness), ours.test_table
    assert result.witness.fit.coefficients == pytest.approx(theirs.coef_[0], abs=1e-4)
    assert result.metrics.accuracy.shown == pytest.approx(theirs.score(test.features, test.signs()))


def test_a_row_whose_words_are_new_is_attacked_through_them():
    row = {f"x{PLACES[0]}": 0.5, "x2999": 1.0}
    criterion = {"type": "prediction", "row": row}
    evidence = evidence_of(kind="breakdown", criterion=criterion, contamination={"type": "insert"})
    assert_whole(evidence)
    theirs = refitted(evidence.table, evidence.result.witness)
    score = theirs.decision_function(point_row([0.5, 1], [PLACES[0], 2999], WIDTH))[0]
    assert evidence.result.criterion_values.clean < 0 < score and theirs.coef_[0, 2999] > 0


def test_a_recommendation_is_checked_in_the_columns_of_its_gate():
    gate = {"criterion": {"type": "angle", "degrees": 20}, "tolerate_fraction": 0.2}
    evidence = evidence_of(kind="breakdown", model=MODEL | {"C": 10}, **gate, **BOUNDED)
    assert evidence.certificate.columns and evidence.certificate.tried_gates
    assert_whole(evidence)


def test_a_reference_direction_keeps_its_part_in_empty_columns():
    direction = np.zeros(WIDTH)
    direction[[*PLACES[:6], 2999]] = [-1, -1, -1, 1, 1, 1, 2]
    evidence = evidence_of(kind="breakdown", reference_direction=direction.tolist(), **BOUNDED)
    assert_whole(evidence)
    beta = refitted(evidence.table, evidence.result.witness).coef_[0]
    cosine = beta @ direction / np.linalg.norm(beta) / np.linalg.norm(direction)
    assert evidence.result.witness.angle_degrees == pytest.approx(
        np.degrees(np.arccos(cosine)), abs=0.01
    )


def test_nothing_can_be_forged_in_the_columns_that_are_left_out():
    evidence = evidence_of(kind="guarantee", rows=6, **BOUNDED)
    columns = evidence.certificate.columns
    for wrong in (columns[1:], columns[:-1], columns[::-1], [*columns, WIDTH]):
        file = evidence.certificate.model_copy(update={"columns": wrong})
        assert_rejected(replace(evidence, certificate=file), "not those in use")

    forged = evidence.result.model_copy(deep=True)
    forged.fit.coefficients[-1] = 1.0
    assert_rejected(replace(evidence, result=forged), "left out")
    for place, reason in ((WIDTH - 1, "left out"), (WIDTH, "feature_indices")):
        forged = evidence.result.model_copy(deep=True)
        forged.witness.replacements[0].feature_indices[-1] = place
        assert_rejected(replace(evidence, result=forged), reason)


def test_a_shard_stored_on_every_column_is_merged_with_a_new_one():
    request, context = posed(kind="guarantee", rows=2, shards=2, **BOUNDED)
    expected = answer(request, context)
    with on_every_column():
        earlier = json.loads(json.dumps(shard_value(request, 0, context)))
    merged = result_from(request, [earlier, shard_value(request, 1, context)], context)
    assert (merged.metrics, merged.witness) == (expected.metrics, expected.witness)


@pytest.mark.parametrize("asked", [{"kind": "guarantee", "rows": 6}, {"kind": "breakdown"}])
def test_an_empty_column_costs_only_its_zeros_in_the_fits(asked):
    def costs(width):
        request, context = posed(width, **asked, **BOUNDED)
        tracemalloc.start()
        try:
            result = answer(request, context)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        stored = sum(map(len, context.attachments.values()))
        return np.array([peak, len(result.model_dump_json()), stored])

    narrow, width = costs(WIDTH), 2**18
    peak, result, attachments = (costs(width) - narrow) / (width - WIDTH)
    # There are up to three fits, each with two lists, and a zero is written as "0.0,".
    assert peak < 100 and result == pytest.approx(4 * (4 if "rows" in asked else 6))
    assert attachments == 0


def with_every_column(value, names):
    """A result's JSON, with its points and a guarantee's coefficients spelled out."""
    if isinstance(value, list):
        return [with_every_column(each, names) for each in value]
    if not isinstance(value, dict):
        return value
    value = {key: with_every_column(each, names) for key, each in value.items()}
    if places := value.get("feature_indices"):
        value["features"] = point_row(value["features"], places, len(names)).toarray()[0].tolist()
    if value.get("kind") == "guarantee":
        listed = {each["feature"]: each for each in value["coefficients"]}
        assert len(listed) < len(names)
        empty = next(each for each in listed.values() if not each["value"])
        value["coefficients"] = [listed.get(name, empty | {"feature": name}) for name in names]
    return value


def padded_outcome(seed):
    """Brute force places its points in all the columns. Test rows use two of the new ones."""
    case = draw_sparse(seed)
    padding = ((0, 0), (0, case.rows.shape[1] + 6))
    case.rows = np.pad(case.rows, padding)
    if case.test_rows is not None:
        case.test_rows = np.pad(case.test_rows, padding)
        if "row" not in case.request.get("criterion", {}):
            case.test_rows[::2, -2:] = 1
    if direction := case.request.get("reference_direction"):
        case.request["reference_direction"] = [*direction, *[0] * padding[1][1]]
    with patch.object(table_views, "_HARMLESS_EMPTY_COLUMNS", 0):
        result = ask_sparse(case)
    names = [f"x{at + 1}" for at in range(case.rows.shape[1])]
    return refute(case, with_every_column(result, names))


def test_brute_force_over_every_column_refutes_no_answer():
    outcomes = [padded_outcome(seed) for seed in range(8, 19)]
    assert sum(outcome.startswith(("proved", "exact")) for outcome in outcomes) >= 5
