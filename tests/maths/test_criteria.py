"""The contract that every criterion meets."""

from dataclasses import replace

import numpy as np
import pytest

from breakdown.budget import Budget
from breakdown.findings.coefficients import EveryCoefficient
from breakdown.findings.gap import gap_of
from breakdown.proof.changes import Edit
from breakdown.proof.contamination import Drop
from breakdown.proof.corruption import Corruption
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.criteria.linear import HalfSpace, OneProbe, Prediction, Sign
from breakdown.proof.criteria.metrics import Accuracy, Agreement, NoWorseThan, ScoredRows
from breakdown.proof.criteria.significance import Significance
from breakdown.proof.limits import Doubt, Limits
from breakdown.proof.question import Criterion, Trained
from breakdown.studies.bracket import find_bracket
from tests.maths.questions import logistic_refit, small_question

CLEAN = small_question(regularization=0, n=80)
INPUTS, SIGNS = CLEAN.space.inputs, CLEAN.problem.signs
SCORES = CLEAN.problem.scores(CLEAN.fit.theta)
ACCURACY = np.mean(SCORES * SIGNS > 0)
ROWS = ScoredRows(CLEAN.problem.labels, np.ones(80), 2, 1 * (SCORES > 0), inputs=INPUTS)
CRITERIA = {
    "right angle": Angle(),
    "small angle": Angle(25),
    "sign": Sign(1, 1.0),
    "significant": Significance(0, 0.05, True),
    "not significant": Significance(2, 0.01, False),
    "prediction": Prediction(INPUTS[np.argsort(SCORES)[30]], 0),
    "metric": NoWorseThan(Accuracy(ROWS), ACCURACY - 0.06),
    "half-space": HalfSpace(np.array([0.1, 1, 1, 0])),
}


@pytest.fixture(params=CRITERIA)
def question(request):
    return CLEAN.about(CRITERIA[request.param])


def models(question, count=300):
    rng = np.random.default_rng(0)
    thetas = question.fit.theta + rng.normal(size=(count, 4)) * rng.uniform(0, 3, (count, 1))
    return [Trained(question.problem, theta) for theta in thetas]


def test_every_criterion_is_under_contract():
    # The first two are abstract, and the last has no limit to break.
    others = {Criterion, OneProbe, EveryCoefficient}

    def leaves(kind):
        own = {kind} - others if kind.__module__.startswith("breakdown") else set()
        return own.union(*map(leaves, kind.__subclasses__()))

    assert leaves(Criterion) == {type(criterion) for criterion in CRITERIA.values()}


def test_the_clean_fit_is_intact_and_some_models_are_not(question):
    assert not question.already_broken
    assert any(question.criterion.broken(question, model) for model in models(question))


def test_the_slack_the_reading_and_the_half_space_agree(question):
    criterion = question.criterion
    clean, limit = criterion.reading(question, Trained(question.problem, question.fit.theta))
    for model in models(question):
        broken = criterion.broken(question, model)
        assert broken == (criterion.slack(question, model) <= 0)
        assert broken == ((criterion.reading(question, model)[0] - limit) * (clean - limit) < 0)
        if question.half_space is not None:
            assert broken == (question.half_space @ model.theta <= 0)


def test_a_model_that_is_broken_despite_its_doubt_has_broken_neighbours(question):
    rng, criterion, seen = np.random.default_rng(1), question.criterion, 0
    for model in models(question):
        if criterion.broken(question, replace(model, doubt=Doubt(0.02, 0.02))):
            step = rng.normal(size=4)
            nearby = replace(model, theta=model.theta + 0.02 * step / np.linalg.norm(step))
            assert criterion.broken(question, nearby)
            seen += 1
    assert seen


def test_the_gradient_points_where_the_soft_slack_rises(question):
    criterion, theta = question.criterion, question.fit.theta + np.array([0.1, -0.2, 0.3, 0.1])
    rises = [
        criterion.soft_slack(question, Trained(question.problem, theta + step), 0.3)
        - criterion.soft_slack(question, Trained(question.problem, theta - step), 0.3)
        for step in 1e-6 * np.eye(4)
    ]
    gradient = criterion.gradient(question, Trained(question.problem, theta), 0.3)
    assert gradient / np.linalg.norm(gradient) == pytest.approx(
        rises / np.linalg.norm(rises), abs=1e-5
    )


def test_limits_that_know_nothing_prove_nothing(question):
    assert not question.criterion.holds_within(question, Limits())


class _AllLost(Limits):
    def least(self, probes, wanted=None):
        return np.full(len(probes), -1.0)


@pytest.mark.parametrize("limit", [0, 5e-12, 1e-11, 2e-11, 3e-11])
def test_a_limit_near_zero_is_proved_only_if_no_model_breaks_it(limit):
    question = CLEAN.about(NoWorseThan(Agreement(ROWS), limit))
    broken = question.broken(question.problem, -question.fit.theta)
    assert question.criterion.holds_within(question, _AllLost()) != broken


@pytest.mark.parametrize("edit", Edit)
def test_the_bracket_holds_for_scikit_learn(question, edit):
    question = replace(question, contamination=Drop()) if edit is Edit.DROP else question
    turn = None
    if question.right_angle:
        turn = gap_of(question, Budget())
    bracket, rng = find_bracket(question, turn, Budget("quick")), np.random.default_rng(0)

    def breaks(corruption):
        return question.broken(corruption.applied(question), logistic_refit(question, corruption))

    witness = bracket.witness
    assert witness.separated or breaks(witness.corruption)
    assert bracket.rows_lower <= bracket.rows_upper
    for _ in range(10):
        rows = rng.permutation(witness.corruption.rows)[: bracket.rows_lower - 1]
        assert not breaks(Corruption().adding(rows, edit))


def test_a_criterion_with_no_proof_of_its_own_proves_nothing():
    class Shrunk(Criterion):
        def probes(self, question):
            return Angle().probes(question)

        def slack(self, question, model):
            return np.linalg.norm(model.theta[1:]) - 0.3 * np.linalg.norm(question.fit.beta)

        def reading(self, question, model):
            return self.slack(question, model), 0

    bracket = find_bracket(small_question().about(Shrunk()), None, Budget("quick"))
    assert bracket.rows_lower == 1 and bracket.rows_upper > 3
