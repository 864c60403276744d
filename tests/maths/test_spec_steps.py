"""Proofs about a spec's own steps, against our own `fit` of each bad table, uploaded afresh."""

from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import pytest
from pydantic import TypeAdapter
from scipy import sparse

from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.kinds.guarantee import Scores
from breakdown.api_schemas.problems import ServiceError
from breakdown.api_schemas.witnesses import BadRows
from breakdown.budget import Budget
from breakdown.data.identity import dataset_id
from breakdown.data.table import table_from_arrays
from breakdown.jobs.kinds.breakdown import run_gate
from breakdown.jobs.running import LocalContext, answer
from breakdown.prover import drivers
from breakdown.results.certificates import CertificateFile
from breakdown.results.posing import fit_asked, pose
from breakdown.results.retraining.specs import spec_readings
from breakdown.results.table_forms import Columns, in_use
from breakdown.verification import NOT_CHECKED, Evidence, Rejected, verify
from tests.classes.jobs import clouds
from tests.classes.jobs import evidence_of as class_evidence
from tests.maths.reference import two_clouds
from tests.tables.reading import held_out, read

LOGISTIC = {"loss": "logistic", "C": 0.1}
RAW = LOGISTIC | {"standardize": False}
GRID = {"loss": "logistic", "regularization_grid": [0.1, 0.3]}
NUMBERS, GAPS, LEVELS = ("dose", "income"), ("dose", "age"), ("dose", "site")


def rows_of(n, seed):
    random = np.random.default_rng(seed)
    signs = np.where(np.arange(n) % 5 < 2, 1, -1)
    values = np.round(random.normal(size=(n, 3)) + signs[:, None], 3)
    return [
        {
            "dose": dose,
            "income": 50 * income + 300,
            "age": "" if at % 7 == 3 else age,
            "site": "bcd"[at % 3],
            "y": "yes" if sign > 0 else "no",
        }
        for at, ((dose, income, age), sign) in enumerate(zip(values.tolist(), signs, strict=True))
    ]


ROWS, TEST = rows_of(30, 0), rows_of(12, 1)


def as_csv(rows, columns):
    lines = [[*columns, "y"], *([row[name] for name in (*columns, "y")] for row in rows)]
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


def uploaded(rows, columns, test_rows=TEST):
    table = read(as_csv(rows, columns), positive="yes", missing="impute")
    table.dataset.id = dataset_id(table, table.encoding)
    test = held_out(table, as_csv(test_rows, columns), unseen="baseline")
    test.dataset.id = dataset_id(test, test.encoding)
    return table, test


def request_of(table, model, threat=None, kind="guarantee", **fields):
    fields |= {"kind": kind, "dataset_id": table.dataset.id, "model": model, "effort": "quick"}
    fields |= {"contamination": {"type": threat}} if threat else {}
    return TypeAdapter(JobRequest).validate_python(fields)


def evidence_of(tables, model, threat, **fields):
    table, test = tables
    fields |= {} if "kind" in fields else {"draws": 0}
    request = request_of(table, model, threat, test_dataset_id=test.dataset.id, **fields)
    context = LocalContext(table, given_test=test)
    result, files = answer(request, context), context.attachments
    certificate = CertificateFile.model_validate_json(files["certificate"])
    scores = Scores.model_validate_json(files["scores"]) if "scores" in files else None
    request = request.resolved(table.dataset)
    return Evidence(request, result, certificate, table, test, scores=scores)


def question_of(table, model, threat, **fields):
    request = request_of(table, model, threat, **{"rows": 1} | fields).resolved(table.dataset)
    fitted = fit_asked(request, table, Budget("quick"))
    return pose(request, fitted, table, table, Budget("quick")).question


def codes(result):
    return {each.code for each in result.assumptions}


def retrained_scores(rows, columns, model):
    table, test = uploaded(rows, columns)
    fit = answer(request_of(table, model, kind="fit"), LocalContext(table)).fit
    return fit.intercept + test.features @ fit.coefficients


def new_rows(columns):
    """Clean rows with the other label, and some with a gap or a new level. All are in range."""
    ends = sorted(ROWS, key=lambda row: row["dose"])
    for row in (ends[2], ends[8], ends[-9], ends[-3]):
        other = row | {"y": "no" if row["y"] == "yes" else "yes"}
        yield other
        if "age" in columns:
            yield other | {"age": ""}
        if "site" in columns:
            yield from (other | {"site": level} for level in "az")


