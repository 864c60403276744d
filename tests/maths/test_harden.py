import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from breakdown.api_schemas.models import Model
from breakdown.jobs.held_out import Folds
from tests.maths.jobs import context_of, run, standardized
from tests.maths.reference import two_clouds

TABLE = two_clouds(3, n=120, dimension=3, distance=1.2)
FLIPS = {"contamination": {"type": "label_flip"}, "effort": "quick"}
ACCURATE = {"type": "metric", "metric": "accuracy", "at_least": 0.8}
OWN = {"loss": "logistic", "C": 100}


def harden(table=TABLE, test=None, **fields):
    context = context_of(*table)
    if test is not None:
        context.given_test, fields["test_dataset_id"] = context_of(*test).table, "test"
    usual = {"model": OWN, "tolerate_fraction": 0.025, "losses": ["logistic"], "rhos": [1]}
    return run("harden", context, **FLIPS | usual | fields)


@pytest.fixture(scope="module")
def plain():
    return harden(test=two_clouds(4, n=40, dimension=3))


def test_without_a_criterion_the_best_floor_is_chosen_and_its_own_job_proves_it(plain):
    (choice,) = [each for each in plain.candidates if each.chosen]
    floor = choice.guarantee.balanced_accuracy
    best = max(each.proved() for each in plain.candidates if each.is_within(0.03))
    # Usable probabilities are worth half a point.
    assert choice.model == plain.model and (choice.on_frontier or choice.usable_probabilities)
    assert floor.proved >= best - 0.005 * choice.usable_probabilities > 0.7
    assert plain.model.C is not None and plain.model.regularization is None
    again = run("guarantee", context_of(*TABLE), model=plain.model, rows=3, **FLIPS).metrics
    assert floor.proved <= again.balanced_accuracy.proved <= floor.shown


def test_the_frontier_is_what_nothing_beats_on_both(plain):
    points = {(each.cv_balanced_accuracy, each.proved()) for each in plain.candidates}
    unbeaten = {
        one
        for one in points
        if one[1] and not any(a >= one[0] and b >= one[1] for a, b in points - {one})
    }
    marked = {(c.cv_balanced_accuracy, c.proved()) for c in plain.candidates if c.on_frontier}
    assert marked == unbeaten


def test_test_rows_are_reported_on_and_never_choose(plain):
    features, signs = two_clouds(4, n=40, dimension=3)
    opposite = harden(test=(features, -signs))
    assert opposite.candidates == plain.candidates
    cleans = [result.test.guarantee.accuracy.clean for result in (plain, opposite)]
    assert sum(cleans) == pytest.approx(1) and cleans[0] != 0.5


def test_cross_validation_is_scikit_learn_s():
    (features, signs), n, strength = TABLE, len(TABLE[1]), 0.3
    model = Model(loss="logistic", regularization=strength)
    (found,) = Folds(context_of(*TABLE).table, seed=5).of_specs([model])
    order = np.random.default_rng(5).permutation(n)
    order, inputs = order[np.argsort(signs[order], kind="stable")], standardized(features, features)
    right = np.zeros(n, bool)
    for held in (order[fold::5] for fold in range(5)):
        kept = np.setdiff1d(order, held)
        peer = LogisticRegression(C=1 / (2 * len(kept) * strength), tol=1e-10)
        right[held] = peer.fit(inputs[kept], signs[kept]).predict(inputs[held]) == signs[held]
    assert found.cv_accuracy == pytest.approx(right.mean())
    assert found.cv_balanced_accuracy == pytest.approx(
        (right[signs > 0].mean() + right[signs < 0].mean()) / 2
    )


def test_with_a_criterion_the_best_that_passes_is_chosen_and_passes_its_own_gate():
    result = harden(criterion=ACCURATE)
    passing = [each for each in result.candidates if each.verdict == "pass"]
    assert result.candidates[0].cv_accuracy == max(each.cv_accuracy for each in passing)
    asked = {"model": result.model, "criterion": ACCURATE, "tolerate_fraction": 0.025}
    assert run("breakdown", context_of(*TABLE), **asked, **FLIPS).verdict == "pass"


def test_a_criterion_that_no_model_meets_chooses_none():
    result = harden(criterion=ACCURATE | {"at_least": 1})
    assert (result.model, result.python) == (None, None)
    assert {each.verdict for each in result.candidates} == {"fail"}


@pytest.mark.parametrize("criterion", [None, ACCURATE | {"at_least": 0.6}])
def test_labels_that_are_noise_get_no_model_however_robust_the_constant_is(criterion):
    noise = np.random.default_rng(0).normal(size=(120, 3)), np.where(np.arange(120) % 5, -1.0, 1.0)
    result = harden(noise, model={"loss": "logistic", "regularization": 10}, criterion=criterion)
    assert result.model is None and "majority" in result.summary
    (own,) = result.candidates
    assert own.verdict == ("pass" if criterion else None)


def test_a_model_with_no_fit_is_replaced():
    result = harden(two_clouds(0, distance=6), model={"loss": "logistic", "regularization": 0})
    assert result.model.regularization > 0
    assert "own_model_has_no_answer" in [warning.code for warning in result.warnings]


def test_arbitrary_rows_need_a_bounded_loss_if_nothing_clips_them():
    result = harden(
        two_clouds(0, distance=2),
        contamination={"type": "arbitrary"},
        criterion={"type": "angle"},
        rhos=[0.5, 1],
        transforms=[],
    )
    assert result.model.rho == 0.5
    assert {each.verdict for each in result.candidates if each.model.rho is None} == {"fail"}


def test_a_time_limit_still_gives_an_answer():
    result = harden(time_limit_s=1e-9)
    assert result.truncated and [each.own for each in result.candidates] == [True]
