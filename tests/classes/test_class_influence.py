"""The `influence` job for several classes, against scikit-learn's refits."""

from itertools import combinations

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, RidgeClassifier

import breakdown
from breakdown.studies import influence as study
from tests.classes.jobs import FLIPS, clouds, evidence_of

X, Y = clouds((12, 10, 11), spread=1.5)
STRENGTH, POINT = 0.05, [4.0, -3.0, 2.0]
LOSSES = ["logistic", "square"]
ASKED = {"effort": "quick", "top": 4, "added_points": [{"features": POINT, "label": "c"}]}


def spec(loss, **changes):
    return {"loss": loss, "regularization": STRENGTH, "standardize": False} | changes


def peer(loss, total=1.0, **options):
    """For rows whose weights have that total."""
    if loss == "square":
        return RidgeClassifier(alpha=STRENGTH * total, **options)
    return LogisticRegression(
        C=1 / (2 * STRENGTH * total), solver="newton-cg", tol=1e-13, **options
    )


def refit(loss, rows, labels, weights, **options):
    model = peer(loss, **options).fit(rows, labels, sample_weight=weights / weights.sum())
    return np.column_stack([model.intercept_ + np.zeros(3), model.coef_])


def widest_turn(first, second):
    turns = {}
    for j, k in combinations(range(3), 2):
        one, other = first[j, 1:] - first[k, 1:], second[j, 1:] - second[k, 1:]
        cosine = one @ other / np.linalg.norm(one) / np.linalg.norm(other)
        turns["abc"[j], "abc"[k]] = np.degrees(np.arccos(min(cosine, 1)))
    pair = max(turns, key=turns.get)
    return turns[pair], [*pair]


def rates_of(change):
    return np.column_stack([change.intercepts, change.class_coefficients])


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("weighing", [None, "sample_weight", "counts"])
def test_the_top_rows_are_those_of_leaving_each_out(loss, weighing):
    weights = {None: np.ones(33), "counts": 1.0 + np.arange(33) % 3}.get(
        weighing, np.linspace(0.3, 1.7, 33)
    )
    given = {weighing: weights} if weighing else {}
    result = breakdown.influence(spec(loss), X, Y, **ASKED, **given)
    clean, copy = refit(loss, X, Y, weights), np.ones(33) if weighing == "counts" else weights
    turns = [widest_turn(clean, refit(loss, X, Y, weights - less)) for less in np.diag(copy)]
    assert result.row_indices == sorted(range(33), key=lambda row: -turns[row][0])[:4]
    for row in result.rows:
        assert row.angle_degrees == pytest.approx(turns[row.row_index][0], rel=1e-4)
        assert row.turned_pair == turns[row.row_index][1]
    assert "between '{}' and '{}'".format(*result.rows[0].turned_pair) in result.summary


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_influence_function_matches_finite_differences(loss, fit_intercept):
    result = breakdown.influence(spec(loss, fit_intercept=fit_intercept), X, Y, **ASKED)

    def with_share(share, row=POINT, label="c"):
        weights = np.append(np.full(33, (1 - share) / 33), share)
        rows, labels = np.vstack([X, row]), np.append(Y, label)
        return refit(loss, rows, labels, weights, fit_intercept=fit_intercept)

    clean, point = with_share(0), result.points[0]
    rate = (with_share(1e-6) - clean) / 1e-6
    assert rates_of(point.influence_function) == pytest.approx(rate, rel=2e-3, abs=2e-3)
    assert point.influence_function.score == pytest.approx(rate[2] @ [1, *POINT], rel=2e-3)
    added = with_share(1 / 34)
    assert rates_of(point.sensitivity_curve) == pytest.approx(33 * (added - clean), abs=1e-4)
    assert point.angle_degrees == pytest.approx(widest_turn(clean, added)[0], rel=1e-4)
    row = result.rows[0]
    turn = widest_turn(clean, with_share(1e-4, X[row.row_index], row.label))[0]
    assert row.angular_influence == pytest.approx(np.radians(turn) / 1e-4, rel=0.01)


