"""Cells keep their target, however a certificate scales its hints."""

import json
from dataclasses import replace

import numpy as np
import pytest

from breakdown.model.kernels import Kernel
from breakdown.proof.cells.cell import Cell, Setting, Step
from breakdown.proof.cells.plane import check_overlap, root_of
from breakdown.proof.cells.walk import moves_from_json, moves_to_json
from breakdown.proof.contamination import Bounded
from breakdown.proof.criteria.linear import HalfSpace
from breakdown.proof.rigour import InvalidProof
from tests.maths.questions import small_question

NO_PARABOLAS = np.zeros((2, 40))


def test_a_multiplier_on_the_plane_stays_on_its_side_after_rounding():
    clean = small_question()
    for vector in np.random.default_rng(0).normal(size=(30, 4)):
        question = clean.about(HalfSpace(vector))
        cell = root_of(question, 1, "plane", np.zeros(3), np.eye(3))
        step = cell.permitted(Step(0, 0, 0, 0, 0, -1e17 * question.normal, *NO_PARABOLAS))
        assert step.v @ question.normal >= 0


def test_weights_whose_squares_underflow_show_no_overlap():
    question = small_question(regularization=0)
    one_class = np.flatnonzero(question.problem.signs > 0)
    with pytest.raises(InvalidProof):
        check_overlap(question, 0, [(one_class, np.full(len(one_class), 1e-200))])


def test_a_step_whose_squares_underflow_still_pays_for_new_points():
    question = small_question(contamination=Bounded())
    cell = Cell.root(Setting(question, 1, "minimisers", question.fit.theta, 1e-3 * np.eye(4)))
    for scale in (1.0, 1e-200):
        v = -scale * np.array([0, 1.0, 0, 0])
        step = Step(0, 0, 0, 0, 0, v, *NO_PARABOLAS)
        (stored,) = moves_from_json(json.loads(json.dumps(moves_to_json([step]))))
        assert cell._new_row_cost(stored) >= question.radius * np.abs(stored.v).max() / 2


def test_a_cell_that_shrinks_from_far_away_keeps_the_fit():
    question = small_question("square")
    cell = Cell.root(
        Setting(question, 0, "minimisers", 1e17 * np.array([0.3, -0.7, 0.1, 0.2]), 1e17 * np.eye(4))
    )
    for _ in range(90):
        # The square loss's term is itself a parabola, so each step halves the cell.
        middles, halves = (cell.high + cell.low) / 2, (cell.high - cell.low) / 2
        linear = 2 * halves * (2 * middles - cell.at_sites(cell.centre) - 1)
        cell = cell.after(Step(0, 1, 0, 0, 0, np.zeros(4), linear, 2 * halves**2))
        assert cell is not None
    assert np.linalg.norm(np.linalg.solve(cell.shape, question.fit.theta - cell.centre)) <= 1


def test_a_root_that_rounding_would_tilt_off_the_plane_is_refused():
    needle = np.array([[1e17, 1e17, 0], [0, 1, 0], [0, 0, 1]])
    with pytest.raises(InvalidProof):
        root_of(small_question(), 1, "plane", np.zeros(3), needle)


def test_a_new_point_s_swing_counts_the_origin_s_unseen_part():
    kernel = Kernel("polynomial", degree=6, coef0=0)
    question = small_question(contamination=Bounded(1e-3), n=20, kernel=kernel)
    size = question.problem.dimension + 1
    cell = Cell.root(Setting(question, 1, "minimisers", np.zeros(size), 1e-9 * np.eye(size)), 1.0)
    unseen = question.scores_at(question.mean_input[None]).outside[0]
    assert unseen <= cell.new_row_rates[1]
    assert replace(cell, outside=0.0).new_row_rates[1] < 1e-6
