"""The tree of boxes on signs and predictions, and the order of its search."""

from dataclasses import replace

import numpy as np
import pytest

from breakdown.budget import Budget
from breakdown.findings.gap import Gap, gap_of
from breakdown.proof.boxes.check import Certificate, check
from breakdown.proof.contamination import Arbitrary, Bounded, Drop, Insert, LabelFlip
from breakdown.proof.criteria.linear import Prediction
from breakdown.proof.grounds import obstacle
from breakdown.prover.drivers import lower_bound, searching_only
from tests.maths.test_ellipsoids import GAUSSIAN, QUICK, asked


def predicting(question, inputs):
    inputs = np.array(inputs, float)
    score = question.scores_at(inputs[None]).vectors[0] @ question.fit.theta
    return question.about(Prediction(inputs, int(score > 0)))


def proof_of(question, goal=1000, budget=QUICK):
    with searching_only("boxes", "plane"):
        return lower_bound(question, gap_of(question, QUICK), goal, budget)


@pytest.mark.parametrize("inputs", [(1.5, 0.5), (0.01, -0.02), (0, 0)])
def test_the_floor_for_a_prediction_is_just_below_its_half_space_on_a_grid(inputs):
    question = predicting(asked("sigmoid", 0.02, Drop(), n=100), inputs)
    proof, problem = proof_of(question), question.problem
    assert check(question, Certificate.from_json(proof.grounds[0].hints))[1] == proof.floor

    grid = np.stack(np.meshgrid(*[np.linspace(-4, 4, 33)] * 3), axis=-1).reshape(-1, 3)
    grid -= np.outer(np.maximum(grid @ question.normal, 0), question.normal)
    margins = problem.signs * (grid[:, :1] + grid[:, 1:] @ problem.features.T)
    least = np.min((1 / (1 + np.exp(margins))).mean(axis=1) + 0.02 * (grid[:, 1:] ** 2).sum(axis=1))
    assert least - 0.02 < proof.floor <= least


def test_the_floor_allows_for_the_part_of_a_row_outside_the_space():
    question = asked("sigmoid", 0.01, LabelFlip(), distance=1.5, **GAUSSIAN)
    spanned = predicting(question, (4, 3))
    unspanned = replace(question, criterion=spanned.criterion)
    assert unspanned.probes.outside[0] > 0.1
    assert proof_of(unspanned).floor <= gap_of(spanned, QUICK).minus.objective


@pytest.mark.parametrize("loss", ["sigmoid", "logistic"])
def test_weaker_contaminations_are_safe_for_more_rows(loss):
    question = predicting(asked(loss, 0.03, Bounded(), n=100, distance=1.5), (1, 1))
    replaced, dropped, inserted = (
        proof_of(replace(question, contamination=kind())).rows_lower
        for kind in (Bounded, Drop, Insert)
    )
    assert 1 < replaced < min(dropped, inserted)


def test_the_goal_only_stops_the_search_and_effort_only_adds():
    question = asked("hinge", 0.005, LabelFlip(), n=60)
    most = proof_of(question).rows_lower
    assert most > 3
    assert 3 <= proof_of(question, 3).rows_lower <= most
    assert proof_of(question, most).rows_lower == proof_of(question, most + 1).rows_lower == most
    quick, standard = (proof_of(question, most, Budget(effort)) for effort in ("quick", "standard"))
    assert standard.grounds == quick.grounds


@pytest.mark.parametrize(
    ("loss", "strength", "contamination", "cure"),
    [("logistic", 0.1, Arbitrary(), "`bounded`"), ("sigmoid", 0.0, Drop(), "`regularization`")],
)
def test_where_nothing_is_proved_the_reason_names_a_cure(loss, strength, contamination, cure):
    question = asked(loss, 0.1, contamination)
    question = replace(question, problem=replace(question.problem, regularization=strength))
    assert cure in obstacle(question)
    assert not lower_bound(question, Gap(question, question.fit, question.fit), 10, QUICK).grounds
