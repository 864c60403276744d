"""A sign with `minus` and `value`, against refits of every set of rows by other libraries."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import breakdown
from breakdown.prover.drivers import searching_only
from breakdown.verification import NOT_CHECKED, Rejected, verify
from tests.classes.jobs import clouds, evidence_of

DROPS = {"contamination": {"type": "drop"}}
QUICK = {"effort": "quick"}
FIXED = {"loss": "logistic", "C": 1, "standardize": "fixed"}
rng = np.random.default_rng(3)
PLAIN = rng.normal(size=(14, 2))
Y = 1 * (PLAIN @ [2, -1] + rng.logistic(size=14) > 0)
X = PLAIN * [1, 5] + [3, -20]


def sign(**fields):
    return {"type": "sign", "feature": "x0", "minus": "x1"} | fields


def job(table, minus="x2", **fields):
    """Its features are numbered from 1, where the library's are from 0."""
    criterion = sign(feature="x1", minus=minus, **fields)
    return evidence_of("breakdown", FIXED, table, criterion=criterion, **DROPS)


def in_table_units(rows, labels, scaler=None):
    scaler = scaler or StandardScaler().fit(rows)
    model = LogisticRegression(solver="newton-cholesky", tol=1e-11)
    return model.fit(scaler.transform(rows), labels).coef_ / scaler.scale_


def fewest_dropped(reading, n, value):
    def crosses(gone):
        return (reading(np.delete(np.arange(n), gone)) - value) * lead <= 0

    lead = reading(np.arange(n)) - value
    return next(k for k in range(1, 4) if any(map(crosses, combinations(range(n), k)))), crosses


@pytest.mark.parametrize("argument", ["refits", "region", "boxes", "plane", "balls"])
@pytest.mark.parametrize(("minus", "shift"), [("x2", -0.3), (None, 0.03)])
def test_each_argument_bounds_a_difference_in_the_tables_units(argument, minus, shift):
    def reading(kept):
        return in_table_units(X[kept], Y[kept], scaler)[0] @ [1, -bool(minus)]

    scaler = StandardScaler().fit(X)
    value = reading(slice(None)) + shift
    with searching_only(argument):
        evidence = job((X, Y), minus, value=value)
    result, (fewest, crosses) = evidence.result, fewest_dropped(reading, len(Y), value)
    assert result.rows_lower <= fewest == result.rows_upper
    assert result.rows_lower == fewest or argument != "refits"
    assert crosses(result.witness.dropped_row_indices)
    figures = result.criterion_values
    assert (figures.clean, figures.limit) == pytest.approx((value - shift, value))
    assert not any(line.startswith(NOT_CHECKED) for line in verify(evidence))


def test_a_proof_for_one_value_does_not_pass_for_a_nearer_one():
    evidence = job((X, Y), value=0.2)
    near = evidence.result.criterion_values.clean - 0.01
    assert evidence.result.rows_lower > 1
    evidence.request.criterion.value = evidence.certificate.criterion.value = near
    with pytest.raises(Rejected):
        [*verify(evidence)]


def test_columns_that_are_standardised_again_keep_the_tables_units():
    def reading(kept):
        return in_table_units(X[kept], Y[kept])[0] @ [1, -1]

    value, spec = reading(slice(None)) - 0.3, {"loss": "logistic", "C": 1}
    result = breakdown.audit(spec, X, Y, criterion=sign(value=value), **DROPS, **QUICK)
    fewest, crosses = fewest_dropped(reading, len(Y), value)
    assert 1 < result.rows_lower <= fewest <= result.rows_upper
    assert crosses(result.witness.dropped_row_indices)
    assert "coefficient of 'x0' less that of 'x1' to" in result.summary
    assert "coefficient of x0 less that of x1" in result.report()


def test_a_pipelines_difference_is_in_the_units_of_its_reported_fit():
    pipeline = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-10)).fit(X, Y)
    value = np.subtract(*pipeline[-1].coef_[0]) - 0.3
    result = breakdown.audit(pipeline, X, Y, criterion=sign(value=value), **DROPS, **QUICK)
    clean, shown = (np.subtract(*each.fit.coefficients) for each in (result, result.witness))
    figures = result.criterion_values
    assert (figures.clean, figures.shown) == pytest.approx((clean, shown))
    assert clean == pytest.approx(value + 0.3) and shown <= value


