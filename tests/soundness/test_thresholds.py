"""No argument's answers about predictions are refuted when the model has a threshold."""

from itertools import islice

import pytest

from tests.soundness.alone import SCOPES, claims_something, refute_alone

PROOFS, MOST_CASES = 2, 20


def with_thresholds(scope):
    for seed, case in scope.cases():
        request = case.request
        watched = request.get("criterion") or {"type": "angle"}
        if request["kind"] == "guarantee" or watched["type"] in ("prediction", "metric"):
            model = request["model"]
            is_probability = model["loss"] == "logistic" and model.get("rho") in (None, 1)
            model["threshold"] = ((-0.3, 0.15, 0.4), (0.3, 0.45, 0.65))[is_probability][seed % 3]
            yield case


@pytest.mark.parametrize(
    ("name", "has_steps"), [("balls", False), ("boxes", False), ("plane", False), ("region", True)]
)
def test_no_answer_of_one_argument_is_refuted(name, has_steps):
    scope = SCOPES[name].with_steps() if has_steps else SCOPES[name]
    cases = islice(with_thresholds(scope), MOST_CASES)
    outcomes = (refute_alone(name, case, scope) for case in cases)
    assert len([*islice(filter(claims_something, outcomes), PROOFS)]) == PROOFS
