"""An argument proves nothing of a loss that does not state the facts that it needs."""

from dataclasses import fields, replace
from functools import cache

import numpy as np
import pytest

from breakdown.budget import Budget
from breakdown.findings.gap import gap_of
from breakdown.model.losses import LOGISTIC, LOSSES, SQUARE, Loss, Shape
from breakdown.proof.contamination import Bounded, LabelFlip
from breakdown.proof.duality import distance_to_minimiser, dual_floor
from breakdown.proof.enclosure import proved_doubt
from breakdown.proof.grounds import ARGUMENTS
from breakdown.proof.rigour import InvalidProof
from breakdown.prover.drivers import lower_bound, searching_only
from breakdown.solvers.minima import refitter
from tests.maths.questions import small_question
from tests.maths.test_forgeries import FIXED, FLIPS, evidence_of

BARE = Shape(LOGISTIC.code, convex=True, never_zero=True)
FACTS = [field.name for field in fields(Shape) if getattr(BARE, field.name) is None]
QUICK = Budget("quick")

every_argument = pytest.mark.parametrize(
    "name", ["balls", "boxes", "cover", "plane", "refits", "region"]
)


def under(question, loss):
    return replace(question, problem=replace(question.problem, loss=loss))


def searched(name, question):
    with searching_only(name):
        return lower_bound(question, gap_of(question, QUICK), 2, QUICK)


@cache
def proved(name):
    """A question, and hints that prove one row safe. New points take the most facts."""
    contamination = LabelFlip() if name == "refits" else Bounded()
    question = small_question(regularization=0.3, contamination=contamination, n=100, dimension=2)
    bound = searched(name, question)
    assert bound.rows_lower >= 2
    return question, bound.grounds[0].hints


def holds(name, question, hints):
    limits = ARGUMENTS[name].check(question, 1, hints, refitter(question))
    return question.criterion.holds_within(question, limits)


@every_argument
def test_a_loss_that_states_nothing_gets_no_proof(name):
    question, hints = proved(name)
    assert holds(name, question, hints)
    bare = under(question, Loss(BARE))
    assert "does not state" in ARGUMENTS[name].obstacle(bare)
    with pytest.raises(InvalidProof, match="does not state"):
        holds(name, bare, hints)
    assert searched(name, bare).rows_lower == 1


@every_argument
def test_an_argument_lists_every_fact_that_it_uses(name):
    question, hints = proved(name)
    for fact in FACTS:
        lacking = under(question, Loss(replace(LOGISTIC, **{fact: None})))
        assert ARGUMENTS[name].obstacle(lacking) or holds(name, lacking, hints), fact


@every_argument
def test_a_loss_that_is_capped_on_one_side_and_rises_on_the_other_gets_no_proof(name):
    assert ARGUMENTS[name].obstacle(under(proved(name)[0], Loss(SQUARE, floor=-1.0)))


def test_a_loss_that_states_nothing_gets_no_proved_witness():
    question = small_question()
    problem, fit, bare = question.problem, question.fit, under(question, Loss(BARE)).problem
    slopes = problem.loss.slope(problem.margins(fit.theta))
    assert proved_doubt(problem, fit) and proved_doubt(bare, fit) is None
    assert dual_floor(problem, slopes, question.normal) > 0
    assert dual_floor(bare, slopes, question.normal) == -np.inf
    assert distance_to_minimiser(problem, fit.theta, slopes) < 1e-3
    assert distance_to_minimiser(bare, fit.theta, slopes) == np.inf


def test_jobs_still_answer_for_a_loss_that_states_nothing(monkeypatch):
    asked = {"model": FIXED | {"loss": "exponential"}} | FLIPS
    assert evidence_of(**asked).result.rows_lower > 1
    monkeypatch.setitem(LOSSES, "exponential", Loss(BARE))
    assert evidence_of(**asked).result.rows_lower == 1
    assert evidence_of(**asked, kind="guarantee", rows=1).result.predictions.proved == 0
