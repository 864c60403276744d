"""Cells round a failed Wald test, against brute force, statsmodels and altered proofs."""

import itertools
import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit

import breakdown
from breakdown.budget import Budget
from breakdown.findings.gap import question_of
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.model.wald import p_value
from breakdown.proof.cells.cell import Cell, Setting
from breakdown.proof.cells.plane import PlaneCertificate, check_plane
from breakdown.proof.cells.variance import Tangent, WaldBoundary, lost_share
from breakdown.proof.contamination import Drop, Insert, LabelFlip
from breakdown.proof.criteria.significance import Significance
from breakdown.proof.grounds import ARGUMENTS, checked_limits
from breakdown.proof.rigour import InvalidProof
from breakdown.proof.worst_rows import Suspects
from breakdown.prover.cells.plane import PlaneSearch, Roots
from breakdown.prover.drivers import lower_bound, searching_only
from breakdown.solvers.fitting import fit_model
from tests.maths.reference import two_clouds

QUICK = Budget("quick")


def asked(contamination, level=0.05, n=60, weight=1.0, **spec):
    spec = ModelSpec(LOSSES["logistic"], (0,), **spec)
    fitted = fit_model(*two_clouds(3, n, 2, 0.35), spec, QUICK)
    question = replace(question_of(fitted, "euclidean"), contamination=contamination)
    return question.with_mean_weight(weight).about(Significance(0, level, True))


def by_plane(question):
    with searching_only("plane"):
        return lower_bound(question, None, question.problem.n_rows, QUICK)


@pytest.mark.parametrize("seed", range(4))
def test_no_rows_hold_more_than_the_lost_share(seed):
    rng = np.random.default_rng(seed)
    copies, rows = rng.integers(1, 3, 14), rng.standard_t(4, (14, 2))
    whitened = rows @ np.linalg.inv(np.linalg.cholesky((rows.T * copies) @ rows)).T
    trusted = np.arange(14) < 2 * seed
    unfolded = np.repeat(whitened, copies * ~trusted, axis=0)
    sets = unfolded[np.array([*itertools.combinations(range(len(unfolded)), 4)])]
    most = np.linalg.eigvalsh(sets.transpose(0, 2, 1) @ sets).max()
    assert most <= lost_share(whitened, Suspects(copies, True, trusted), 4) < 1.5 * most


@pytest.mark.parametrize("size", [1e-4, 0.3, 1.5])
@pytest.mark.parametrize("threat", [Drop(), LabelFlip(), Insert()], ids=lambda each: each.name)
def test_the_rows_terms_are_above_the_critical_error_throughout_a_cell(threat, size):
    question, rng = asked(threat, weight=2.5, class_weight=(1, 1.6)), np.random.default_rng(0)
    shape, signs = size * np.eye(3), question.problem.signs
    cell = Cell.root(Setting(question, 3, "insignificant", question.fit.theta, shape))
    root = question.estimate(question.probes.vectors[0], question.clean).error * 2.5**0.5
    (kept, *others), _, constant = cell.terms(Tangent(0.8 * (threat.name == "drop"), root))
    vectors, critical, ratios = cell.setting.vectors, WaldBoundary.of(question).critical, []
    telling = np.argsort(-np.abs(vectors[:, 1]))[:8]
    for _ in range(200):
        move = rng.normal(size=3)
        margins = vectors @ (cell.centre + shape @ move / np.linalg.norm(move))
        weights, terms = question.totals_as(signs), -kept.excess(margins[:, None], None)[0][:, 0]
        for bad in others[:1] if threat.name != "insert" else ():
            rows = rng.choice(telling, 3, replace=False)
            weights[rows] = question.totals_as(-signs)[rows] * (threat.name == "label_flip")
            terms[rows] = -bad.excess(margins[:, None], None)[0][rows, 0]
        information = (vectors.T * 2.5 * weights * expit(margins) * expit(-margins)) @ vectors
        error = np.sqrt(np.linalg.inv(information)[1, 1])
        ratios.append((terms.sum() - constant) * root / (critical * error))
    assert min(ratios) >= 1 and (size > 0.01 or min(ratios) < 1.2)


