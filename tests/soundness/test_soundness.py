"""No answer is refuted, and the oracle refutes answers that are made false."""

import ast
import copy
from functools import cache
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest

from tests.soundness.draw import Case, draw, draw_counted
from tests.soundness.newton import minima
from tests.soundness.product import ask, ask_folded
from tests.soundness.refits import Refuted
from tests.soundness.refute import refute
from tests.soundness.world import World


def test_no_answer_is_refuted():
    outcomes = [refute(case, ask(case)) for case in map(draw, range(26, 39))]
    assert sum(outcome.startswith(("proved", "exact")) for outcome in outcomes) >= 3


def test_no_answer_about_a_folded_table_is_refuted():
    outcomes = [refute(case, ask_folded(case)) for case in map(draw_counted, range(13))]
    assert sum(outcome.startswith(("proved", "exact")) for outcome in outcomes) >= 3


def test_a_constant_refit_is_no_witness_where_a_model_that_wins_few_rows_is_better():
    case = draw(848)
    assert case.request["model"]["rho"] == 0
    assert refute(case, ask(case)).startswith(("proved", "exact"))


def small(loss, threat="label_flip", model=(), **fields):
    signs = np.repeat([-1, 1], 7)
    rows = np.random.default_rng(3).normal(size=(14, 2)) + np.outer(signs, [2.5, 0])
    plain = {"kernel": {"type": "linear"}, "l1_ratio": 0, "class_weight": None, "standardize": True}
    model = plain | {"loss": loss, "regularization": 0.03} | dict(model)
    request = {"kind": "breakdown", "model": model, "contamination": {"type": threat}}
    return Case(request | {"effort": "quick"} | fields, rows, signs)


@cache
def _answered(loss, threat, **fields):
    case = small(loss, threat, **fields)
    result = ask(case)
    assert refute(case, result).startswith(("proved", "exact"))
    return case, result


def answered(loss, threat="label_flip", **fields):
    return copy.deepcopy(_answered(loss, threat, **fields))


@pytest.mark.parametrize("threat", ["label_flip", "bounded"])
@pytest.mark.parametrize("loss", ["logistic", "hinge", "sigmoid"])
def test_a_bound_past_a_known_break_is_refuted(loss, threat):
    case, result = answered(loss, threat)
    result["rows_lower"] = result["rows_upper"] + 1
    if threat == "label_flip":
        result.update(rows_upper=None, witness=None)
    with pytest.raises(Refuted, match="fewer break it"):
        refute(case, result)


@pytest.mark.parametrize("loss", ["logistic", "sigmoid"])
def test_a_certified_gap_above_the_real_one_is_refuted(loss):
    case, result = answered(loss)
    result["gap"]["certified"] = result["gap"]["value"] + 1e-4
    with pytest.raises(Refuted, match=r"gap\.certified"):
        refute(case, result)


@pytest.mark.parametrize("loss", ["logistic", "sigmoid"])
def test_a_witness_of_too_few_rows_is_refuted(loss):
    case, result = answered(loss)
    first = result["witness"]["replacements"][0]
    result["witness"]["replacements"] = [first | {"row_indices": first["row_indices"][:1]}]
    with pytest.raises(Refuted, match=r"not the minimiser|refit is not broken"):
        refute(case, result | {"rows_lower": 1, "rows_upper": 1})


@pytest.mark.parametrize(
    ("threat", "criterion"),
    [
        ("drop", {"type": "angle", "degrees": 10}),
        ("drop", {"type": "sign", "feature": "x2"}),
        ("insert", {"type": "metric", "metric": "recall", "at_least": 0.9}),
        ("label_flip", {"type": "metric", "metric": "agreement", "max_drop": 0.1}),
    ],
)
def test_a_false_bound_on_another_criterion_is_refuted(threat, criterion):
    case = small("logistic", threat, criterion=criterion)
    result = ask(case)
    refute(case, result)
    with pytest.raises(Refuted, match="fewer break it"):
        refute(case, result | {"rows_lower": result["rows_upper"] + 1})


@pytest.mark.parametrize(
    ("falsify", "reason"),
    [
        (lambda r: r["angle_degrees"].update(proved=0.9 * r["angle_degrees"]["shown"]), "angle"),
        (lambda r: r["coefficients"][0].update(proved_low=r["fit"]["coefficients"][0]), "x1 low"),
        (lambda r: r["scores"].update(proved_high=r["scores"]["scores"]), "score 0 high"),
        (lambda r: r["metrics"]["agreement"].update(proved=1.0), "agreement"),
        (lambda r: r["metrics"]["recall"].update(shown=0.0, proved=0.0), "no set of rows"),
        (lambda r: r["metrics"]["accuracy"].update(shown=0.1), "accuracy.shown"),
    ],
)
def test_a_false_guarantee_is_refuted(falsify, reason):
    case, result = answered("logistic", kind="guarantee", rows=3)
    falsify(result)
    with pytest.raises(Refuted, match=reason):
        refute(case, result)


@pytest.mark.parametrize("fields", [{}, {"kind": "guarantee", "rows": 14}])
def test_dropping_every_row_is_no_witness(fields):
    case = small("logistic", "drop", {"fit_intercept": False}, **fields)
    result = ask(case)
    refute(case, result)
    assert result["witness"] is None or len(result["witness"]["dropped_row_indices"]) < 14


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_the_oracle_finds_the_minimum_that_cvxpy_does(l1_ratio):
    case = small("hinge", model={"l1_ratio": l1_ratio})
    case.signs[[0, 9]] *= -1
    world = World(case, case.rows[:0])
    fit = minima(world, world.clean, [], None)[0]
    theta = cp.Variable(3)
    losses = cp.sum(cp.pos(1 - cp.multiply(case.signs, world.design @ theta))) / 14
    penalty = (1 - l1_ratio) * cp.sum_squares(theta[1:]) + l1_ratio * cp.norm1(theta[1:])
    least = cp.Problem(cp.Minimize(losses + 0.03 * penalty)).solve(cp.CLARABEL)
    assert world.objective(world.clean, fit) == pytest.approx(least, abs=1e-7)


def test_the_oracle_imports_nothing_of_the_product():
    ours = ("api_schemas", "breakdown", "service", "workers", "tests.maths")
    importers = {
        path.name
        for path in Path(__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Import | ast.ImportFrom)
        and (getattr(node, "module", None) or node.names[0].name).startswith(ours)
    }
    assert importers == {"product.py"}
