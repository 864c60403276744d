import pytest

from tests.maths.jobs import context_of, run, wdbc
from tests.maths.reference import two_clouds
from workers.tasks.gate import rows_tolerated


def gate(fraction, contamination="arbitrary", table=None, **model):
    threat, context = {"type": contamination}, context_of(*(table or wdbc()))
    fields = {"model": model, "contamination": threat, "tolerate_fraction": fraction}
    return run("breakdown", context, effort="quick", **fields)


def test_the_share_is_taken_in_decimal():
    assert 0.29 * 100 < 29
    assert rows_tolerated(0.29, 100) == 29


@pytest.mark.parametrize(
    ("fraction", "verdict"), [(0.02, "pass"), (0.09, "inconclusive"), (0.2, "fail")]
)
def test_the_verdict_follows_the_bracket(fraction, verdict):
    result = gate(fraction, loss="sigmoid")
    assert result.verdict == verdict
    assert (result.rows_lower > result.rows_tolerated) == (verdict == "pass")
    assert (result.rows_upper <= result.rows_tolerated) == (verdict == "fail")
    assert bool(result.recommendations) == (verdict != "pass")
    assert str(result.rows_tolerated) in result.verdict_reason


def test_the_search_stops_once_the_verdict_is_settled():
    assert gate(0.02, loss="sigmoid").rows_lower < gate(0.09, loss="sigmoid").rows_lower


def test_recommendations_run_as_they_are():
    table = two_clouds(0, distance=2)
    failed = gate(0.04, table=table, loss="logistic", C=1)
    assert failed.verdict == "fail"
    verdicts = [
        run("breakdown", context_of(*table), **idea.request.model_dump(exclude={"kind"})).verdict
        for idea in failed.recommendations
    ]
    assert "pass" in verdicts