def least_statistic(question, rows):
    """Over every set of so many dropped or flipped rows, by Newton's method on them all at once."""
    design, labels = sm.add_constant(question.space.inputs), question.problem.labels
    sets = np.array([*itertools.combinations(range(len(labels)), rows)])
    bad = (sets[:, :, None] == np.arange(len(labels))).any(axis=1)
    flips = question.contamination.name == "label_flip"
    outcomes, weights = labels ^ (bad & flips), question.mean_weight * ~(bad & (not flips))
    fits = np.zeros((len(sets), 3))
    for _ in range(9):
        chances = expit(fits @ design.T)
        information = np.einsum("sn,ni,nj->sij", weights * chances * (1 - chances), design, design)
        covariances = np.linalg.inv(information)
        fits += np.einsum("sij,sj->si", covariances, (weights * (outcomes - chances)) @ design)
    return (np.abs(fits[:, 1]) / np.sqrt(covariances[:, 1, 1])).min()


@pytest.mark.parametrize(("threat", "weight"), [(Drop(), 1.0), (Drop(), 3.0), (LabelFlip(), 2.0)])
def test_the_bound_follows_the_worst_of_every_set_of_rows(threat, weight):
    worst = least_statistic(asked(threat, n=80, weight=weight), 2)
    for factor, is_safe in [(1.001, False), (0.9, True)]:
        question = asked(threat, p_value(factor * worst, np.inf), 80, weight)
        search = PlaneSearch(Roots(question, question.fit))
        found = next(search.improvements(1, 25, QUICK), None)
        assert (found is not None and check_plane(question, found) > 2) == is_safe


@cache
def proved():
    question = asked(Drop(), n=120)
    bound = by_plane(question)
    return question, bound, json.loads(json.dumps(bound.grounds[0].hints))


def test_a_stored_proof_holds_only_for_its_own_test_and_rows():
    question, bound, hints = proved()
    certificate, rows = PlaneCertificate.from_json(hints), bound.rows_lower - 1
    assert check_plane(question, certificate) == bound.rows_lower > 3
    stricter, limits = question.about(Significance(0, 1e-4, True)), {}
    for count in (rows, rows + 1):
        limits[count] = checked_limits(question, count, bound.grounds, None)
    assert question.criterion.holds_within(question, limits[rows])
    assert not question.criterion.holds_within(question, limits[rows + 1])
    assert not stricter.criterion.holds_within(stricter, limits[rows])
    for other, altered in [
        (stricter, certificate),
        (question, replace(certificate, rows=2 * rows)),
    ]:
        with pytest.raises(InvalidProof):
            check_plane(other, altered)


@pytest.mark.parametrize("tangent", [(0, 0.3), (1, 0.3), (-0.5, 0.3), (0.5, 0), (0.5, -0.3)])
def test_a_tangent_that_is_out_of_range_is_refused(tangent):
    question, _, hints = proved()
    first, *rest = hints["inside"]
    altered = hints | {"inside": [first | {"tangent": tangent}, *rest]}
    with pytest.raises(InvalidProof):
        check_plane(question, PlaneCertificate.from_json(altered))


def test_it_says_nothing_of_a_test_that_fails_already_or_of_a_fit_that_stops_early():
    question = asked(Drop())
    assert ARGUMENTS["plane"].obstacle(question) is None
    assert ARGUMENTS["plane"].obstacle(question.about(Significance(0, 0.05, False)))
    assert ARGUMENTS["plane"].obstacle(replace(question, tolerance=1e-4))


def test_a_statsmodels_logit_gets_a_narrow_bracket_that_verifies(tmp_path):
    rows, signs = two_clouds(3, 200, 2, 0.3)
    fit = sm.Logit(1 * (signs > 0), sm.add_constant(rows)).fit(disp=0)
    criterion = {"type": "significance", "feature": "x1"}
    result = breakdown.audit(fit, contamination="drop", criterion=criterion, effort="quick")
    with searching_only("region"):
        alone = breakdown.audit(fit, contamination="drop", criterion=criterion, effort="quick")
    assert alone.rows_lower < result.rows_lower <= result.rows_upper < 2 * result.rows_lower
    result.save_evidence(tmp_path / "evidence")
    assert breakdown.verify(tmp_path / "evidence", fit)