def bad_tables(threat, columns):
    if threat == "insert":
        return [[*ROWS, row] for row in new_rows(columns)]
    if threat == "bounded":
        return [[*ROWS[:at], row, *ROWS[at + 1 :]] for row in new_rows(columns) for at in (0, 3, 7)]
    kept = [(ROWS[:at] + ROWS[at + 1 :], row) for at, row in enumerate(ROWS)]
    if threat == "drop":
        return [rest for rest, _ in kept]
    flipped = [row | {"y": "no" if row["y"] == "yes" else "yes"} for row in ROWS]
    return [[*ROWS[:at], row, *ROWS[at + 1 :]] for at, row in enumerate(flipped)]


@pytest.mark.parametrize(
    ("model", "threat", "columns"),
    [
        (LOGISTIC, "drop", NUMBERS),
        (LOGISTIC, "bounded", NUMBERS),
        ({"loss": "logistic", "regularization": 0.2}, "insert", NUMBERS),
        (LOGISTIC | {"fit_intercept": False}, "drop", NUMBERS),
        (LOGISTIC | {"class_weight": "balanced"}, "label_flip", NUMBERS),
        (GRID, "label_flip", NUMBERS),
        (GRID | {"class_weight": "balanced"}, "drop", NUMBERS),
        (RAW, "drop", GAPS),
        (LOGISTIC, "insert", GAPS),
        (LOGISTIC, "drop", LEVELS),
        (RAW, "insert", LEVELS),
    ],
)
def test_every_retrained_score_is_within_its_proved_limits(model, threat, columns):
    evidence = evidence_of(uploaded(ROWS, columns), model, threat, rows=1)
    result, scores = evidence.result, evidence.scores
    assert result.metrics.accuracy.proved and "retrained_steps" in codes(result)
    assert "C" in model or "constant_c" not in codes(result)
    assert not (result.witness.size and result.witness.proved)
    trained = result.model.model_dump()
    assert result.model == evidence.request.model
    found = [retrained_scores(rows, columns, trained) for rows in bad_tables(threat, columns)]
    assert np.all(scores.proved_low <= np.min(found, axis=0) + 1e-9)
    assert np.all(scores.proved_high >= np.max(found, axis=0) - 1e-9)
    lines = [*verify(evidence, run_gate)]
    assert any(line.startswith("However the steps come out: The proof holds") for line in lines)
    assert not any(line.startswith(NOT_CHECKED) for line in lines)


@pytest.mark.parametrize("standardize", [True, "fixed"])
def test_random_draws_are_of_the_spec_that_the_result_gives(standardize):
    """Only a frozen spec's λ becomes a C when rows are dropped."""
    model = {"loss": "logistic", "regularization": 0.2, "standardize": standardize}
    table, test = uploaded(ROWS, NUMBERS)
    request = request_of(table, model, "drop", rows=10).resolved(table.dataset)
    given = answer(
        request.model_copy(update={"prove": False, "draws": 0}), LocalContext(table)
    ).model
    dropped = BadRows(replacements=[], dropped_row_indices=[*range(10)])
    scores = spec_readings(request, table, test).procedure.train(dropped).scores("test")
    assert (given.C is None) == (standardize is True)
    assert scores == pytest.approx(retrained_scores(ROWS[10:], NUMBERS, given.model_dump()))


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
@pytest.mark.parametrize("threat", ["label_flip", "drop"])
def test_three_classes_keep_their_coefficients_within_the_proved_limits(loss, threat):
    rows, labels = clouds((9, 6, 7))
    model = {"loss": loss, "regularization": 0.5, "class_weight": "balanced"}
    fields = {"contamination": {"type": threat}, "rows": 1, "draws": 0}
    result = class_evidence("guarantee", model, (rows, labels), **fields).result
    low, high = np.array([(one.proved_low, one.proved_high) for one in result.coefficients]).T
    places = np.arange(len(rows))
    tables = [(rows[places != at], labels[places != at]) for at in places]
    if threat == "label_flip":
        tables = [(rows, np.where(places == at, new, labels)) for at in places for new in "abc"]
    for each in tables:
        found = np.ravel(class_evidence("fit", model, each).result.fit.class_coefficients)
        assert np.all(low - 1e-9 <= found) and np.all(found <= high + 1e-9)


