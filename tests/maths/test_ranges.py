"""New rows that keep each column within its observed range."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import breakdown
from breakdown.model.ranges import Ranges
from breakdown.studies import pab
from breakdown.verification import Rejected, verify
from tests.classes.jobs import clouds, evidence_of

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "age": RNG.integers(1, 80, 70),
        "fare": RNG.exponential(30, 70).round(2),
        "port": RNG.choice(["c", "q", "s"], 70),
    }
)
Y = (FRAME.fare / 15 - FRAME.age / 20 + RNG.logistic(size=70) > 0).to_numpy().astype(int)
NUMBERS = FRAME[["age", "fare"]]
X = np.column_stack([NUMBERS, RNG.normal(size=70)])
SPEC = {"loss": "logistic", "C": 0.1}
INSERT = {"type": "insert", "within": "range"}
BOUNDED = {"type": "bounded", "within": "range"}
QUICK = {"effort": "quick", "draws": 3}


def points(witness):
    found = [one for one in [*witness.replacements, *witness.inserted] if one.features]
    assert found
    return found


def features(witness, width):
    rows = np.zeros((len(points(witness)), width))
    for row, point in zip(rows, points(witness), strict=True):
        row[point.feature_indices or slice(None)] = point.features
    return rows


def is_within(rows, clean):
    return bool(np.all((clean.min(axis=0) <= rows) & (rows <= clean.max(axis=0))))


def corners(rows):
    return np.array([*itertools.product(*zip(rows.min(axis=0), rows.max(axis=0), strict=True))])


def test_a_sparse_point_is_judged_as_the_dense_one_is():
    clean = np.array([[0, 2, -1], [1, 3, 0], [0, 2.5, 0]])
    tried = np.array([*itertools.product([-1, 0, 1, 2, 4], repeat=3)], float)
    expected = [is_within(row, clean) for row in tried]
    for form in (np.asarray, sparse.csr_array):
        assert Ranges.of(form(clean)).holds(form(tried)).tolist() == expected


TABLES = {
    "linear": (SPEC, X, Y),
    "unscaled": (SPEC | {"standardize": False}, X, Y),
    "polynomial": (SPEC | {"kernel": {"type": "polynomial"}}, X, Y),
    "ranks": (SPEC | {"transform": "rank", "standardize": "fixed"}, X, Y),
    "wide": (SPEC, RNG.exponential(size=(12, 20)), np.arange(12) % 2),
    "three classes": (SPEC, *clouds(spread=1.5)),
    "tree": ({"estimator": "DecisionTreeClassifier"}, X, Y),
}


@pytest.mark.parametrize(("name", "threat"), [*zip(TABLES, itertools.cycle([INSERT, BOUNDED]))])
def test_a_witness_is_within_the_ranges_and_one_outside_is_rejected(name, threat):
    model, rows, labels = TABLES[name]
    evidence = evidence_of(
        "guarantee", model, (rows, labels), rows=5, contamination=threat, draws=2
    )
    assert evidence.result.radius is None
    stored = evidence.certificate.refitted
    sets = stored.searched if stored else [each.bad_rows for each in evidence.certificate.shots]
    sets = [bad for bad in sets if bad.inserted or any(one.features for one in bad.replacements)]
    assert sets and all(is_within(features(bad, rows.shape[1]), rows) for bad in sets)
    assert [*verify(evidence)][-1].startswith("Every number")
    points(sets[0])[0].features[:] = [rows[:, 0].min() - 1e-6, *rows.mean(axis=0)[1:]]
    with pytest.raises(Rejected, match="does not allow"):
        [*verify(evidence)]


@pytest.mark.parametrize("radius", [None, 3.0])
def test_a_sparse_witness_is_within_the_ranges(radius):
    rng = np.random.default_rng(1)
    rows = rng.random((70, 1500)) * (rng.random((70, 1500)) < 0.01)
    rows[:, 0], rows[:, 1] = Y * rng.random(70), 1 + rng.random(70)
    spec, threat = SPEC | {"C": 1, "standardize": False}, INSERT | {"radius": radius}
    result = breakdown.audit(spec, sparse.csr_array(rows), Y, contamination=threat, effort="quick")
    new = features(result.witness, 1500)
    assert is_within(new, rows)
    assert np.linalg.norm(new - rows.mean(axis=0), axis=1).max() <= (radius or np.inf)


def test_a_radius_limits_a_row_as_well():
    threat = BOUNDED | {"radius": 2.0}
    result = breakdown.audit(SPEC, X, Y, contamination=threat, effort="quick")
    new = features(result.witness, 3)
    assert is_within(new, X) and result.radius == 2
    assert np.linalg.norm(StandardScaler().fit(X).transform(new), axis=1).max() <= 2
    assert {"within_radius", "within_range"} <= {each.code for each in result.assumptions}
    assert "in-range row" in result.summary


@pytest.mark.parametrize("threat", [INSERT, BOUNDED])
@pytest.mark.parametrize("scales", [True, False])
def test_no_corner_passes_a_proof_and_the_attack_is_as_bad_as_any(threat, scales):
    rows = X if scales else StandardScaler().fit_transform(X)
    spec = SPEC | {"standardize": scales}
    result = breakdown.guarantee(spec, rows, Y, rows=1, contamination=threat, **QUICK)
    model = make_pipeline(
        StandardScaler(with_std=scales),
        LogisticRegression(C=0.1, solver="newton-cholesky", tol=1e-9),
    )
    telling = np.argsort(-np.abs(model.fit(rows, Y).predict_proba(rows)[:, 1] - Y))
    gone = [[]] if threat is INSERT else telling[[0, 5, 10, -1], None]
    found = []
    for corner, label, at in itertools.product(corners(rows), (0, 1), gone):
        model.fit(np.vstack([np.delete(rows, at, 0), corner]), [*np.delete(Y, at), label])
        found.append(model[-1].coef_[0] / (model[0].scale_ if scales else 1))
    for limits, values in zip(result.coefficients, np.transpose(found), strict=True):
        assert limits.proved_low <= values.min() and values.max() <= limits.proved_high
        assert limits.shown_high - limits.shown_low > 0.8 * np.ptp(values)


def steps(*more):
    numbers = make_pipeline(StandardScaler(), *more)
    return make_column_transformer((numbers, ["age", "fare"]), (OneHotEncoder(), ["port"]))


@pytest.mark.parametrize(
    ("model", "proves"),
    [
        (make_pipeline(steps(), LogisticRegression(C=0.02)), True),
        (make_pipeline(PolynomialFeatures(), StandardScaler(), LogisticRegression(C=0.02)), False),
        (make_pipeline(steps(), DecisionTreeClassifier(max_depth=3, random_state=0)), False),
    ],
)
def test_a_pipelines_rows_are_within_the_ranges_of_its_own_columns(model, proves):
    mixes = isinstance(model[0], PolynomialFeatures)
    given = NUMBERS if mixes else FRAME
    asked = {"rows": 2, "contamination": INSERT, **QUICK}
    result = breakdown.guarantee(model, given, Y, **asked)
    added = [point for point in result.witness.inserted for _ in range(point.count)]
    new = pd.DataFrame([point.row for point in added])
    assert is_within(new[["age", "fare"]].to_numpy(), NUMBERS.to_numpy())
    assert mixes or {*new.port} <= {*FRAME.port}
    refit = clone(model).fit(pd.concat([given, new]), [*Y, *(int(one.label) for one in added)])
    assert refit.score(given, Y) == pytest.approx(result.metrics.accuracy.shown)
    assert (result.metrics.accuracy.proved is not None) == proves
    if mixes:
        assert "With PolynomialFeatures, a row within the ranges" in result.no_proof_reason
        with pytest.raises(breakdown.InputError, match="PolynomialFeatures"):
            breakdown.harden(model, given, Y, tolerate=0.02, contamination=INSERT)


def test_a_formulas_interaction_leaves_no_proof():
    frame = NUMBERS.assign(y=Y)
    for terms, is_refused in (("age + fare", False), ("age * fare", True)):
        fit = smf.logit(f"y ~ {terms}", frame).fit(disp=0)
        result = breakdown.guarantee(fit, rows=1, contamination=INSERT, **QUICK)
        assert ("within the ranges" in (result.no_proof_reason or "")) == is_refused


def test_a_study_keeps_to_the_ranges_of_each_sample(monkeypatch):
    seen, corrupted = [], pab._Trial._corrupted

    def watched(self, corruption):
        rows = corrupted(self, corruption)
        seen.append(is_within(rows.features, self.train.features))
        return rows

    monkeypatch.setattr(pab._Trial, "_corrupted", watched)
    perturbation = {"type": "adversarial", "contamination": INSERT, "levels": [3]}
    breakdown.pab(SPEC, X, Y, perturbation=perturbation, replications=2)
    assert seen and all(seen)
    with pytest.raises(breakdown.InputError, match="belongs to bounded or insert"):
        flips = perturbation | {"contamination": "label_flip", "within": "range"}
        breakdown.pab(SPEC, X, Y, perturbation=flips)
