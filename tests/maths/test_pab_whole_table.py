"""`pab` on the whole table, against scikit-learn, and what its summary says."""

import numpy as np
import pytest
from pydantic import ValidationError
from sklearn.linear_model import LogisticRegression

from breakdown.api_schemas.problems import ServiceError
from breakdown.studies.scenarios import Rows, whole
from tests.maths.jobs import context_of, resolved, run

SIGNS = np.where(np.arange(200) % 10 == 0, 1.0, -1.0)
FEATURES = np.random.default_rng(2).standard_normal((200, 2)) + SIGNS[:, None] * [0.5, 0.1]
MODEL = {"loss": "logistic", "C": 1, "standardize": False}
LEVELS = [0, 0.02, 0.3, 0.45]
FLIPS = {"type": "label_flip", "unit": "fraction", "levels": LEVELS}


def study(**fields):
    usual = {"models": [MODEL], "perturbation": FLIPS, "replications": 12, "whole_table": True}
    return run("pab", context_of(FEATURES, SIGNS), **usual | fields, per_replication=True)


def peer(features, signs):
    return LogisticRegression(C=1, solver="newton-cholesky", tol=1e-10).fit(features, signs)


def test_every_row_is_refitted_and_the_summary_leads_with_the_first_break():
    result, clean = study(), peer(FEATURES, SIGNS).coef_[0]
    broken = np.zeros((len(LEVELS), 12), bool)
    for number in range(12):
        rng = np.random.default_rng([0, number])
        train, order = whole(Rows(FEATURES, SIGNS), rng).train, rng.permutation(200)
        assert sorted(map(tuple, train.features)) == sorted(map(tuple, FEATURES))
        for at, point in enumerate(result.curves[0].points):
            signs = train.targets.copy()
            signs[order[: round(200 * point.level)]] *= -1
            refit = peer(train.features, signs)
            broken[at, number] = refit.coef_[0] @ clean <= 0
            error = 1 - refit.score(FEATURES, SIGNS)
            assert point.replications.test_error[number] == pytest.approx(error)
    assert [point.replications.broken for point in result.curves[0].points] == broken.tolist()
    first = broken.any(axis=1).argmax()
    assert first > 0 and result.summary.startswith(
        f"The model “logistic” starts to break at {LEVELS[first]:.0%} of the labels flipped at "
        f"random, in {broken[first].sum()} of 12 refits."
    )
    assert result.summary.endswith("Each refit used the whole table of 200 rows.")


def test_a_sample_is_called_a_sample():
    summary = study(whole_table=False, replications=1).summary
    assert "a sample of 10 rows of each class, not the whole table of 200 rows" in summary


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"perturbation": {"type": "label_flip", "levels": [1]}}, "0 of 2 refits at each level"),
        ({"criterion": {"type": "metric", "metric": "recall", "at_least": 1}}, "on clean rows"),
        ({"perturbation": {"type": "label_flip", "levels": [200]}}, "lowest level tried, 200"),
    ],
)
def test_no_start_is_claimed_where_none_was_seen(fields, words):
    summary = study(replications=2, **fields).summary
    assert words in summary and "starts to break" not in summary


def test_shards_change_nothing_and_an_attack_runs_once():
    outliers = {"type": "outlier", "levels": [30], "count": 2}
    one, three = (study(perturbation=outliers, replications=4, shards=count) for count in (1, 3))
    assert one == three and len({*one.curves[0].points[0].replications.angle_degrees}) > 1
    attack = {"type": "adversarial", "levels": [3]}
    assert len(study(perturbation=attack).curves[0].points[0].replications.broken) == 1


def test_what_needs_held_out_rows_or_more_rows_is_refused():
    context = context_of(FEATURES, SIGNS)
    grid = [{"loss": "hinge", "regularization_grid": [1, 2]}]
    for fields in ({"train_per_class": 5}, {"models": grid}):
        with pytest.raises(ValidationError, match="whole_table"):
            resolved("pab", context, whole_table=True, **fields)
    with pytest.raises(ServiceError, match="there are 200 training rows"):
        study(perturbation={"type": "label_flip", "levels": [201]})
    once = resolved("pab", context, whole_table=True)
    assert type(once).model_validate(once.model_dump()).resolved(context.given.dataset) == once
