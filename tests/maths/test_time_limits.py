"""A time limit ends any kind of job, and what is left of the answer is true."""

import itertools
import json
import math
import time
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.rig.in_process import context_of, resolved, run
from breakdown import solvers
from breakdown.errors import MethodError
from breakdown.jobs.running import LocalContext, result_from, shard_value
from breakdown.model.losses import LOSSES
from breakdown.model.problem import BinaryProblem
from breakdown.overtime import OutOfTime, descents_until
from tests.maths.reference import two_clouds
from tests.maths.test_forgeries import FLIPS, GUARANTEE, LOGISTIC, RECALL, assert_whole, evidence_of

GRID = {"loss": "logistic", "regularization_grid": np.logspace(1, -4, 100).tolist()}
SIGMOID = {"loss": "sigmoid", "regularization": 0.05}
LATE = {"time_limit_s": 1e-9}


@pytest.fixture
def context():
    return context_of(*two_clouds(0, n=60, dimension=2, distance=2))


def stop_descents(monkeypatch, which):
    """As if the descents of these numbers, counted from 0, were too slow for the time limit."""
    numbers = itertools.count()
    monkeypatch.setattr(
        solvers, "descent_limit", lambda: (0.0 if which(next(numbers)) else math.inf, 0.0)
    )
    return numbers


def test_a_descent_ends_at_the_deadline_but_gets_its_allowance():
    features, signs = two_clouds(0, n=60, dimension=2, distance=2)
    problem = BinaryProblem(features, signs, np.full(60, 1 / 60), LOSSES["hinge"], 0.01)
    with descents_until(time.monotonic() - 2, 0), pytest.raises(OutOfTime):
        solvers.solve(problem)
    with descents_until(time.monotonic() - 2, 60):
        late = solvers.solve(problem)
    assert late.objective == solvers.solve(problem).objective


def test_only_fit_answers_with_an_unfinished_fit(context, monkeypatch):
    stop_descents(monkeypatch, lambda number: True)
    result = run("fit", context, model=GRID | {"intercept_scaling": 1}, **LATE)
    assert result.truncated and not result.fit.converged
    assert {"tuning_cut_short", "fit_cut_short"} <= {notice.code for notice in result.warnings}
    for kind, fields in (("breakdown", {}), ("guarantee", FLIPS | {"rows": 1, "shards": 2})):
        with pytest.raises(MethodError) as caught:
            run(kind, context, model=LOGISTIC, **fields, **LATE)
        assert caught.value.code == "time_limit_exceeded"


@pytest.mark.parametrize(
    ("model", "fields"),
    [
        (GRID, FLIPS | {"criterion": RECALL}),
        (SIGMOID, {}),
        (GRID, FLIPS | GUARANTEE | {"shards": 3}),
        (SIGMOID, FLIPS | GUARANTEE | {"shards": 3}),
        (GRID, {"kind": "loss_design"}),
        (LOGISTIC, {"kind": "loss_design"}),
    ],
)
def test_an_answer_that_had_no_time_passes_verification(model, fields, monkeypatch):
    # The first fold does not finish, so λ is chosen among a few values.
    stop_descents(monkeypatch, lambda number: number == 0 and model is GRID)
    evidence = evidence_of(model, **fields, **LATE)
    assert evidence.result.truncated
    assert_whole(evidence)


@pytest.mark.parametrize("fields", [{}, {"criterion": RECALL}, GUARANTEE])
def test_wherever_a_descent_is_ended_the_answer_is_true(fields, monkeypatch):
    numbers = stop_descents(monkeypatch, lambda number: False)
    evidence_of(LOGISTIC, **FLIPS, **fields)
    total, answered = next(numbers), 0
    for stopped in (total // 4, total // 2, 3 * total // 4):
        stop_descents(monkeypatch, stopped.__eq__)
        try:
            evidence = evidence_of(LOGISTIC, **FLIPS, **fields, time_limit_s=600)
        except MethodError as error:
            assert error.code == "time_limit_exceeded"
        else:
            assert_whole(evidence)
            answered += 1
    assert answered


def test_a_shard_that_tuned_otherwise_is_left_out(context):
    def shard(index, model):
        request = resolved("guarantee", context, model=model, **fields)
        return json.loads(json.dumps(shard_value(request, index, context)))

    fields, context.shard_count = FLIPS | {"rows": 3, "shards": 2, "effort": "quick", "draws": 0}, 2
    request = resolved("guarantee", context, model=GRID, **fields)
    first = shard(0, LOGISTIC | {"regularization": 10})
    other = shard(1, LOGISTIC | {"regularization": 1e-4}) | {"truncated": True}
    merged = result_from(request, [first, other], context)
    assert json.loads(context.attachments["certificate"])["stand_in"]["fit"]["regularization"] == 10
    assert merged == result_from(request, [first], context)


def test_pab_without_time_to_tune_takes_the_middle_of_the_grid(monkeypatch):
    stop_descents(monkeypatch, lambda number: number == 0)
    model = {"loss": "logistic", "regularization_grid": [1, 0.1, 0.01]}
    result = run("pab", scenario="toy", models=[model], per_replication=True, **LATE)
    assert result.curves[0].points[0].replications.regularization == [0.1]
    assert result.truncated and result.warnings[0].code == "tuning_cut_short"


def test_the_count_of_shards_changes_no_number():
    request = resolved("pab", LocalContext(), scenario="toy", replications=5, per_replication=True)

    def split(count):
        context = replace(LocalContext(), shard_count=count)
        shards = [shard_value(request, index, context) for index in range(count)]
        return result_from(request, shards, context)

    assert split(1) == split(3) == split(5)
