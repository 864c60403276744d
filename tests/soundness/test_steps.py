"""No answer about retrained steps is refuted, and answers that forget the steps are."""

from itertools import islice

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    RobustScaler,
    StandardScaler,
)

from tests.soundness.alone import SCOPES, claims_something, refute_alone
from tests.soundness.product import ARGUMENTS, forgotten_steps
from tests.soundness.refits import Refuted
from tests.soundness.steps.draw import draw_steps
from tests.soundness.steps.threats import Threat

PROOFS, MOST_CASES = 2, 20


@pytest.mark.parametrize("name", [name for name, each in ARGUMENTS.items() if each.allows_for])
def test_no_answer_of_one_argument_is_refuted(name):
    scope = SCOPES[name].with_steps()
    outcomes = (refute_alone(name, case, scope) for _, case in islice(scope.cases(), MOST_CASES))
    assert len([*islice(filter(claims_something, outcomes), PROOFS)]) == PROOFS


def test_a_proof_that_forgets_the_steps_is_refuted():
    with forgotten_steps(), pytest.raises(Refuted, match="rows pass"):
        refute_alone("refits", draw_steps(9), SCOPES["refits"].with_steps())


def by_scikit_learn(steps, raw, weights, rows):
    parts = [(SimpleImputer(strategy=steps.imputer or "mean"), [*range(steps.numbers)])]
    if steps.levels:
        drop = "first" if steps.drops_first else None
        parts.append((OneHotEncoder(drop=drop, handle_unknown="ignore"), [-1]))
    encoder = make_column_transformer(*parts, sparse_threshold=0)
    seen, output = encoder.fit_transform(raw), encoder.transform(rows)
    if steps.scaler:
        scaler = {
            "standard": StandardScaler(with_mean=steps.centres, with_std=steps.scales),
            "robust": RobustScaler(quantile_range=steps.quantiles),
            "min_max": MinMaxScaler(steps.feature_range),
            "max_abs": MaxAbsScaler(),
        }[steps.scaler]
        scaled = slice(None if steps.scales_levels else steps.numbers)
        scaler.fit(seen[:, scaled], **{"sample_weight": weights} if steps.weighted else {})
        output[:, scaled] = scaler.transform(output[:, scaled])
    return output


@pytest.mark.filterwarnings("ignore:Found unknown categories")
def test_the_oracle_trains_its_steps_as_scikit_learn_does():
    for seed in range(80):
        case = draw_steps(seed)
        if case.pipeline.scaler == "median_deviation":
            continue
        threat = Threat(case, np.ones(9), np.random.default_rng(0))
        raw, _, weights = threat.table(threat.changes(1)[0])
        fitted = case.pipeline.fit(raw, weights)
        expected = by_scikit_learn(case.pipeline, raw, weights, case.test_raw)
        assert fitted(case.test_raw)[:, fitted.kept] == pytest.approx(expected, abs=1e-9)