@pytest.mark.parametrize("model", [FIXED, LogisticRegression(tol=1e-10).fit(X, Y)])
@pytest.mark.parametrize("minus", ["x1", None])
def test_a_clean_fit_at_the_value_is_broken_already(model, minus):
    asked = {"criterion": sign(minus=minus), "prove": False, **DROPS, **QUICK}
    first, second = breakdown.audit(model, X, Y, **asked).fit.coefficients
    asked["criterion"]["value"] = first - second * bool(minus)
    result = breakdown.audit(model, X, Y, **asked)
    assert result.rows_lower == result.rows_upper == 0
    assert "is already" in result.summary


def test_one_of_several_classes_has_its_own_difference():
    def reading(kept):
        return in_table_units(rows[kept], labels[kept], scaler)[2, :2] @ [1, -1]

    rows, labels = clouds((4, 4, 4))
    scaler = StandardScaler().fit(rows := rows * [1, 4, 1])
    value = reading(slice(None)) * 0.7
    fewest, crosses = fewest_dropped(reading, len(labels), value)
    for argument in ("refits", "softmax_region"):
        with searching_only(argument):
            evidence = job((rows, labels), value=value, class_value="c")
        assert evidence.result.rows_lower <= fewest == evidence.result.rows_upper
        assert crosses(evidence.result.witness.dropped_row_indices)
        assert not any(line.startswith(NOT_CHECKED) for line in verify(evidence))


@pytest.mark.parametrize("model", [FIXED, FIXED | {"standardize": True}, LogisticRegression()])
def test_pab_watches_the_value_in_the_tables_units(model):
    clean = np.subtract(*in_table_units(X, Y)[0])
    if not isinstance(model, dict):
        clean = np.subtract(*model.fit(X, Y).coef_[0])
    attack = {"type": "adversarial", "levels": [0, 1], **DROPS}
    for shift, expected in [(-0.02, [0, 1]), (3, [0, 0]), (-0.9, [0, 0])]:
        asked = {"criterion": sign(value=clean + shift), "perturbation": attack, **QUICK}
        result = breakdown.pab(model, X, Y, replications=1, whole_table=True, **asked)
        assert [point.pab for point in result.curves[0].points] == expected


def matches():
    """Each pair's wins and losses. A row has 1 for the first player, and −1 for the second."""
    records = {(0, 1): (6, 3), (0, 2): (4, 3), (1, 2): (3, 3)}
    games = [
        (np.subtract(*np.eye(3)[[*pair]]) * side, int(won == (side > 0)))
        for pair, (wins, losses) in records.items()
        for side, won in zip([1, -1] * 9, [True] * wins + [False] * losses, strict=False)
    ]
    rows, outcomes = map(np.array, zip(*games, strict=True))
    return pd.DataFrame(rows + 0.0, columns=[*"abc"]), outcomes


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.SingularMatrixWarning")
@pytest.mark.parametrize("source", ["spec", "statsmodels"])
def test_a_bradley_terry_ranking_has_differences_and_no_coefficients(source):
    def reading(kept):
        fit = sm.Logit(won[kept], players.to_numpy()[kept, :2]).fit(disp=0)
        return fit.params[0] - fit.params[1]

    players, won = matches()
    spec = {"loss": "logistic", "regularization": 0, "fit_intercept": False, "standardize": False}
    given = [spec, players, won]
    if source == "statsmodels":
        given = [sm.GLM(won, players, sm.families.Binomial()).fit()]
    asked = sign(feature="a", minus="b", value=0.25)
    result = breakdown.audit(*given, criterion=asked, **DROPS)
    fewest, crosses = fewest_dropped(reading, len(won), 0.25)
    assert 1 < result.rows_lower == fewest == result.rows_upper
    assert crosses(result.witness.dropped_row_indices)
    assert result.criterion_values.clean == pytest.approx(reading(slice(None)))
    with pytest.raises(breakdown.ServiceError, match="can be anything"):
        breakdown.audit(*given, criterion=asked | {"minus": None}, **DROPS)


def test_a_difference_from_a_copied_column_is_refused_whatever_its_units():
    rows = np.column_stack([PLAIN[:, 0], 1e7 * PLAIN[:, 1], 1e7 * PLAIN[:, 1]])
    with pytest.raises(breakdown.ServiceError, match="'x0' or 'x1' is constant or collinear"):
        breakdown.audit({"loss": "square", "regularization": 0}, rows, Y, criterion=sign(), **DROPS)
