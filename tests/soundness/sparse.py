"""Tiny problems whose rows the product gets as a sparse matrix."""

import numpy as np

from tests.soundness.draw import INTERCEPTS, THREATS, Case, _question
from tests.soundness.losses import CONVEX


def draw_sparse(seed):
    """Mostly zeros, with repeated rows as texts have, and any model that such a table takes."""
    rng = np.random.default_rng(seed)

    def pick(options):
        return options[rng.integers(len(options))]

    n, columns = rng.integers(12, 30), rng.integers(2, 12)
    signs = np.append(rng.permutation(np.where(np.arange(n) < 0.4 * n, 1, -1)), [1, -1] * 4)
    telling = np.outer(signs, (-1) ** np.arange(columns)) > 0
    rows = rng.normal(1, pick([0.1, 1]), telling.shape)
    rows *= rng.random(telling.shape) < np.where(telling, 0.6, pick([0.02, 0.2]))
    rows[:columns:2, 0] += signs[:columns:2] > 0
    if rng.random() < 0.5:
        rows[[1, 2, n]], signs[[1, 2, n]] = rows[0], signs[0]
    model = {"loss": [*CONVEX, "logistic"][seed % 7], "l1_ratio": 0, "kernel": {"type": "linear"}}
    model |= {"C": pick([0.03, 0.1, 0.3, 1, 5]), **(intercept := pick(INTERCEPTS))}
    model["class_weight"] = pick([None, None, "balanced", {"-1": 1.5, "1": 0.8}])
    model["standardize"] = not intercept and pick([True, False, False])
    threat = {"type": pick([*THREATS, "label_flip"])}
    if threat["type"] in ("bounded", "insert"):
        threat["radius"] = pick([None, 0.5, 3.0])
    request = {"kind": "breakdown", "model": model, "contamination": threat, "effort": "quick"}
    case = Case(request | {"seed": seed}, rows[:n], signs[:n])
    question = pick(["right angle", "angle", "sign", "prediction", "metric", *["guarantee"] * 4])
    if question == "prediction":
        case.test_rows, case.test_signs = rows[-1:], signs[-1:]
    elif question in ("metric", "guarantee") and rng.random() < 0.5:
        case.test_rows, case.test_signs = rows[n:], signs[n:]
    case.request |= _question(pick, question, case, rng)
    return case
