"""The AUC's floor, against scikit-learn's AUC on every refit."""

import itertools
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from breakdown.budget import Budget
from breakdown.findings.gap import question_of
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.proof.changes import Edit
from breakdown.proof.contamination import LabelFlip
from breakdown.proof.corruption import Corruption
from breakdown.proof.criteria.ranking import auc_of, least_auc
from breakdown.prover.drivers import find_grounds, searching_only
from breakdown.solvers.fitting import fit_model
from tests.maths.questions import logistic_refit, small_question
from tests.maths.reference import two_clouds
from tests.shared_data import binary_table


def floors(question, inputs, positive, weights, rows, effort="quick"):
    """From differences, and from each score's own interval."""
    scores, kinds = question.scores_at(inputs), np.unique(inputs, axis=0, return_inverse=True)[1]

    def floor(limits, _=None):
        return least_auc(question, limits, scores, kinds.ravel(), positive, weights)

    limits = find_grounds(question, rows, Budget(effort), len(inputs), floor).checked(
        question, rows
    )
    ends = np.where(positive, limits.least(scores), -limits.least(-scores))
    return floor(limits), auc_of(ends, positive, weights)


def held_out(count, rounded=False):
    rows, signs = two_clouds(9, count, 3, 0.6)
    weights = np.random.default_rng(0).uniform(0.5, 2, count)
    return rows.round() if rounded else rows, signs > 0, weights


def worst_of_one_flip(question, inputs, positive, weights):
    sets = itertools.chain([[]], ([row] for row in range(question.problem.n_rows)))
    flips = (Corruption().adding(np.array(rows, int), Edit.FLIP) for rows in sets)
    distinct, places = np.unique(inputs, axis=0, return_inverse=True)
    scores = question.scores_at(distinct)
    each = (scores.at(logistic_refit(question, flip))[places.ravel()] for flip in flips)
    return min(roc_auc_score(positive, one, sample_weight=weights) for one in each)


def test_the_auc_is_scikit_learns_with_ties_and_weights():
    inputs, positive, weights = held_out(200, rounded=True)
    expected = roc_auc_score(positive, inputs[:, 0], sample_weight=weights)
    assert auc_of(inputs[:, 0], positive, weights) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("argument", ["region", "cover", "refits"])
@pytest.mark.parametrize(("count", "rounded"), [(60, False), (200, True), (1200, False)])
def test_no_refit_falls_below_the_floor(argument, count, rounded):
    question, test = small_question(), held_out(count, rounded)
    with searching_only(argument):
        floor, separately = floors(question, *test, rows=1)
    worst = worst_of_one_flip(question, *test)
    assert separately < floor <= worst + 1e-9
    if argument == "refits" and count < 1000:
        assert floor == pytest.approx(worst, abs=1e-9)


def test_differences_prove_far_more_than_intervals_on_titanic():
    rows, signs = binary_table("titanic")
    test = np.arange(len(signs)) % 5 == 4
    spec = ModelSpec(LOSSES["logistic"], (0.5 / np.sum(~test),))
    fitted = fit_model(rows[~test], signs[~test], spec, Budget())
    question = replace(question_of(fitted, "euclidean"), contamination=LabelFlip())
    inputs = question.space.scaling.apply(rows[test])
    floor, separately = floors(question, inputs, signs[test] > 0, np.ones(test.sum()), rows=7)
    assert floor > separately + 0.07


def test_memory_does_not_grow_with_the_pairs():
    question, peaks = small_question(), []
    for count in (8_000, 32_000):
        tracemalloc.start()
        floor, separately = floors(question, *held_out(count), rows=3)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert floor > separately
    # One byte for each pair would add 240 MB.
    assert peaks[1] < peaks[0] + 120e6
