"""No answer about several classes is refuted, and answers that are made false are."""

import numpy as np
import pytest

from tests.soundness.classes import refute_classes
from tests.soundness.draw import ClassCase, draw_classes, draw_sign
from tests.soundness.product import ask_classes
from tests.soundness.refits import Refuted


def test_no_answer_is_refuted():
    outcomes = [refute_classes(case, ask_classes(case)) for case in map(draw_classes, range(8))]
    assert sum(outcome in ("proved", "exact") for outcome in outcomes) >= 3


def test_no_answer_about_a_sign_is_refuted():
    outcomes = [refute_classes(case, ask_classes(case)) for case in map(draw_sign, range(6))]
    assert sum(outcome in ("proved", "exact") for outcome in outcomes) >= 2


def answered(**fields):
    labels = np.repeat([0, 1, 2], 5)
    rows = np.random.default_rng(3).normal(size=(15, 2)) + 4 * np.eye(3)[labels, :2]
    model = {"loss": "logistic", "regularization": 0.1, "class_weight": None, "standardize": True}
    request = {"model": model, "contamination": {"type": "label_flip"}, "effort": "quick"}
    case = ClassCase(request | fields, rows, labels)
    return case, ask_classes(case)


def test_a_bound_past_a_known_break_is_refuted():
    case, result = answered(kind="breakdown", criterion={"type": "angle", "degrees": 30})
    result["rows_lower"] = result["rows_upper"] + 1
    with pytest.raises(Refuted, match="fewer break it"):
        refute_classes(case, result)


def test_a_limit_that_is_too_tight_is_refuted():
    case, result = answered(kind="guarantee", rows=1, class_value="1")
    result["scores"]["proved_low"][4] += 1e-3
    with pytest.raises(Refuted, match="passes its limit"):
        refute_classes(case, result)