def test_a_bracket_holds_for_every_pair_of_dropped_rows():
    rows, criterion = ROWS[:16], {"type": "sign", "feature": "dose"}
    fields = {"kind": "breakdown", "criterion": criterion, "tolerate_fraction": 2 / 16}
    evidence = evidence_of(uploaded(rows, NUMBERS), LOGISTIC, "drop", **fields)
    assert evidence.result.verdict == "pass" and [*verify(evidence, run_gate)]
    for kept in combinations(rows, 14):
        table = read(as_csv(kept, NUMBERS), positive="yes")
        fit = answer(request_of(table, LOGISTIC, kind="fit"), LocalContext(table)).fit
        assert fit.coefficients[0] > 0


@pytest.mark.parametrize(
    ("model", "threat", "columns", "fields"),
    [
        (LOGISTIC, "label_flip", ("age", "site"), {}),
        (LOGISTIC | {"standardize": "fixed"}, "bounded", ("age", "site"), {}),
        (RAW, "drop", LEVELS, {}),
        ({"loss": "logistic", "regularization": 0}, "drop", ("dose",), {}),
        (LOGISTIC | {"class_weight": "balanced"}, "drop", NUMBERS, {"rows": 0}),
        (RAW, "label_flip", NUMBERS, {"steps": {"penalty_per_row": True}}),
    ],
)
def test_steps_that_the_bad_rows_cannot_change_are_not_posed(model, threat, columns, fields):
    assert question_of(uploaded(ROWS, columns)[0], model, threat, **fields).steps is None


def test_a_bounded_loss_is_posed_with_the_scaling_that_its_fit_takes():
    question = question_of(uploaded(ROWS, NUMBERS)[0], {"loss": "sigmoid"}, "arbitrary")
    (scaler,) = question.steps.scalers
    incomes = np.array([row["income"] for row in ROWS])
    deviation = np.quantile(abs(incomes - np.median(incomes)), 0.5, method="inverted_cdf")
    assert scaler.by == "median_deviation"
    assert scaler.units[1] == pytest.approx(1 / (1.4826 * deviation), rel=1e-4)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (LOGISTIC | {"kernel": {"type": "gaussian"}}, "the scaling of the columns"),
        (RAW | {"C": None, "regularization_grid": [0, 1]}, "the tuned λ, which may be 0"),
    ],
)
def test_no_search_is_spent_on_a_step_that_no_proof_covers(model, cause, monkeypatch):
    monkeypatch.setattr(drivers, "searches_for", None)
    result = evidence_of(uploaded(ROWS, ("dose",)), model, "drop", rows=1).result
    assert result.metrics.accuracy.proved is None and cause in result.no_proof_reason
    assert "retrained_steps" not in codes(result)


def test_a_proof_that_is_not_found_names_the_step_and_its_cure():
    weak = LOGISTIC | {"C": 1e4}
    result = evidence_of(uploaded(ROWS, NUMBERS), weak, "bounded", rows=8).result
    assert result.metrics.accuracy.proved is None
    assert "must allow for working out the scaling of the columns" in result.no_proof_reason
    assert 'set `standardize` to "fixed"' in result.no_proof_reason


def test_a_value_that_only_a_test_row_lacks_moves_with_the_median():
    whole = [row | {"age": at / 10} for at, row in enumerate(ROWS)]
    evidence = evidence_of(uploaded(whole, GAPS), RAW, "drop", rows=1)
    dropped = [whole[:at] + whole[at + 1 :] for at in range(len(whole))]
    found = [retrained_scores(rows, GAPS, RAW) for rows in dropped]
    assert np.all(evidence.scores.proved_low <= np.min(found, axis=0) + 1e-9)
    assert np.all(evidence.scores.proved_high >= np.max(found, axis=0) - 1e-9)
    none_lacking = evidence_of(uploaded(whole, GAPS, whole), RAW, "drop", rows=1)
    assert "retrained_steps" in codes(evidence.result) - codes(none_lacking.result)


def test_a_weighted_median_gets_no_proof():
    rows = [row | {"w": 1 + at % 3} for at, row in enumerate(ROWS)]
    table = read(as_csv(rows, (*GAPS, "w")), missing="impute", weight_column="w")
    result = answer(request_of(table, RAW, "drop", rows=1), LocalContext(table))
    assert result.metrics.accuracy.proved is None and "imputed median" in result.no_proof_reason