@pytest.mark.parametrize("loss", LOSSES)
def test_each_point_of_the_maxbias_curve_is_a_refit(loss):
    curve = evidence_of("influence", spec(loss), (X, Y), **FLIPS).result.maxbias
    clean = refit(loss, X, Y, np.ones(33))
    assert len(curve) > 3 and curve[-1].angle_degrees >= 90
    for point in curve[1:]:
        labels = Y.copy()
        for flips in point.bad_rows.replacements:
            labels[flips.row_indices] = flips.label
        assert 0 < np.sum(labels != Y) <= point.rows
        turn = widest_turn(clean, refit(loss, X, labels, np.ones(33)))[0]
        assert point.angle_degrees == pytest.approx(turn, rel=1e-3)


def test_the_maxbias_curve_is_traced_where_no_drops_break_the_model():
    far_apart = X + 20 * (Y[:, None] == ["a", "b", "c"]), Y
    asked = {"contamination": {"type": "drop"}}
    curve = evidence_of("influence", spec("square"), far_apart, **asked).result.maxbias
    assert 0 < curve[1].angle_degrees < curve[-1].angle_degrees < 90
    assert curve[-1].rows == 10


@pytest.mark.parametrize("loss", LOSSES)
def test_a_large_models_random_axes_find_the_same_rows(loss, monkeypatch):
    rows, labels = clouds((90, 80, 80), spread=1.5)
    rows = np.hstack([rows, 0.3 * np.random.default_rng(1).normal(size=(250, 57))])
    asked = {"effort": "quick", "top": 3, "added_points": [], **FLIPS}
    monkeypatch.setattr(study, "_REFIT_CELLS", 0)
    monkeypatch.setattr("breakdown.jobs.kinds.influence.maxbias_curve", lambda *_: [])
    whole = breakdown.influence(spec(loss), rows, labels, **asked)
    monkeypatch.setattr(study, "_MOST_PARAMETERS", 10)
    sketched = breakdown.influence(spec(loss), rows, labels, **asked)
    assert sketched.row_indices == whole.row_indices
    for one, other in zip(sketched.rows, whole.rows, strict=True):
        assert one.angular_influence == pytest.approx(other.angular_influence, rel=1e-6)


def test_like_rows_of_a_third_class_matter_together():
    far = np.array([9.0, -25, 20]) + 0.05 * np.random.default_rng(2).normal(size=(6, 3))
    rows, labels = np.vstack([X, far]), np.append(Y, ["a"] * 6)
    (group,) = evidence_of("influence", spec("square"), (rows, labels), **FLIPS).result.groups
    assert (group.row_indices, group.label) == ([*range(33, 39)], "a")
    clean, without = refit("square", rows, labels, np.ones(39)), refit("square", X, Y, np.ones(33))
    assert group.angle_degrees == pytest.approx(widest_turn(clean, without)[0], rel=1e-5)


@pytest.mark.parametrize("loss", LOSSES)
def test_the_users_own_estimator_is_refitted_here_and_for_a_service(loss, client):
    model = peer(loss, 33).fit(X, Y)
    here, there = (
        each.influence(model, X, Y, effort="quick", top=3) for each in (breakdown, client)
    )
    assert here.row_indices == there.row_indices
    assert "many_classes" not in {notice.code for notice in there.warnings}
    row, point = here.rows[0], here.points[-1]
    kept = np.arange(33) != row.row_index
    fits = model, peer(loss, 33).fit(X[kept], Y[kept])
    turn, pair = widest_turn(*(np.column_stack([each.intercept_, each.coef_]) for each in fits))
    assert (row.angle_degrees, row.turned_pair) == (pytest.approx(turn, rel=1e-4), pair)
    assert [*here.to_frame()["turned_pair"][0]] == pair
    added = peer(loss, 33).fit(np.vstack([X, point.features]), np.append(Y, point.label))
    expected = 33 * (added.coef_ - model.coef_)
    assert np.array(point.sensitivity_curve.class_coefficients) == pytest.approx(expected, abs=1e-5)
    assert point.label == model.classes_[model.decision_function([point.features]).argmin()]
    assert "of the boundary between" in there.report()


@pytest.mark.parametrize("loss", ["hinge", "sigmoid"])
def test_a_loss_with_no_influence_function_still_gets_refits(loss):
    result = evidence_of("influence", spec(loss, standardize=True), (X, Y), top=2).result
    assert result.rows[0].angle_degrees > 0 and result.rows[0].angular_influence is None
    assert result.points[0].influence_function is None
    assert len(result.points[0].sensitivity_curve.intercepts) == 3
    assert result.maxbias[-1].angle_degrees > result.maxbias[1].angle_degrees
