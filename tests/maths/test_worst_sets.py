"""Witnesses that come from refitting many sets at once."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import breakdown
from benchmarks.attacks import drawn, matches, truth_of
from breakdown.budget import Budget
from breakdown.findings.refits import settle, settle_together
from breakdown.proof.contamination import Drop, LabelFlip
from breakdown.proof.corruption import Corruption
from breakdown.solvers import solve
from breakdown.studies.exhaustion import likeliest_sets
from breakdown.verification import verify
from breakdown.verification.witnesses import honest_doubt
from tests.classes.jobs import evidence_of
from tests.maths.questions import small_question

QUICK = Budget("quick")


# First-order gains miss the worst set in each of these.
@pytest.mark.parametrize("seed", [3, 17, 36, 137])
def test_the_attack_alone_equals_brute_force(seed):
    case = drawn(seed)
    found = matches(case, truth_of(case), prove=False, effort="quick")
    assert "brackets" in found and all(found.values()), found


def test_rows_that_break_only_the_retrained_model_are_a_verified_witness(tmp_path):
    case = drawn(37)
    truth = truth_of(case)
    accuracies = (truth.predictions == case.test_labels).mean(axis=1)
    criterion = {"type": "metric", "metric": "accuracy", "at_least": accuracies.min() + 0.01}
    asked = {"X_test": case.test_rows, "y_test": case.test_labels, "criterion": criterion}
    asked |= {"contamination": "drop", "effort": "quick", "draws": 0}
    frozen = breakdown.audit(case.model | {"standardize": "fixed"}, case.rows, case.labels, **asked)
    fewest = truth.sizes[accuracies.argmin()]
    assert frozen.rows_upper > fewest
    for gate in ({}, {"tolerate": (fewest + 0.5) / len(case.labels)}):
        result = breakdown.audit(case.model, case.rows, case.labels, **asked, **gate)
        assert result.rows_upper == fewest and result.verdict == ("fail" if gate else None)
        result.save_evidence(tmp_path / str(len(gate)))
        assert breakdown.verify(tmp_path / str(len(gate)))


def test_a_shortlist_holds_the_known_rows_and_no_trusted_one():
    rng = np.random.default_rng(0)
    question = small_question(contamination=LabelFlip())
    trusted = rng.random(n := question.problem.n_distinct) < 0.2
    question = replace(question, contamination=LabelFlip(trusted=trusted))
    rows = np.flatnonzero(~trusted)[-5:]
    known = settle(question, Corruption().adding(rows, LabelFlip.edit), [question.fit], QUICK)
    assert likeliest_sets(question, 5, None, n, QUICK) is None
    listed = likeliest_sets(question, 5, [known], n, QUICK).fits.problems.question.suspects.counts
    assert listed[rows].all() and not listed[trusted].any() and listed.sum() < np.sum(~trusted)


@pytest.mark.parametrize("threat", [LabelFlip(), Drop()])
def test_witnesses_that_are_settled_together_are_as_a_verifier_finds_them(threat):
    question = small_question(contamination=threat, class_weight=(0.7, 1.6))
    sets = [np.arange(first, first + 1 + first % 3) for first in range(10)]
    corruptions = [Corruption.on(question).adding(rows, threat.edit) for rows in sets]
    starts = [solve(each.applied(question), question.fit) for each in corruptions]
    for refit in settle_together(question, corruptions, starts):
        own = settle(question, refit.corruption, [refit.solution], QUICK)
        assert refit.solution.objective == pytest.approx(own.solution.objective, rel=1e-9)
        assert np.allclose(refit.solution.theta, own.solution.theta, atol=1e-6)
        thetas = refit.solution.theta, own.solution.theta
        assert honest_doubt(refit.doubt, thetas[0], own.doubt, thetas[1]) == refit.doubt


def test_a_long_tables_shown_coefficients_are_scikit_learns_and_are_verified():
    rng = np.random.default_rng(0)
    labels = np.arange(600) % 2
    rows = rng.normal(size=(600, 5)) + 0.5 * labels[:, None]
    model = {"loss": "logistic", "C": 1, "standardize": False}
    asked = {"rows": 9, "contamination": {"type": "drop"}, "draws": 0, "curve": False}
    evidence = evidence_of("guarantee", model, (rows, labels), prove=False, **asked)
    assert [*verify(evidence)][-1].startswith("Every number")
    fits = []
    for shot in evidence.certificate.shots:
        kept = np.delete(np.arange(600), shot.bad_rows.dropped_row_indices)
        fit = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(rows[kept], labels[kept])
        fits.append(fit.coef_[0])
    shown = [(each.shown_low, each.shown_high) for each in evidence.result.coefficients]
    assert np.allclose(np.transpose(shown), [np.min(fits, axis=0), np.max(fits, axis=0)], atol=1e-6)
