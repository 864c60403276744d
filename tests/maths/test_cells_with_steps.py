"""Boxes and cells under steps that are trained again, against refits of the whole procedure."""

import json
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_class_weight

from breakdown.budget import Budget
from breakdown.findings.gap import binary_question_of, gap_of
from breakdown.model.columns import Scaling
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.model.steps import Category, Imputer, Scaler, Steps
from breakdown.proof.arguments import ByBoxes, ByCover, ByPlane
from breakdown.proof.cells.plane import PlaneCertificate, check_plane
from breakdown.proof.contamination import Arbitrary, Bounded, Drop, Insert, LabelFlip
from breakdown.proof.criteria.linear import HalfSpace
from breakdown.proof.grounds import checked_limits
from breakdown.proof.limits import Probes
from breakdown.proof.rigour import InvalidProof
from breakdown.proof.steps.allowance import Allowance
from breakdown.proof.steps.drift import drift_of
from breakdown.prover.cells import pieces
from breakdown.prover.cells.cover import find_cover
from breakdown.prover.cells.plane import Roots
from breakdown.prover.drivers import lower_bound, searching_only
from breakdown.solvers.fitting import fit_model
from tests.maths.reference import formula, two_clouds

QUICK = Budget("quick")


def table(n=18):
    """Two columns that nearly agree. One row's far value makes most of the first one's scale."""
    rng = np.random.default_rng(0)
    signs = np.where(np.arange(n) % 3, -1.0, 1.0)
    rows = 0.7 * signs[:, None] + rng.normal(size=(n, 1)) + 0.3 * rng.normal(size=(n, 2))
    rows[0, 0] = 9.0
    return StandardScaler().fit_transform(rows), signs


def posed(rows, signs, contamination, steps, loss="logistic", penalty=0.3, **spec):
    balanced = {"class_weight": "balanced"} if steps.balanced else {}
    model = ModelSpec(LOSSES[loss], (penalty,), standardize=False, **balanced, **spec)
    question = binary_question_of(fit_model(rows, signs, model, QUICK))
    return replace(question, contamination=contamination, steps=steps)


def scaled(width, by="standard", **more):
    return Steps((Scaler(by, np.arange(width), np.ones(width)),), **more)


def refit(question, rows, signs):
    """θ of scikit-learn's pipeline, which scores the clean inputs in the question's space."""
    problem, steps = question.problem, question.steps
    n = len(rows) if steps.penalty_per_row else problem.n_rows
    scaler = StandardScaler(with_mean=bool(steps.scalers), with_std=bool(steps.scalers))
    model = LogisticRegression(
        C=1 / (n * (2 * problem.ridge + problem.lasso)),
        l1_ratio=problem.lasso / (2 * problem.ridge + problem.lasso),
        class_weight="balanced" if steps.balanced else None,
        solver="saga" if problem.lasso else "newton-cholesky",
        tol=1e-9,
        max_iter=100_000,
        random_state=0,
    )
    points = question.space.origin + np.eye(rows.shape[1] + 1, rows.shape[1], -1)
    scores = make_pipeline(scaler, model).fit(rows, signs).decision_function(points)
    return np.append(scores[0], scores[1:] - scores[0])


def refits(question, rows, signs, m):
    """Of every set of m flips or drops, and of m equal new points all round the radius."""
    if question.contamination.places:
        turns = np.linspace(0, 2 * np.pi, 16, endpoint=False)
        points = question.radius * np.column_stack([np.cos(turns), np.sin(turns)])
        kept = slice(0 if question.contamination.inserts else m, None)
        tables = (
            (np.vstack([rows[kept], *[point] * m]), np.append(signs[kept], [sign] * m))
            for point, sign in product([*points, *0 * points[:1]], (-1.0, 1.0))
        )
    else:
        places = np.arange(len(rows))
        masks = (np.isin(places, bad) for bad in combinations(places, m))
        flips = isinstance(question.contamination, LabelFlip)
        tables = (
            (rows, np.where(bad, -signs, signs)) if flips else (rows[~bad], signs[~bad])
            for bad in masks
        )
    return np.array([refit(question, *each) for each in tables])


def proved(question, name):
    with searching_only(name):
        return lower_bound(question, gap_of(question, QUICK), 100, QUICK)


def just_beyond(question, thetas, direction):
    """A half-space that the worst of these refits is just inside. It bounds θ·direction over Σβ."""
    direction, lever = np.array(direction), np.array([0.0, 1.0, 1.0])
    ratio = np.min(thetas @ direction / (thetas @ lever))
    return replace(question, criterion=HalfSpace(direction - (ratio + 1e-3) * lever))


