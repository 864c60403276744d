"""The joint count of a multinomial region, against points of the ball and against every refit."""

from dataclasses import replace

import numpy as np
import pytest

from breakdown.budget import Budget
from breakdown.findings.gap import question_of
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.proof.classes.count import most_lost_on_ball
from breakdown.proof.contamination import Drop, LabelFlip
from breakdown.proof.limits import Limits
from breakdown.prover.drivers import find_grounds, searching_only
from breakdown.solvers.fitting import fit_model


@pytest.mark.parametrize("seed", range(6))
def test_no_point_of_the_ball_loses_more(seed):
    rng, owners = np.random.default_rng(seed), np.arange(60) % 40
    reaches = rng.normal(size=(60, 3))
    reaches *= rng.uniform(1, 1.6, (60, 1)) / np.linalg.norm(reaches, axis=1, keepdims=True)
    weights = rng.uniform(0.1, 1, 40) if seed % 2 else np.full(40, 0.1)
    points = rng.normal(size=(20_000, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    lost = (points @ reaches.T >= 1) @ np.equal.outer(owners, np.arange(40))
    wide = reaches @ np.linalg.qr(rng.normal(size=(80, 3)))[0].T
    bound = most_lost_on_ball(reaches, owners, weights)
    assert (lost @ weights).max() <= bound < weights.sum()
    assert most_lost_on_ball(wide, owners, weights) == pytest.approx(bound)


def test_rows_that_one_point_loses_together_are_all_counted():
    assert most_lost_on_ball(np.tile([[1.0, 0.0]], (7, 1)), np.arange(7), np.ones(7)) == 7


@pytest.mark.parametrize(("threat", "strength"), [(LabelFlip, 0.1), (Drop, 0.04)])
def test_the_joint_count_lies_between_the_worst_refit_and_the_rows_alone(threat, strength):
    rng, labels = np.random.default_rng(0), np.arange(540) % 3
    rows = rng.normal(size=(540, 12)) + 2 * np.eye(12)[labels]
    spec = ModelSpec(LOSSES["logistic"], (strength,), class_weight=(1, 1, 1), n_classes=3)
    question = question_of(fit_model(rows[:240], labels[:240], spec, Budget()))
    question = replace(question, contamination=threat(trusted=np.arange(240) % 8 > 0))

    def limits_by(name):
        with searching_only(name):
            return find_grounds(question, 2, Budget(), 1, lambda *_: None).checked(question, 2)

    asked = question.leads_at(question.space.scaling.apply(rows[240:]), labels[240:]), np.ones(300)
    region, exact = limits_by("softmax_region"), limits_by("refits")
    assert exact.most_lost(*asked) <= region.most_lost(*asked) < Limits.most_lost(region, *asked)
