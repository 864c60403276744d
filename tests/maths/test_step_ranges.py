"""The ranges of scalers, imputers and balanced weights, against those steps trained again."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils.class_weight import compute_class_weight

from breakdown.model.columns import Scaling
from breakdown.model.losses import LOSSES
from breakdown.model.sparse import sparse_problem
from breakdown.model.spec import ModelSpec
from breakdown.model.steps import Imputer, Scaler, Steps
from breakdown.proof.binary import BinaryQuestion, SparseQuestion
from breakdown.proof.classes.question import ClassQuestion
from breakdown.proof.contamination import Arbitrary, Bounded, Drop, Insert, LabelFlip
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.rigour import InvalidProof
from breakdown.proof.steps.drift import drift_of
from breakdown.proof.steps.fills import missing_among
from breakdown.proof.steps.statistics import beyond_radius, column_ranges

THREATS = [Drop(), Insert(), Bounded(), Arbitrary()]
SCALERS = {
    "standard": StandardScaler,
    "uncentred": lambda: StandardScaler(with_mean=False),
    "robust": RobustScaler,
    "wide_robust": lambda: RobustScaler(quantile_range=(10, 80), unit_variance=True),
    "min_max": MinMaxScaler,
    "shifted_min_max": lambda: MinMaxScaler((-1, 2)),
    "max_abs": MaxAbsScaler,
    "median_deviation": None,
}
KINDS = {"uncentred": "standard", "wide_robust": "robust", "shifted_min_max": "min_max"}
TABLES = 2


def question_on(inputs, threat, steps, labels=None, shares=None, copies=None, **model):
    n = inputs.shape[0]
    labels = np.arange(n) % 2 if labels is None else labels
    classes = int(labels.max()) + 1
    weights = shares if shares is None or copies is None else shares * copies
    model = {"class_weight": (1.0,) * classes, "n_classes": classes, **model}
    spec = ModelSpec(
        LOSSES["logistic"], (0.1,), standardize=False, weights=weights, copies=copies, **model
    )
    targets = 2.0 * labels - 1 if classes == 2 else 1.0 * labels
    class_weights = spec.class_weights(targets)
    asked = {"criterion": Angle(), "contamination": threat, "steps": steps}
    if sparse.issparse(inputs):
        space, problem = sparse_problem(inputs, targets, spec, class_weights)
    else:
        space = spec.space(inputs, whole=True)
        problem = spec.problem(space, targets, class_weights)
    fit = problem.at(np.zeros(problem.shape))
    if classes > 2:
        return ClassQuestion(space, problem, fit, **asked)
    kind = SparseQuestion if sparse.issparse(inputs) else BinaryQuestion
    return kind(space, problem, fit, class_weights, fit.beta, fit.beta, **asked)


def columns_of_every_shape(rng, n):
    return np.column_stack(
        [
            rng.normal(3, 2, n),
            rng.standard_cauchy(n),
            rng.integers(0, 4, n),
            rng.permutation(n) < 1,
            rng.permutation(n) < 3,
            7 + 5 * (rng.permutation(n) < n // 2),
            (rng.permutation(n) < 4) * rng.exponential(size=n),
            np.round(rng.normal(size=n), 1) * 100,
            np.full(n, 2.0),
            np.zeros(n),
        ]
    )


def fitted(name, rows, weights):
    """The centre and the scale, in the rows' units."""
    if name == "median_deviation":
        scaling = Scaling.robust(rows, weights)
        return scaling.center, scaling.scale
    scaler = SCALERS[name]()
    scaler.fit(rows, sample_weight=weights) if name == "standard" else scaler.fit(rows)
    at_0, at_1 = scaler.transform(np.outer([0, 1], np.ones(rows.shape[1])))
    return -at_0 / (at_1 - at_0), 1 / (at_1 - at_0)