@pytest.mark.parametrize("name", ["boxes", "plane"])
def test_a_dropped_row_takes_its_scale_with_it(name):
    rows, signs = table()
    question = posed(rows, signs, Drop(), scaled(2))
    question = just_beyond(question, refits(question, rows, signs, 1), [0, 0, 1])
    assert proved(question, name).rows_lower == 1

    frozen = proved(replace(question, steps=None), name)
    assert frozen.rows_lower > 1
    try:
        assert not checked_limits(question, 1, frozen.grounds, None).stays_positive(question.probes)
    except InvalidProof:
        assert name == "plane"


@pytest.mark.parametrize("name", ["boxes", "plane"])
def test_a_penalty_for_each_row_weakens_when_rows_go(name):
    rows, signs = table()
    question = posed(rows, signs, Drop(), Steps(penalty_per_row=True), penalty=1.0)
    thetas = refits(question, rows, signs, 2)
    asked = [just_beyond(question, thetas, [side, 0, 0]) for side in (1, -1)]
    assert all(proved(each, name).rows_lower <= 2 for each in asked)


THREATS = {
    "drop": (Drop(), scaled(2)),
    "balanced drop": (Drop(), scaled(2, balanced="weights")),
    "balanced flip": (LabelFlip(), Steps(balanced="weights")),
    "insert": (Insert(2.0), scaled(2, balanced="weights")),
    "bounded": (Bounded(2.0), scaled(2)),
}


@pytest.mark.parametrize("threat", THREATS)
@pytest.mark.parametrize("name", ["boxes", "plane"])
def test_no_refit_turns_by_a_right_angle_within_the_proved_rows(name, threat):
    rows, signs = two_clouds(2, 14, 2, 1.2)
    rows = StandardScaler().fit_transform(rows)
    question = posed(rows, signs, *THREATS[threat], penalty=0.1)
    bound = proved(question, name)
    assert bound.rows_lower > 1
    thetas = refits(question, rows, signs, min(bound.rows_lower - 1, 2))
    assert (thetas @ question.normal > 0).all()

    stored = [replace(one, hints=json.loads(json.dumps(one.hints))) for one in bound.grounds]
    for m, holds in ((bound.rows_lower - 1, True), (bound.rows_lower, False)):
        assert checked_limits(question, m, stored, None).stays_positive(question.probes) == holds


@pytest.mark.parametrize(
    ("threat", "l1_ratio"), [*product(THREATS, [0.0]), ("drop", 0.2), ("balanced drop", 1.0)]
)
def test_a_cover_holds_every_refit(threat, l1_ratio):
    rows, signs = table()
    penalty = 0.03 if l1_ratio == 1 else 0.3
    question = posed(rows, signs, *THREATS[threat], penalty=penalty, l1_ratio=l1_ratio)
    turns = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    vectors = np.vstack(
        [np.eye(1, 3), -np.eye(1, 3), np.c_[0 * turns, np.cos(turns), np.sin(turns)]]
    )
    probes = Probes(vectors, np.zeros(len(vectors)))
    least = probes.at_each(refits(question, rows, signs, 1)).min(axis=0)

    def floors(question):
        search = find_cover(question, 1, QUICK)
        search.least(probes)
        return ByCover().check(question, 1, search.certificate(), None).least(probes)

    found = floors(question)
    assert (found <= least + 1e-6).all()
    assert (found > least - (15 if l1_ratio == 1 else 3)).all()
    if threat == "drop" and l1_ratio < 1:
        assert (floors(replace(question, steps=None)) > least + 0.1).any()


def test_pieces_of_the_balanced_weights_prove_more_and_must_all_be_there():
    rows, signs = two_clouds(0, 60, 2, 1.0)
    question = posed(rows, signs, LabelFlip(), Steps(balanced="weights"), penalty=0.02)
    gap = gap_of(question, QUICK)
    *_, whole, divided = pieces.improvements(Roots(question, gap.minus), 0, Budget())
    stored = PlaneCertificate.from_json(json.loads(json.dumps(divided.to_json())))
    assert check_plane(question, stored) > check_plane(question, whole)
    for wrong in (replace(stored, others=stored.others[1:]), replace(stored, others=())):
        with pytest.raises(InvalidProof, match="every share"):
            check_plane(question, wrong)
    with pytest.raises(InvalidProof, match="balanced"):
        check_plane(replace(question, steps=None), stored)

    allowance, positive = Allowance.of(question, stored.rows), int((signs > 0).sum())
    for count in range(positive - stored.rows, positive + stored.rows + 1):
        labels = np.arange(60) < count
        weights = compute_class_weight("balanced", classes=np.array([False, True]), y=labels)
        own = (one.shares for one in (stored, *stored.others))
        low, high = allowance.within(next(a for a in own if a[0] <= count / 60 <= a[1])).weights
        factors = weights / question.class_weights
        assert (low <= factors).all()
        assert (factors <= high).all()


