"""The contract that every contamination meets."""

from dataclasses import replace

import numpy as np
import pytest

from breakdown.budget import Budget
from breakdown.findings.gap import gap_of
from breakdown.proof.changes import Edit, Point
from breakdown.proof.contamination import CONTAMINATIONS, Bounded, LabelFlip
from breakdown.proof.corruption import Corruption
from breakdown.proof.grounds import checked_limits
from breakdown.proof.rigour import InvalidProof
from breakdown.prover.drivers import lower_bound
from breakdown.solvers import solve
from breakdown.solvers.minima import refitter
from breakdown.studies.bracket import find_bracket
from tests.maths.questions import logistic_refit, small_question
from tests.maths.reference import FORMULAS

ROWS = np.array([3, 7])


@pytest.fixture(params=CONTAMINATIONS)
def question(request):
    return small_question(contamination=CONTAMINATIONS[request.param](), class_weight=(0.7, 1.6))


def point(question, offset, inserted):
    inputs = question.mean_input + offset * np.array([0.6, 0, 0.8])
    return Point(inputs, question.space.embed(inputs), 1, inserted)


def typical(question):
    """Two bad rows of the kind that the contamination's effect describes."""
    kind = question.contamination
    change = point(question, 1.0, kind.inserts) if kind.effect.adds_point else kind.edit
    return Corruption().adding(ROWS, change)


def test_the_effect_is_what_bad_rows_do_to_the_objective(question):
    problem, effect, loss = question.problem, question.contamination.effect, FORMULAS["logistic"]
    theta, corruption = np.array([0.2, -0.5, 0.3, 0.9]), typical(question)
    margins, positive = problem.margins(theta)[ROWS], problem.signs[ROWS] > 0
    own, other = np.where(positive, 1.6, 0.7), np.where(positive, 0.7, 1.6)
    change = (effect.keeps - 1) * own @ loss(margins) + effect.flips * other @ loss(-margins)
    for new in corruption.points:
        change += 2 * 1.6 * loss(theta[0] + new.features @ theta[1:])
    assert corruption.permitted(question)
    assert corruption.applied(question).objective(theta) == pytest.approx(
        problem.objective(theta) + change / problem.n_rows
    )


def test_c_stays_and_the_clean_rows_are_untouched(question):
    before, corruption = question.problem.features.copy(), typical(question)
    question.problem.features.flags.writeable = False
    for problem in (corruption.applied(question), corruption.as_trained(question)):
        assert solve(problem).theta == pytest.approx(logistic_refit(question, corruption), abs=1e-6)
    assert np.array_equal(before, question.problem.features)


def test_it_permits_nothing_that_its_effect_does_not_cover(question):
    effect = question.contamination.effect
    replaces = effect.adds_point and not effect.keeps
    covered = [
        (Edit.FLIP, effect.flips or replaces),
        (Edit.DROP, not (effect.keeps or effect.flips or effect.adds_point)),
        (point(question, 1.0, False), replaces),
        (point(question, 1.0, True), effect.adds_point and effect.keeps),
        (point(question, 1e3, effect.keeps), effect.adds_point and question.radius > 1e3),
    ]
    for change, expected in covered:
        assert Corruption().adding(ROWS, change).permitted(question) == expected
    twice = typical(question)
    assert not replace(twice, rows=np.array([3, 3])).permitted(question)


def test_its_witness_is_permitted_and_breaks_scikit_learn(question):
    bracket = find_bracket(question, gap_of(question, Budget()), Budget("quick"))
    corruption = bracket.witness.corruption
    assert corruption.permitted(question) and bracket.rows_lower <= len(corruption)
    assert logistic_refit(question, corruption)[1:] @ question.fit.beta <= 0


@pytest.mark.parametrize(("parent", "loss"), [(LabelFlip, "logistic"), (Bounded, "sigmoid")])
def test_a_kind_does_not_inherit_a_proof(parent, loss):
    class Lookalike(parent):
        name = "lookalike"

    proved = small_question(loss, 0.01, parent(), n=80)
    unproved, budget = replace(proved, contamination=Lookalike()), Budget("quick")
    bound = lower_bound(proved, gap_of(proved, budget), 80, budget)
    assert bound.rows_lower > 1
    assert lower_bound(unproved, gap_of(unproved, budget), 80, budget).rows_lower == 1
    with pytest.raises(InvalidProof):
        checked_limits(unproved, 1, bound.grounds, refitter(proved))
    if grounds := lower_bound(proved, None, 2, budget).grounds:
        with pytest.raises(InvalidProof):
            checked_limits(unproved, 1, grounds, refitter(proved))