def test_a_test_row_of_an_unknown_level_gets_no_proof_against_new_rows():
    tables = uploaded(ROWS, LEVELS, [*TEST, TEST[0] | {"site": "z"}])
    result = evidence_of(tables, RAW, "insert", rows=1).result
    assert result.metrics.accuracy.proved is None and "no training row" in result.no_proof_reason


def test_the_first_level_must_outlast_the_rows():
    tables = uploaded([ROWS[0] | {"site": "a"}, ROWS[1] | {"site": "a"}, *ROWS[2:]], LEVELS)
    one, two = (evidence_of(tables, LOGISTIC, "drop", rows=rows).result for rows in (1, 2))
    assert one.metrics.accuracy.proved and two.metrics.accuracy.proved is None
    assert "the first level of 'site'" in two.no_proof_reason.replace('"', "'")


def test_shards_prove_every_value_of_a_grid():
    tables = uploaded(ROWS, NUMBERS)
    evidence = evidence_of(tables, GRID, "drop", rows=3, shards=2)
    assert evidence.result.metrics.accuracy.proved and [*verify(evidence, run_gate)]
    for strength in GRID["regularization_grid"]:
        scores = retrained_scores(ROWS, NUMBERS, {"loss": "logistic", "regularization": strength})
        assert np.all(evidence.scores.proved_low <= scores)
        assert np.all(scores <= evidence.scores.proved_high)


BALANCED = {"balanced": "weights"}
WEIGHTED = RAW | {"class_weight": {"yes": 30 / 24, "no": 30 / 36}}


@cache
def with_named_steps():
    return evidence_of(uploaded(ROWS, ("dose",)), WEIGHTED, "label_flip", rows=1, steps=BALANCED)


def test_steps_that_a_request_names_are_proved_and_its_witnesses_say_that_they_are_frozen():
    evidence, balanced = with_named_steps(), RAW | {"class_weight": "balanced"}
    assert {"retrained_steps", "frozen_witnesses"} <= codes(evidence.result)
    assert any("leave the request's `steps`" in line for line in verify(evidence, run_gate))
    tables = bad_tables("label_flip", ("dose",))
    found = [retrained_scores(rows, ("dose",), balanced) for rows in tables]
    assert np.all(evidence.scores.proved_low <= np.min(found, axis=0) + 1e-9)
    assert np.all(evidence.scores.proved_high >= np.max(found, axis=0) - 1e-9)


def test_evidence_may_neither_drop_its_steps_nor_gain_any():
    honest = with_named_steps()
    frozen = evidence_of(uploaded(ROWS, ("dose",)), WEIGHTED, "label_flip", rows=1)
    claiming = frozen.result.model_copy(update={"assumptions": honest.result.assumptions})
    for forged in (
        replace(honest, request=frozen.request),
        replace(frozen, request=honest.request, result=claiming),
    ):
        with pytest.raises(Rejected, match=r"and the evidence gives|The proof does not hold"):
            [*verify(forged, run_gate)]


def test_evidence_without_its_encoding_still_has_its_imputers():
    table = uploaded(ROWS, GAPS)[0]
    evidence = evidence_of((table, table), RAW, "drop", rows=1)
    bare = replace(table, given_encoding=None)
    lines = verify(replace(evidence, table=bare, given_test=bare), run_gate)
    assert any(line.startswith("However the steps come out") for line in lines)


SCALER = {"by": "standard", "features": [0], "units": [1]}


@pytest.mark.parametrize(
    ("model", "steps", "cause"),
    [
        (LOGISTIC, {"scalers": [SCALER]}, "standardises too"),
        (RAW | {"class_weight": "balanced"}, {"balanced": "rows"}, "evens out weights"),
        (GRID, {"penalties": [{"C": 1}]}, "not both"),
        (RAW, {"imputers": [{"by": "mean", "feature": 0, "fill": 0}]}, "imputes 'age'"),
        (RAW, {"categories": [{"features": [1, 2]}]}, "'site=c'"),
        (RAW | {"kernel": {"type": "gaussian"}}, {"penalties": [{"C": 1, "l1_ratio": 1}]}, "of 0"),
    ],
)
def test_steps_that_contradict_the_spec_are_refused(model, steps, cause):
    table = uploaded(ROWS, ("age", "site"))[0]
    with pytest.raises(ServiceError, match=cause) as raised:
        request_of(table, model, "drop", rows=1, steps=steps).resolved(table.dataset)
    assert (raised.value.problem.status, raised.value.problem.code) == (422, "invalid_steps")