@pytest.fixture(scope="module")
def bounded_loss():
    rows, signs = two_clouds(0, 100, 2, 1.5)
    rows = Scaling.robust(rows, None).apply(rows)
    steps = scaled(2, "median_deviation", balanced="weights")
    question = posed(rows, signs, Arbitrary(), steps, "sigmoid", 0.05, l1_ratio=0.3)
    return question, proved(question, "boxes")


def test_no_scales_or_weights_let_the_proved_rows_close_a_bounded_gap(bounded_loss):
    question, bound = bounded_loss
    problem, m = question.problem, bound.rows_lower - 1
    assert 2 < m < proved(replace(question, steps=None), "boxes").rows_lower - 1
    drift, across = drift_of(question, m), question.direction[::-1] * [1, -1]

    def gap(scales, factors):
        def objective(theta):
            losses = factors[problem.labels] * formula("sigmoid", None)(problem.margins(theta))
            return problem.weights @ losses + problem.penalty(scales * theta[1:])

        def broken(at):
            return objective(np.append(at[0], at[1] * across - abs(at[2]) * question.direction))

        starts = product((-3, 3), (-1, 1), (0.1,))
        least = min(minimize(broken, start, method="Nelder-Mead").fun for start in starts)
        return least - objective(question.fit.theta)

    for scales, factors in product(product(*np.transpose(drift.scales)), drift.weights):
        heaviest = max(factors * question.class_weights)
        assert problem.n_rows * gap(np.array(scales), factors) > 2 * m * heaviest
    assert 0 < bound.floor - question.fit.objective <= gap(np.ones(2), np.ones(2))


def test_a_tree_proves_no_more_rows_than_its_ranges_allow_for(bounded_loss):
    question, bound = bounded_loss
    hints = bound.grounds[0].hints
    limits = ByBoxes().check(question, 2, hints | {"rows": 1}, None)
    assert not limits.stays_positive(question.probes)
    for rows in (-1, 2.5, "3", 10**6):
        with pytest.raises(InvalidProof):
            ByBoxes().check(question, 1, hints | {"rows": rows}, None)


def test_centres_move_the_rival_of_a_model_with_no_intercept():
    rows, signs = two_clouds(0, 100, 2, 1.5)
    rows, steps = Scaling.robust(rows, None).apply(rows), scaled(2, "median_deviation")
    question = posed(rows, signs, Arbitrary(), steps, "sigmoid", 0.05, intercept_scaling=0.0)
    bound = proved(question, "boxes")
    assert bound.rows_lower > 1
    assert checked_limits(question, 1, bound.grounds, None).broken_floor == bound.floor

    m, theta = 8, question.fit.theta
    most = Allowance.of(question, m).most_objective(theta)
    for order, side in product((np.argsort(rows.sum(axis=1)), np.argsort(rows[:, 0])), (1, -1)):
        bad = rows.copy()
        bad[order[::side][:m]] = 1e3 * side
        scaling = Scaling.robust(bad, None)
        losses = formula("sigmoid", None)(signs * ((rows - scaling.center) @ theta[1:]))
        assert losses.mean() + question.problem.penalty(scaling.scale * theta[1:]) <= most


def test_one_arbitrary_row_can_give_a_standard_scale_any_size(bounded_loss):
    assert proved(replace(bounded_loss[0], steps=scaled(2)), "boxes").rows_lower == 1


@pytest.mark.parametrize("argument", [ByBoxes(), ByPlane(), ByCover()])
def test_a_fill_is_allowed_for_only_where_no_clean_row_holds_it(argument):
    rows, signs = table()
    for missing, allowed in ((0, True), (1, False), (None, False)):
        steps = Steps(imputers=(Imputer("median", 1, rows[3, 1], missing),))
        assert (argument.obstacle(posed(rows, signs, Drop(), steps)) is None) == allowed


def test_a_cover_holds_a_refit_with_a_new_level():
    rows, signs = table()
    rows = np.column_stack([rows[:, 1], np.eye(2)[np.arange(len(rows)) % 2]])
    steps = Steps(categories=(Category(np.array([1, 2])),))
    question = posed(rows, signs, Insert(), steps, penalty=0.02)
    probes = Probes(np.vstack([np.eye(4), -np.eye(4)])[[1, 2, 3, 5, 6, 7]], np.zeros(6))
    floors = find_cover(question, 1, QUICK).least(probes)
    assert np.isfinite(floors).all()
    for value, sign in product((-1.0, 1.0), repeat=2):
        wider = np.vstack([np.pad(rows, ((0, 0), (0, 1))), [value, 0, 0, 1]])
        model = LogisticRegression(C=1 / (2 * 0.02 * len(rows)), tol=1e-10)
        beta = model.fit(wider, np.append(signs, sign)).coef_[0, :3]
        assert (probes.at(np.append(0, beta)) >= floors).all()
