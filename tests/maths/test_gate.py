import pytest

from breakdown.api_schemas.contamination import rows_in_share
from tests.maths.jobs import context_of, run, wdbc
from tests.maths.reference import two_clouds


def gate(fraction, contamination="arbitrary", table=None, **model):
    threat, context = {"type": contamination}, context_of(*(table or wdbc()))
    fields = {"model": model, "contamination": threat, "tolerate_fraction": fraction}
    return run("breakdown", context, effort="quick", criterion={"type": "angle"}, **fields)


def test_the_share_is_taken_in_decimal():
    assert 0.29 * 100 < 29
    assert rows_in_share(0.29, 100) == 29


@pytest.mark.parametrize(
    ("fraction", "verdict"), [(0.02, "pass"), (0.09, "inconclusive"), (0.2, "fail")]
)
def test_the_verdict_follows_the_bracket(fraction, verdict):
    result = gate(fraction, loss="sigmoid")
    assert result.verdict == verdict
    assert (result.rows_lower > result.rows_tolerated) == (verdict == "pass")
    assert (result.rows_upper <= result.rows_tolerated) == (verdict == "fail")
    assert bool(result.harden_request) == (verdict != "pass")
    assert str(result.rows_tolerated) in result.verdict_reason


def test_the_search_stops_once_the_verdict_is_settled():
    assert gate(0.02, loss="sigmoid").rows_lower < gate(0.09, loss="sigmoid").rows_lower


def test_each_recommendation_carries_what_its_request_gives_and_the_best_is_first():
    table = two_clouds(0, distance=2)
    failed = gate(0.04, table=table, loss="logistic", C=1)
    assert failed.verdict == "fail"
    assert failed.recommendations[0].result.verdict == "pass"
    for idea in failed.recommendations:
        again = run("breakdown", context_of(*table), **idea.request.model_dump(exclude={"kind"}))
        found = again.verdict, again.rows_lower, again.rows_upper, again.fit.training_error
        assert found == tuple(idea.result.model_dump().values())
    search = failed.harden_request.model_dump(exclude={"kind"}) | {"losses": ["sigmoid"]}
    assert run("harden", context_of(*table), **search).candidates[0].verdict == "pass"


def test_a_model_that_is_robust_because_it_is_constant_is_not_recommended():
    table = two_clouds(0, distance=0.8)
    failed = gate(0.45, "label_flip", table, loss="logistic", regularization=1)
    assert failed.verdict == "fail"
    assert 10 not in [idea.request.model.regularization for idea in failed.recommendations]
