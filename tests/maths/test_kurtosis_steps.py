"""Fourth powers that one eigenvalue bounds, against points of the ball and exhaustive refits."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from breakdown.findings.gap import gap_of, question_of
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.proof.cells.plane import check_plane
from breakdown.proof.cells.terms import Quartic
from breakdown.proof.contamination import Drop, LabelFlip
from breakdown.proof.corruption import Corruption
from breakdown.proof.rigour import InvalidProof
from breakdown.prover.cells import plane
from breakdown.prover.cells.plane import PlaneSearch, Roots
from breakdown.solvers.fitting import fit_model
from breakdown.solvers.multistart import minimum
from tests.maths.test_quartic_steps import QUICK, heights_above, in_the_ball, roots_of, stored

NO_SQUARES = np.empty((0, 0)), np.empty((0, 0))


@pytest.mark.parametrize("rank", [1, 3, 18])
def test_the_quadratic_is_below_any_falling_quartic_and_a_rising_one_is_refused(rank):
    rng = np.random.default_rng(rank)
    images, cubic, fourth = rng.normal(size=(50, rank)), rng.normal(size=50), rng.random(50)
    assert heights_above(Quartic(cubic, -fourth, *NO_SQUARES), images, in_the_ball(rank)).min() >= 0
    with pytest.raises(InvalidProof):
        Quartic(cubic, 0.1 - fourth, *NO_SQUARES).below(images)


@pytest.mark.parametrize(("loss", "threat"), [("logistic", LabelFlip()), ("hinge", Drop())])
def test_no_set_of_rows_that_they_prove_safe_changes_the_sign(monkeypatch, loss, threat):
    monkeypatch.setattr(plane, "kurtosis_pays", lambda _: True)
    roots = roots_of(loss, 0.002, threat, True, n=24, dimension=2, distance=0.55)
    question, (*_, found) = roots.question, PlaneSearch(roots).improvements(0, 30, QUICK)
    rows_lower = check_plane(question, stored(found))
    assert found.wall[0].quartic is not None and 1 < rows_lower <= 4
    for rows in itertools.combinations(range(24), rows_lower - 1):
        problem = Corruption().adding(np.array(rows), threat.edit).applied(question)
        assert minimum(problem, QUICK, starts=[question.fit]).theta @ question.normal > 0


def test_a_long_table_of_many_columns_gets_a_proof_that_parabolas_cannot_give(monkeypatch):
    rows, signs = np.random.default_rng(0).normal(size=(1000, 20)), np.resize([-1.0, 1.0], 1000)
    rows[:, :2] += signs[:, None] / 2
    fitted = fit_model(rows, signs, ModelSpec(LOSSES["logistic"], (0.0005,)), QUICK)
    question = replace(question_of(fitted, "euclidean"), contamination=LabelFlip())
    roots = Roots(question, gap_of(question, QUICK).minus)
    found = stored(next(PlaneSearch(roots).improvements(47, 8, QUICK)))
    assert check_plane(roots.question, found) == found.rows + 1 > 50
    bare = [step and replace(step, quartic=None) for step in found.wall]
    for altered in (replace(found, wall=bare), replace(found, rows=4 * found.rows)):
        with pytest.raises(InvalidProof):
            check_plane(roots.question, altered)
    monkeypatch.setattr(plane, "kurtosis_pays", lambda _: False)
    assert next(PlaneSearch(roots).improvements(47, 8, QUICK), None) is None