def bad_tables(rng, raw, shares, threat, m, points, count):
    """Side by side, in groups of equal size, with the rows' shares."""
    n = len(raw)
    for size in range(1, m + 1):
        for _ in range(count):
            # The extremes of a statistic take rows that are neighbours, or at both ends.
            order = np.argsort(raw, axis=0)
            start = rng.choice([0, n - size, n - 1, n // 2, rng.integers(n)])
            chosen = (start + np.arange(size)) % n
            if rng.random() < 0.3:
                chosen = rng.choice(n, size, replace=False)
            new = points[rng.choice(len(points), size if rng.random() < 0.5 else 1)]
            new = np.broadcast_to(new, (size, raw.shape[1]))
            rows = order[chosen, rng.integers(raw.shape[1])]
            if threat.inserts:
                yield np.vstack([raw, new]), np.append(shares, np.ones(size))
            elif threat.places:
                table = raw.copy()
                table[rows] = new
                yield table, shares
            else:
                yield np.delete(raw, rows, axis=0), np.delete(shares, rows)


def within(values, bounds):
    return (bounds.low <= values + 1e-9) & (values - 1e-9 <= bounds.high)


@pytest.mark.parametrize("threat", THREATS, ids=lambda threat: threat.name)
@pytest.mark.parametrize("fill", [None, "mean", "median", "most_frequent"])
@pytest.mark.parametrize("name", SCALERS)
def test_retrained_steps_stay_in_their_ranges(name, fill, threat):
    for seed in range(TABLES):
        with config_context(skip_parameter_validation=True):
            check_one_table(np.random.default_rng([seed, len(name)]), seed, name, fill, threat)


def check_one_table(rng, seed, name, fill, threat):
    n, m = rng.integers(9, 16), int(rng.integers(1, 4))
    distinct = columns_of_every_shape(rng, n)
    if fill:
        gaps = rng.random(distinct.shape).argsort(axis=0) < rng.integers(0, 4, distinct.shape[1])
        distinct[gaps] = np.nan
    copies = rng.integers(1, 4, n) if seed % 3 == 1 else None
    shares = rng.choice([0.1, 0.5, 1], n) if seed % 2 else np.ones(n)
    shares /= shares.max()
    origins = np.repeat(np.arange(n), 1 if copies is None else copies)
    raw, width = distinct[origins], distinct.shape[1]

    def train(rows, weights):
        fills = SimpleImputer(strategy=fill).fit(rows).statistics_ if fill else np.zeros(width)
        rows = np.where(np.isnan(rows), fills, rows)
        return fills, *fitted(name, rows, weights), np.ptp(rows, axis=0) > 1e-12

    fills, centre, scale, _ = train(raw, shares[origins])
    inputs = (np.where(np.isnan(distinct), fills, distinct) - centre) / scale
    scaler = Scaler(
        KINDS.get(name, name),
        np.arange(width),
        1 / scale,
        centres=name not in ("uncentred", "max_abs"),
        quantiles=(10, 80) if name == "wide_robust" else (25, 75),
        weighted=name in ("standard", "median_deviation"),
    )
    missing = np.isnan(raw).sum(axis=0).tolist()
    if rng.random() < 0.4:
        # The other columns could hold too few observed values, for all that the checker knows.
        missing[:3], missing[7] = [None] * 3, None
    at_fill = (fills - centre) / scale
    imputers = [Imputer(fill, at, at_fill[at], missing[at]) for at in range(width) if fill]
    as_sparse = copies is None and rng.random() < 0.3
    question = question_on(
        sparse.csr_array(inputs) if as_sparse else inputs,
        threat,
        Steps((scaler,), tuple(imputers)),
        shares=shares,
        copies=copies,
    )
    scales, centres, moves = column_ranges(question, m)
    radius = min(question.radius, 1e4)
    # Each column's range holds for any value within the radius, whatever the other cells are.
    ends = centre + scale * (question.mean_input + np.outer([-1, 1, 0, 0.01, -0.1], [radius]))
    points = np.vstack([ends, ends[:2], raw[:4], raw[:2] + 1e-3])
    if fill:
        points = np.vstack([points, np.full((2, width), np.nan)])
    points = np.clip(points, *ends[:2])
    for table, weights in bad_tables(rng, raw, shares[origins], threat, m, points, 8):
        new_fills, new_centre, new_scale, varies = train(table, weights)
        assert within((new_fills - fills) / scale, moves).all()
        assert within(new_scale / scale, scales)[varies].all()
        assert within((new_centre - centre) / scale, centres)[varies].all()
    assert within(1, scales).all() and within(0, centres).all() and within(0, moves).all()


def standardised(column, name):
    centre, scale = fitted(name, column[:, None], None)
    return (column[:, None] - centre) / scale, Scaler(name, np.array([0]), 1 / scale)


@pytest.mark.parametrize("name", ["standard", "robust", "min_max", "max_abs", "median_deviation"])
def test_the_least_scale_under_drops_is_about_that_of_the_worst_set(name):
    column = np.random.default_rng(0).normal(size=41)
    inputs, scaler = standardised(column, name)
    scales = column_ranges(question_on(inputs, Drop(), Steps((scaler,))), 2)[0]
    found = [
        fitted(name, np.delete(inputs, pair, axis=0), None)[1][0]
        for pair in itertools.combinations(range(41), 2)
    ]
    assert 0.9 * min(found) < scales.low[0] <= min(found)
    assert max(found) <= scales.high[0] < 1.15 * max(*found, 1)


def test_arbitrary_rows_all_but_reach_the_range_of_the_median_deviation():
    inputs, scaler = standardised(np.random.default_rng(0).lognormal(size=569), "median_deviation")
    scales = column_ranges(question_on(inputs, Arbitrary(), Steps((scaler,))), 30)[0]
    ordered, found = np.sort(inputs, axis=0), []
    for start, value in itertools.product([200, 290, 539], [-1e9, 1e9, *ordered[250:320:2, 0]]):
        table = ordered.copy()
        table[start : start + 30] = value + 1e-6 * np.arange(30)[:, None]
        found.append(Scaling.robust(table, None).scale[0])
    assert 0.98 * min(found) < scales.low[0] <= min(found)
    assert max(found) <= scales.high[0] < 1.02 * max(found)


def test_a_level_that_drops_can_empty_keeps_a_positive_scale():
    inputs, scaler = standardised(1.0 * (np.arange(100) < 2), "standard")
    scales = column_ranges(question_on(inputs, Drop(), Steps((scaler,))), 5)[0]
    assert scales.low[0] == pytest.approx(np.sqrt(0.5), rel=0.01)
    assert scales.high[0] < 1.03


def test_a_constant_that_can_stand_in_for_the_intercept_takes_the_scale_1():
    column = 1.0 * (np.arange(100) >= 2)
    scaler = Scaler("standard", np.array([0]), 1 / column.std(keepdims=True), centres=False)
    inputs = column[:, None] / column.std()
    question = question_on(inputs, Drop(), Steps((scaler,)), intercept_scaling=0.0)
    assert column_ranges(question, 2)[0].high[0] == pytest.approx(1 / column.std(), rel=1e-5)


@pytest.mark.parametrize("far", [1e6, 1e12, 1e37])
def test_dropping_a_far_row_leaves_the_scale_of_the_others(far):
    column = np.append(np.random.default_rng(0).normal(size=30), far)[:, None]
    question = question_on(column, Drop(), None)
    scaling = Scaling.of(column, True)
    steps = Steps((Scaler("standard", np.array([0]), 1 / scaling.scale),))
    question = replace(question, space=replace(question.space, scaling=scaling), steps=steps)
    assert column_ranges(question, 1)[0].low[0] <= column[:-1].std() / column.std()


def test_an_imputer_needs_an_observed_value():
    inputs = np.array([[0.0], [0], [0], [0], [-1], [1]])
    question = question_on(inputs, Drop(), Steps(imputers=(Imputer("mean", 0, 0.0, 4),)))
    assert beyond_radius(column_ranges(question, 1)[2]) == pytest.approx(1, rel=1e-5)
    missing = missing_among(question, question.steps.imputers[0], inputs[:, 0] + 1e-8)
    assert missing.tolist() == [True] * 4 + [False] * 2
    with pytest.raises(InvalidProof, match="no value to impute from"):
        column_ranges(question, 2)


def test_flips_change_no_column():
    inputs, scaler = standardised(np.arange(9.0), "standard")
    question = question_on(inputs, LabelFlip(), Steps((scaler,)), np.arange(9) % 3)
    assert np.array(column_ranges(question, 2)).ravel().tolist() == [1, 1, 0, 0, 0, 0]


@pytest.mark.parametrize("threat", [LabelFlip(), *THREATS[:3]], ids=lambda threat: threat.name)
@pytest.mark.parametrize("by", ["weights", "rows"])
@pytest.mark.parametrize("classes", [2, 3])
def test_balanced_weights_reach_their_ranges_and_stay_in_them(classes, by, threat):
    labels = np.append(np.arange(3 * classes) % classes, [0, 0])
    shares = np.append(np.random.default_rng(0).uniform(0.2, 1, len(labels) - 1), 1)
    question = question_on(1.0 * labels[:, None], threat, Steps(balanced=by), labels, shares)

    def balanced(labels, shares):
        weights = shares if by == "weights" else None
        return compute_class_weight(
            "balanced", classes=np.arange(classes), y=labels, sample_weight=weights
        )

    pairs = [*map(list, itertools.combinations_with_replacement(range(len(labels)), 2))]
    if threat.inserts:
        tables = [(np.append(labels, labels[rows]), np.append(shares, [1, 1])) for rows in pairs]
    elif threat.name == "drop":
        tables = [(np.delete(labels, rows), np.delete(shares, rows)) for rows in pairs]
    else:
        places = np.arange(len(labels))
        tables = [
            (np.where(np.isin(places, rows), new, labels), shares)
            for rows, new in itertools.product(pairs, range(classes))
        ]
    factors = np.array([balanced(*table) for table in tables]) / balanced(labels, shares)
    weights = drift_of(question, 2).weights
    assert within(factors, weights).all()
    assert np.array(weights) == pytest.approx(np.array([factors.min(0), factors.max(0)]))
