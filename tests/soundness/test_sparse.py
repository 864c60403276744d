"""Brute force refutes no answer about sparse rows, and does refute a proof that is made false."""

import numpy as np
import pytest

from tests.soundness.draw import draw_sparse
from tests.soundness.product import ask_sparse, understated_overlaps
from tests.soundness.refits import Refuted
from tests.soundness.refute import refute


def test_no_answer_is_refuted():
    outcomes = [refute(case, ask_sparse(case)) for case in map(draw_sparse, range(8, 19))]
    assert sum(outcome.startswith(("proved", "exact")) for outcome in outcomes) >= 5


def test_a_proof_that_forgets_the_rows_overlaps_is_refuted():
    # The product's own witnesses may contradict it first.
    with understated_overlaps(), pytest.raises((Refuted, AssertionError)):
        refute(case := draw_sparse(9), ask_sparse(case))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_an_attack_on_weighted_rows_may_try_dropping_them_all():
    case = draw_sparse(3002)
    case.rows[:, -1] += 5
    case.parts = np.random.default_rng(3002).choice([1, 3, 6, 6], len(case.signs)).astype(np.int16)
    case.part = 1 / 6
    assert ask_sparse(case)["rows_lower"] > 1


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_far_point_under_the_exponential_loss_overflows_no_step():
    case = draw_sparse(5120)
    assert case.request["model"]["loss"] == "exponential"
    assert refute(case, ask_sparse(case)).startswith(("one row", "proved", "exact"))
