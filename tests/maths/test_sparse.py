"""The parts of the sparse solver and proof, each against something independent."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from pydantic import TypeAdapter
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from breakdown.api_schemas.kinds import JobRequest
from breakdown.budget import Budget
from breakdown.data.identity import dataset_id
from breakdown.findings.gap import question_of
from breakdown.jobs.running import LocalContext, answer
from breakdown.model.hessian import SparseHessian
from breakdown.model.losses import LOSSES
from breakdown.model.sparse import sparse_problem
from breakdown.model.spec import ModelSpec
from breakdown.proof.balls.inequality import Balls, Tangents
from breakdown.proof.balls.limits import checked_balls
from breakdown.proof.balls.overlaps import Overlaps
from breakdown.proof.contamination import LabelFlip
from breakdown.results.certificates import CertificateFile
from breakdown.solvers import solve
from breakdown.solvers.fitting import fit_model
from breakdown.sparse_rows import canonical
from breakdown.verification import Evidence
from tests.maths.test_forgeries import assert_rejected, assert_whole
from tests.soundness.losses import CONVEX
from tests.soundness.product import sparse_table


def texts(n, width=40, seed=0):
    """Rows of length 1 with a few entries, some of which tell the class."""
    rng, signs = np.random.default_rng(seed), np.resize([1.0, -1.0, -1.0], n)
    rows = rng.random((n, width)) * (rng.random((n, width)) < 0.08)
    rows[np.arange(n), rng.integers(3, size=n) + 3 * (signs > 0)] = 1
    return rows / np.linalg.norm(rows, axis=1, keepdims=True), signs


@pytest.mark.parametrize("loss", CONVEX)
@pytest.mark.parametrize(("standardize", "scaling"), [(True, np.inf), (False, 0.5), (False, 0.0)])
def test_a_sparse_fit_is_the_dense_one(loss, standardize, scaling):
    rows, signs = texts(60)
    spec = ModelSpec(LOSSES[loss], (), 1.0, class_weight="balanced", standardize=standardize)
    spec = replace(spec, intercept_scaling=scaling)
    fits = [fit_model(each, signs, spec, Budget()) for each in (canonical(rows), rows)]
    ours, theirs = (fit.space.predictor(fit.solution.theta) for fit in fits)
    assert fits[0].solution.converged
    assert fits[0].solution.objective <= fits[1].solution.objective * (1 + 1e-8)
    assert ours.scores(canonical(rows)) == pytest.approx(theirs.scores(rows), abs=1e-3)
    assert ours.center == pytest.approx(theirs.center)


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
@pytest.mark.parametrize("standardize", [False, True])
def test_a_column_far_from_zero_changes_neither_the_fit_nor_the_distances(loss, standardize):
    near, signs = texts(30)
    near[:, -1] = np.random.default_rng(0).integers(1, 30, 30)
    far = near + 1.7e9 * (np.arange(40) == 39)
    spec = ModelSpec(LOSSES[loss], (), 1.0, standardize=standardize)
    ours, theirs = (fit_model(rows, signs, spec, Budget()) for rows in (canonical(far), near))
    assert ours.solution.converged
    assert ours.problem.objective(ours.solution.theta) == pytest.approx(
        theirs.solution.objective, rel=1e-5
    )
    inputs = theirs.space.inputs
    distances = np.linalg.norm(inputs - inputs.mean(axis=0), axis=1)
    assert question_of(ours, "euclidean").distances == pytest.approx(distances)

    # With the first row on the wrong side.
    sparse_row, dense_row = ours.problem.features[[0]].toarray(), theirs.problem.features[0]
    held = solve(ours.problem, ours.solution, np.append(1, sparse_row))
    least = solve(theirs.problem, theirs.solution, np.append(1, dense_row)).objective
    assert held.objective == pytest.approx(least, rel=1e-4)


@pytest.mark.parametrize(("rate", "room", "root"), [(1, 4e307, 2e153), (1e160, 1e300, 1e140)])
def test_a_huge_ball_does_not_pin_the_intercept(rate, room, root):
    zero, normals = np.zeros(1), np.array([[rate], [0.0]])
    balls = Balls(np.zeros(2), 1.0, 10.0, normals, zero, np.array([room]), zero)
    assert balls.highest_intercept(1.0) == pytest.approx(root)


@pytest.mark.parametrize("name", CONVEX)
def test_every_line_lies_below_its_term_and_nearly_touches_it(name):
    rng, grid = np.random.default_rng(0), np.linspace(-40, 40, 8001)
    touches, origins = rng.normal(0, 2, 60), rng.normal(size=(60, 1))
    aims = touches[:, None] + rng.normal(size=(60, 3)) * [0.1, 1, 5]
    slopes, heights = Tangents.at(LOSSES[name], touches).lines(aims, origins)
    terms = CONVEX[name](grid, 0.0)[1] * (grid - aims[..., None])
    gaps = (terms - heights[..., None] - slopes[..., None] * (grid - origins[..., None])).min(
        axis=2
    )
    assert gaps.min() > -1e-9
    assert np.median(gaps) < 0.02


@pytest.mark.parametrize("work", [0, 60, 1e6])
@pytest.mark.parametrize("shift", [0, -0.02])
def test_overlaps_bound_the_largest_products(work, shift):
    rows = texts(30)[0] * np.random.default_rng(1).choice([-1, 1, 3], (30, 1)) + shift
    largest = np.cumsum(-np.sort(-np.maximum(rows @ rows.T, 0), axis=1), axis=1)
    overlaps = Overlaps(canonical(rows), work)
    found = np.column_stack([overlaps.of(m) for m in range(1, 31)])
    assert np.all(found >= largest)
    assert work < 1e6 or np.all(found <= 1.2 * largest)


@pytest.mark.parametrize("form", [canonical, np.array])
def test_limits_hold_scikit_learn_s_refit_of_every_pair_of_flips(form):
    rows, signs = texts(26, width=16)
    known, truth = rows[:18], signs[:18]
    spec = ModelSpec(LOSSES["logistic"], (), 0.7, standardize=False)
    question = question_of(fit_model(form(known), truth, spec, Budget()), "euclidean")
    limits = checked_balls(replace(question, contamination=LabelFlip()), 2, 1e6, 1000)
    thetas = []
    for pair in itertools.combinations(range(18), 2):
        flipped = np.where(np.isin(np.arange(18), pair), -truth, truth)
        fit = LogisticRegression(C=0.7, solver="newton-cholesky", tol=1e-8).fit(known, flipped)
        thetas.append(np.append(fit.intercept_, fit.coef_))
    # Dense rows are fitted about another origin.
    thetas = np.array(thetas)
    thetas[:, 0] += thetas[:, 1:] @ question.space.origin
    moves = thetas - question.fit.theta
    assert limits.intercepts[0] < moves[:, 0].min() < moves[:, 0].max() < limits.intercepts[1]
    assert 1 < limits.radius / np.linalg.norm(moves[:, 1:], axis=1).max() < 2.5

    for part in (slice(18), slice(18, None)):
        probes = question.scores_at(form(rows[part])).signed(signs[part])
        margins = probes.vectors @ np.transpose(thetas)
        falls = probes.vectors @ question.fit.theta - np.array(
            [limits.least(probes), margins.min(1)]
        )
        assert np.all(falls[0] > falls[1]) and np.median(falls[0] / falls[1]) < 3
        assert limits.most_lost(probes, np.ones(len(probes))) >= (margins <= 0).sum(axis=0).max()


def evidence_of(**fields):
    table = sparse_table(*texts(240))
    table.dataset.id = dataset_id(table, table.encoding)
    model = {"loss": "logistic", "C": 0.5, "standardize": False}
    fields |= {"dataset_id": table.dataset.id, "model": model, "effort": "quick"}
    request, context = TypeAdapter(JobRequest).validate_python(fields), LocalContext(table)
    result = answer(request, context)
    certificate = CertificateFile.model_validate_json(context.attachments["certificate"])
    return Evidence(request.resolved(table.dataset), result, certificate, table)


@pytest.mark.parametrize("threat", ["label_flip", "bounded"])
def test_a_bracket_is_verified_and_a_forged_one_is_not(threat):
    evidence = evidence_of(kind="breakdown", contamination={"type": threat})
    result, file, table = evidence.result, evidence.certificate, evidence.table
    assert result.rows_lower > 5 and file.grounds[0].method == "balls"
    assert_whole(evidence)

    higher = {"rows_lower": result.rows_upper}
    raised = replace(
        evidence,
        result=result.model_copy(update=higher),
        certificate=file.model_copy(update=higher),
    )
    assert_rejected(raised, "proof")
    changed = table.features.copy()
    changed.data[0] *= 2
    assert_rejected(replace(evidence, table=replace(table, features=changed)), "has changed")
    for one in result.witness.replacements:
        del one.row_indices[1:]
    assert_rejected(evidence, "does not break")


def test_a_guarantee_s_proved_accuracy_cannot_be_raised():
    evidence = evidence_of(kind="guarantee", contamination={"type": "drop"}, rows=10)
    accuracy = evidence.result.metrics.accuracy
    assert 0.5 < accuracy.proved < accuracy.shown
    assert_whole(evidence)
    accuracy.proved = accuracy.shown
    assert_rejected(evidence, "accuracy.proved")


def test_repeated_and_stored_zero_entries_leave_the_caller_s_matrix_alone():
    given = sparse.csr_array(([1.0, 2.0, 0.0, 5.0], [2, 2, 1, 0], [0, 4]), (1, 3))
    assert (canonical(given).data.tolist(), given.data.tolist()) == ([5, 3], [1, 2, 0, 5])


def test_copies_of_a_full_row_count_in_the_hessian():
    rows, signs = texts(12, width=400)
    rows[[2, 5, 6]], rows[9] = np.linspace(1, 2, 400), np.linspace(2, -1, 400)
    spec = ModelSpec(LOSSES["logistic"], (0.01,), standardize=False)
    problem, curvatures = sparse_problem(canonical(rows), signs, spec, (1, 2))[1], np.arange(1, 13)
    design, vector = np.column_stack([np.ones(12), rows]), np.cos(np.arange(401))[:, None]
    whole = design.T * (problem.weights * curvatures) @ design + np.diag(problem.stiffness)
    found = SparseHessian(problem, curvatures).solve(vector, 1e-10, 200)
    assert found == pytest.approx(np.linalg.solve(whole, vector), abs=1e-5)