@pytest.mark.parametrize(("width", "is_whole"), [(60, True), (3000, False)])
def test_only_a_table_of_few_columns_is_fitted_in_all_of_them(width, is_whole):
    question = question_of(table_from_arrays(*two_clouds(0, 20, width)), LOGISTIC, "drop")
    assert (question.space.rotation is None) == is_whole == (question.steps is not None)


def test_steps_keep_their_columns_in_a_sparse_table_that_is_cut_down():
    rows = sparse.csr_array(([1.0, 2.0, 3.0], ([0, 1, 1], [2, 5, 7])), (2, 9))
    table = replace(table_from_arrays(rows.toarray(), [0, 1]), features=rows)
    units = [1, 1, 0.5, 1, 1, 0.25, 1, 0.2, 1]
    steps = {
        "scalers": [{"by": "max_abs", "features": [*range(9)], "units": units}],
        "imputers": [{"by": "mean", "feature": 8, "fill": 0}],
        "categories": [{"features": [5, 7]}],
    }
    request = request_of(table, RAW, "drop", rows=1, steps=steps)
    assert np.flatnonzero(in_use(request, table, table)).tolist() == [2, 5, 7, 8]
    columns = Columns(np.array([0, 2, 5, 7, 8]), 9)
    narrow = columns.narrowed(request)
    assert narrow.steps.scalers[0].units == [1, 0.5, 0.25, 0.2, 1]
    assert (narrow.steps.imputers[0].feature, narrow.steps.categories[0].features) == (4, [2, 3])
    assert columns.widened(narrow) == request


def test_harden_judges_the_own_model_with_its_steps_beside_a_frozen_copy():
    table, model = uploaded(ROWS, NUMBERS)[0], LOGISTIC | {"class_weight": "balanced"}
    search = request_of(table, model, "drop", "harden", tolerate_fraction=0.1, losses=["square"])
    found = answer(search, LocalContext(table)).candidates
    own, frozen = sorted((c for c in found if c.model.loss == "logistic"), key=lambda c: not c.own)
    assert own.own and (own.model.standardize, own.model.class_weight) == (True, "balanced")
    assert frozen.model.has_frozen_scaling() and frozen.model.class_weight != "balanced"
    alone = answer(request_of(table, model, "drop", rows=3, draws=0), LocalContext(table))
    assert (
        0
        < own.proved()
        <= min(alone.metrics.balanced_accuracy.shown, own.guarantee.balanced_accuracy.shown)
    )


def test_freezing_is_recommended_only_where_it_helps():
    def advice(model, fraction):
        fields = {"kind": "breakdown", "criterion": {"type": "angle"}}
        found = evidence_of(tables, model, "bounded", **fields, tolerate_fraction=fraction)
        assert [*verify(found, run_gate)]
        ideas = found.result.recommendations
        return found.result.verdict, [i for i in ideas if i.request.model.has_frozen_scaling()]

    tables = uploaded(ROWS, NUMBERS)
    assert advice(LOGISTIC, 0.9) == ("fail", [])
    verdict, freezing = advice(LOGISTIC | {"C": 1, "kernel": {"type": "gaussian"}}, 0.04)
    assert verdict == "inconclusive" and freezing[0].result.verdict == "pass"
    assert freezing[0].message.startswith("Freeze")


def test_a_kernel_gets_no_proof_once_a_level_can_lose_its_rows():
    rows = [*ROWS, ROWS[0] | {"site": "z"}]
    model = RAW | {"kernel": {"type": "gaussian"}}
    result = evidence_of(uploaded(rows, LEVELS), model, "drop", rows=1).result
    assert result.metrics.accuracy.proved is None and "the levels of" in result.no_proof_reason
    assert evidence_of(uploaded(ROWS, LEVELS), model, "drop", rows=1).result.metrics.accuracy.proved


def test_a_retrained_scaler_may_not_come_before_constants():
    """They would move the scaler's 0, about which a model with no free intercept is fitted."""
    steps = {"scalers": [{"by": "max_abs", "features": [0], "units": [1], "centres": False}]}
    table = uploaded(ROWS, NUMBERS)[0]
    with pytest.raises(ServiceError, match="standardises too"):
        question_of(
            table, LOGISTIC | {"standardize": "fixed", "fit_intercept": False}, "drop", steps=steps
        )
