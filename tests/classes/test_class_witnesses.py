"""The refit that decides whether bad rows are a witness."""

import numpy as np
import pytest

from breakdown.budget import Budget
from breakdown.findings.classes import settle
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.proof.classes.corruption import ClassCorruption
from breakdown.proof.classes.question import ClassQuestion
from breakdown.proof.contamination import LabelFlip
from breakdown.solvers.classes import ClassSpec, fit_classes


@pytest.mark.parametrize("seed", [13, 72])
def test_a_bounded_refit_is_never_worse_than_the_clean_fit(seed):
    """On noise, a search without the clean fit stops in a worse minimum that has turned 90°."""
    rows, labels = np.random.default_rng(seed).normal(size=(24, 3)), np.arange(24) % 3
    spec = ClassSpec(ModelSpec(LOSSES["psi"], (1e-3,)), (1.0, 1.0, 1.0))
    fitted = fit_classes(rows, labels, spec, Budget())
    question = ClassQuestion(fitted.space, fitted.problem, fitted.fit, LabelFlip())
    clean = fitted.fit.theta
    refit = settle(question, ClassCorruption.of([0], [1]), -clean, Budget("quick"))
    assert refit.problem.objective(refit.fit.theta) <= refit.problem.objective(clean) + 1e-9
