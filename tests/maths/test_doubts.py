"""What a criterion says of a computed refit must hold for every model within its doubt."""

from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from breakdown.budget import Budget
from breakdown.findings.gap import question_of
from breakdown.model import space
from breakdown.model.kernels import Kernel
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.criteria.significance import Significance
from breakdown.proof.limits import Doubt
from breakdown.proof.question import Trained
from breakdown.proof.region.region import along_and_across
from breakdown.results.certificates import StoredRefit
from breakdown.solvers.fitting import fit_model
from tests.maths.reference import two_clouds

ROWS, SIGNS = two_clouds(3, 40, 3, 0.6)


def asked(rows, strength, metric="euclidean", **spec):
    spec = ModelSpec(LOSSES["logistic"], (strength,), **spec)
    return question_of(fit_model(rows, SIGNS, spec, Budget()), metric)


@pytest.mark.parametrize("significant", [True, False])
def test_a_standard_error_moves_with_the_other_coefficients(significant):
    test = Significance(0, 0.05, significant)
    question = asked(ROWS * [1e-3, 1, 1], 0, standardize=False).about(test)
    problem, theta = question.problem, question.fit.theta
    most = test.slack(question, Trained(problem, theta, Doubt(1e-4, 1e-4)))
    moved = theta + 1e-4 * np.vstack([np.eye(4), -np.eye(4)])
    assert max(test.slack(question, Trained(problem, one)) for one in moved) <= most


@pytest.fixture
def sampled(monkeypatch):
    """A kernel whose landmarks leave much of each row unseen, as in a long table."""
    monkeypatch.setattr(space, "choose_landmarks", lambda *_: np.arange(2))
    return asked(ROWS, 0.05, "covariance", kernel=Kernel("gaussian", gamma=0.5))


def test_an_angle_among_new_points_is_that_between_the_scores(sampled):
    wider = sampled.about(Angle(30)).spanning(sampled.space.inputs[5:8])
    beta = wider.reference + np.array([0, 0, 0.5, -0.5, 0.5])
    scores = [wider.problem.features @ vector for vector in (beta, wider.reference)]
    assert wider.cosine(beta) == pytest.approx(np.corrcoef(scores)[0, 1])


def test_a_doubt_s_stretch_covers_what_the_landmarks_miss(sampled):
    inputs = sampled.space.inputs
    centring = np.eye(40) - 1 / 40
    spread = centring @ sampled.space.kernel.between(inputs, inputs) @ centring / 40
    assert sampled.metric_stretch**2 >= np.linalg.eigvalsh(spread)[-1]


def test_a_covariance_keeps_its_digits_for_rows_far_from_zero():
    question = asked(ROWS, 0.05, "covariance")
    far = replace(question.problem, features=question.problem.features + 1e7)
    parts = along_and_across(question), along_and_across(replace(question, problem=far))
    assert parts[1][1] == pytest.approx(parts[0][1], abs=1e-8)


def test_a_stored_doubt_is_finite():
    bad_rows = {"replacements": [], "dropped_row_indices": [0]}
    refit = {"bad_rows": bad_rows, "fit": [0, 1], "converged": True, "doubt": {"beta": 1.0}}
    StoredRefit.model_validate(refit)
    with pytest.raises(ValidationError):
        StoredRefit.model_validate(refit | {"doubt": {"beta": np.inf}})
