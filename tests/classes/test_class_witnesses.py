"""The refit that decides whether bad rows are a witness."""

from dataclasses import replace

import numpy as np
import pytest

from breakdown.budget import Budget
from breakdown.findings.gap import question_of
from breakdown.findings.refits import referee, settle
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.proof.changes import Edit
from breakdown.proof.contamination import LabelFlip
from breakdown.proof.corruption import Corruption
from breakdown.solvers.fitting import fit_model


@pytest.mark.parametrize("seed", [13, 72])
def test_a_bounded_refit_is_never_worse_than_the_clean_fit(seed):
    """On noise, a search without the clean fit stops in a worse minimum that has turned 90°."""
    rows, labels = np.random.default_rng(seed).normal(size=(24, 3)), np.arange(24) % 3
    spec = ModelSpec(LOSSES["psi"], (1e-3,), class_weight=(1.0, 1.0, 1.0), n_classes=3)
    question = question_of(fit_model(rows, labels, spec, Budget()))
    question, clean = replace(question, contamination=LabelFlip()), question.fit
    flip = Corruption().adding(np.array([0]), Edit.FLIP)
    starts = [replace(clean, theta=-clean.theta), clean]
    refit, problem = (
        settle(question, flip, starts, referee(Budget("quick"))),
        flip.as_trained(question),
    )
    assert problem.objective(refit.solution.theta) <= problem.objective(clean.theta) + 1e-9
