"""Limits under wrong outcomes, for curved losses and for moving penalties, against every refit."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from breakdown.budget import Budget
from breakdown.model.outcomes import OUTCOME_LOSSES
from breakdown.proof.changes import Edit
from breakdown.proof.contamination import Drop, LabelFlip, WrongOutcome
from breakdown.proof.regression.errors import limits_of
from breakdown.proof.regression.hat import Hat
from breakdown.proof.rigour import InvalidProof
from breakdown.prover.drivers import lower_bound, searching_only
from breakdown.prover.regression import Hats
from breakdown.prover.searches import Task
from breakdown.solvers.regression import solve_regression
from tests.regression.questions import asked, counts, glm_of, least_squares_without, panel

pytestmark = pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
CURVED = [name for name, loss in OUTCOME_LOSSES.items() if not loss.quadratic]


def proved(question, units, products=1e6):
    limits = limits_of(Hat.of(question, products), units)
    probes = question.coefficients_at(range(question.problem.dimension))
    return limits, limits.least(probes), -limits.least(-probes)


def every_problem(question, most):
    """With each wrong outcome at either end of its range."""
    suspects, edit = question.suspects, question.contamination.edit
    units = np.arange(len(suspects.counts)) if suspects.groups is None else suspects.groups
    edits = [edit] if edit else [Edit.LOWER, Edit.RAISE]
    for size in range(most + 1):
        for bad in itertools.combinations(np.unique(units[suspects.exposed]), size):
            rows = np.flatnonzero(np.isin(units, bad) & suspects.exposed)
            for choice in itertools.product(edits, repeat=len(rows)):
                yield question.edited({e: rows[[each is e for each in choice]] for e in edits})


def assert_hold(floor, ceiling, betas, looseness):
    low, high = np.min(betas, axis=0), np.max(betas, axis=0)
    assert np.all(floor <= low) and np.all(high <= ceiling)
    assert np.all(ceiling - floor < looseness * (high - low))


@pytest.mark.parametrize("groups", [None, np.arange(24) // 2])
@pytest.mark.parametrize("ends", [(), (4.0, 9.0)])
def test_wrong_outcomes_of_least_squares_are_bounded_exactly(groups, ends):
    problem = panel(0, levels=(7, 2), weighted=True, regularization=0.01)
    question = asked(problem, WrongOutcome(*ends, groups=groups, trusted=np.arange(24) >= 9))
    limits, floor, ceiling = proved(question, 2)
    problems = [*every_problem(question, 2)]
    assert_hold(floor, ceiling, [*map(least_squares_without, problems)], 1 + 1e-5)
    moves = np.array([solve_regression(each).scores for each in problems]) - question.fit.scores
    assert np.all((limits.score_moves[0] <= moves) & (moves <= limits.score_moves[1]))


def threat(name, loss, problem, suspect):
    """The suspects are few, so that every pair can be refitted, and of the highest leverage."""
    order = np.argsort(-solve_regression(problem).projection.leverages)
    trusted = ~np.isin(np.arange(problem.n_distinct), order[:suspect])
    if name == "clusters":
        return Drop(groups=np.argsort(order) // 2, trusted=trusted)
    if name == "outcomes":
        return WrongOutcome(trusted=trusted) if loss != "logistic" else LabelFlip(trusted=trusted)
    return Drop(trusted=trusted)


@pytest.mark.parametrize("loss", CURVED)
@pytest.mark.parametrize("name", ["rows", "clusters", "outcomes"])
@pytest.mark.parametrize("levels", [(), (3, 2)])
def test_no_two_bad_units_pass_the_limits(loss, name, levels):
    problem = counts(0, loss, 400, levels, 3 if loss == "probit" else 1, weighted=True)
    question = asked(problem, threat(name, loss, problem, 8 if name == "clusters" else 4))
    problems = [*every_problem(question, 2)]
    fits = [glm_of(each, loss) for each in problems]
    for products in (1e6, 800):
        limits, floor, ceiling = proved(question, 2, products)
        assert_hold(floor, ceiling, [fit.params[:2] for fit in fits], 6)
        for each, fit in zip(problems, fits, strict=True):
            kept, (low, high) = each.weights > 0, limits.score_moves
            moves = fit.predict(which="linear") - question.fit.scores[kept]
            assert np.all((low[kept] <= moves) & (moves <= high[kept]))


def test_whole_clusters_take_their_fixed_effects_with_them():
    problem = counts(1, "poisson", 600, (60,))
    clusters = problem.factors[0]
    problem = replace(problem, outcomes=problem.outcomes * (clusters > 0))
    question = asked(problem, Drop(groups=clusters, trusted=clusters > 8))
    betas = [solve_regression(each).beta for each in every_problem(question, 2)]
    assert_hold(*proved(question, 2)[1:], betas, 2)
    with pytest.raises(InvalidProof, match="back from infinity"):
        proved(asked(problem, WrongOutcome()), 1)


@pytest.mark.parametrize("loss", CURVED)
def test_drops_that_leave_no_fit_stop_a_proof(loss):
    problem, rare = counts(2, loss, 300), np.arange(300) < 40
    outcomes = np.where(rare, np.arange(300) < 2, problem.outcomes)
    features = np.column_stack([problem.features, rare])
    with pytest.raises(InvalidProof):
        proved(asked(replace(problem, features=features, outcomes=outcomes)), 2)


@pytest.mark.parametrize(
    ("loss", "on_mean"), [("least_squares", False), ("least_squares", True), ("poisson", True)]
)
def test_a_penalty_that_follows_the_rows_is_allowed_for(loss, on_mean):
    plain = panel(3, 60) if loss == "least_squares" else counts(3, loss)
    scales = plain.features.std(axis=0)
    follows = {"penalty_on_mean": True} if on_mean else {"scale_weights": np.ones(60)}
    fixed = replace(plain, regularization=5.0, scales=scales)
    drops = threat("rows", loss, plain, 4) if not on_mean else Drop(trusted=np.arange(60) >= 10)
    question = asked(replace(fixed, **follows), drops)
    betas = np.array([solve_regression(each).beta for each in every_problem(question, 2)])
    assert_hold(*proved(question, 2)[1:], betas, 6 if on_mean else 30)
    _, floor, ceiling = proved(asked(fixed, drops), 2)
    assert np.any((betas < floor) | (betas > ceiling))


def test_a_higher_effort_repeats_the_attempts_of_a_lower_one():
    task = Task(asked(panel(0, 2500)), 1.0)
    quick, standard = (
        [attempt(1).hints() for attempt in Hats().attempts(task, Budget(effort))]
        for effort in ("quick", "standard")
    )
    assert standard[:1] == quick and len(standard) == 2


def test_the_time_limit_ends_an_attempt():
    question, budget = asked(panel(0, 200)), Budget()
    attempt = next(Hats().attempts(Task(question, 1.0), budget))
    with searching_only("hat"):
        assert attempt(2) and lower_bound(question, None, 5, budget).rows_lower >= 5
    budget.deadline = 0
    assert attempt(2) is None and budget.truncated
