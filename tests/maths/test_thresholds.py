"""A spec's `threshold`, against scikit-learn's refits of every set of flipped rows."""

from functools import cache
from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from benchmarks.rig.in_process import context_of
from breakdown.api_schemas.models import Model
from breakdown.model.losses import LOSSES
from breakdown.proof.binary import SparseProbes
from breakdown.proof.limits import Probes
from breakdown.prover.drivers import searching_only
from tests.maths.jobs import contaminated, run

N, BAD, C = 26, 2, 0.08
RNG = np.random.default_rng(3)
SIGNS = np.resize([1.0, -1.0], N)
ROWS = RNG.normal(size=(N, 2)) + np.outer(SIGNS, [1.3, 0.4])
FLIPS = {"contamination": {"type": "label_flip"}, "effort": "quick"}


def model(threshold):
    return {"loss": "logistic", "C": C, "standardize": False, "threshold": threshold}


def fitted(rows, signs):
    return LogisticRegression(C=C, solver="newton-cholesky", tol=1e-11).fit(rows, signs)


@cache
def every_refit(size):
    """The probabilities of the clean rows, for each set of so many flips."""
    flipped = (np.isin(np.arange(N), rows) for rows in combinations(range(N), size))
    return np.array(
        [fitted(ROWS, np.where(bad, -SIGNS, SIGNS)).predict_proba(ROWS)[:, 1] for bad in flipped]
    )


def up_to(size):
    return np.vstack([every_refit(each) for each in range(size + 1)])


@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_offsets_follow_their_probes(kind):
    vectors, offsets, thetas = RNG.normal(size=(4, 3)), RNG.normal(size=4), RNG.normal(size=(2, 3))
    plain = Probes(vectors, np.zeros(4))
    if kind == "sparse":
        plain = SparseProbes(sparse.csr_array(vectors), np.zeros(4))
    probes, signs = plain.shifted(offsets), np.array([1.0, -1, -1, 1])
    expected = thetas @ vectors.T + offsets
    assert probes.at_each(thetas) == pytest.approx(expected)
    assert (-probes.signed(signs))[1:].at(thetas[0]) == pytest.approx((-expected[0] * signs)[1:])
    assert probes.shifted(-offsets) is plain
    with pytest.raises(AttributeError):
        probes.dense()


@pytest.mark.parametrize("threshold", [0.3, 0.62])
@pytest.mark.parametrize("argument", ["refits", "region", "balls", "cover"])
def test_no_refit_beats_a_guarantee(argument, threshold):
    context = context_of(ROWS, SIGNS)
    with searching_only(argument):
        result = run("guarantee", context, model=model(threshold), rows=BAD, draws=0, **FLIPS)
    predicted = up_to(BAD) > threshold
    accuracies = (predicted == (SIGNS > 0)).mean(axis=1)
    accuracy, constant = result.metrics.accuracy, (predicted == predicted[0]).all(axis=0)
    assert accuracy.clean == pytest.approx(accuracies[0]) == 1 - result.fit.training_error
    assert 0 < accuracy.proved <= accuracies.min() + 1e-9 <= accuracy.shown + 2e-9
    assert 0 < result.predictions.proved <= constant.sum() <= N - result.predictions.changed
    if argument == "refits":
        assert accuracy.proved == pytest.approx(accuracies.min())
        assert result.predictions.proved == constant.sum()
    refit = fitted(*contaminated(ROWS, SIGNS, result.witness)).predict_proba(ROWS)[:, 1]
    assert np.mean((refit > threshold) == (SIGNS > 0)) == pytest.approx(accuracy.shown)


@pytest.mark.parametrize("threshold", [0.3, 0.62])
@pytest.mark.parametrize("argument", ["refits", "region", "balls", "cover", "boxes", "plane"])
def test_a_prediction_gets_a_proof_and_a_witness(argument, threshold):
    """Of the row that is farthest from the threshold, among those that two flips overturn."""
    clean, after = every_refit(0)[0], up_to(BAD) > threshold
    overturned = np.flatnonzero((after != after[0]).any(axis=0))
    fragile = overturned[np.abs(clean[overturned] - threshold).argmax()]
    firm = np.abs(clean - threshold).argmax()
    for row in (fragile, firm):
        context = context_of(ROWS, SIGNS)
        cells = dict(zip(context.table.dataset.feature_names, ROWS[row].tolist(), strict=True))
        criterion = {"type": "prediction", "row": cells}
        with searching_only(argument):
            found = run("breakdown", context, model=model(threshold), criterion=criterion, **FLIPS)
        assert found.criterion_values.clean == pytest.approx(logit(clean[row]), abs=1e-6)
        assert found.criterion_values.limit == pytest.approx(logit(threshold))
        refit = fitted(*contaminated(ROWS, SIGNS, found.witness)).predict_proba(ROWS)[row, 1]
        assert (refit > threshold) != (clean[row] > threshold)
        assert (
            found.rows_lower <= found.rows_upper <= BAD if row == fragile else found.rows_lower > 1
        )


@pytest.mark.parametrize("loss", ["logistic", "exponential", "square", "modified_huber"])
def test_another_loss_gets_the_score_that_is_best_at_that_probability(loss):
    other = Model(loss="logistic", threshold=0.3).with_loss(loss, None)
    scores = np.linspace(-2, 2, 40_001)
    risks = 0.3 * LOSSES[loss].value(scores) + 0.7 * LOSSES[loss].value(-scores)
    assert other.cut() == pytest.approx(scores[risks.argmin()], abs=1e-4)
    assert other.with_loss("logistic", None).threshold == pytest.approx(0.3)


def test_a_cap_leaves_the_cut_where_it_is():
    capped = Model(loss="logistic", threshold=0.3).capped(0.5)
    assert capped.threshold == capped.cut() == pytest.approx(logit(0.3))
