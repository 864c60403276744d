"""The time of each search, beside what a user would write with the usual libraries."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np
import statsmodels.api as sm
from scipy.optimize import Bounds, LinearConstraint, OptimizeResult, milp
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import breakdown
from benchmarks.growth import SHARE, TEST_ROWS, clouds_context, flip_guarantee
from benchmarks.rig.in_process import context_of, resolved, standardized
from benchmarks.rig.measuring import Comparison, print_comparisons, speedup, timed
from benchmarks.rig.tables import CLOUD_COLUMNS, CLOUD_MEANS, binary_table, named_table, two_clouds
from breakdown.api_schemas.kinds.loss_design import DEFAULT_RHOS
from breakdown.arrays import Floats
from breakdown.attack.witness import witnesses
from breakdown.budget import Budget
from breakdown.findings.gap import find_gap, question_of
from breakdown.findings.loss_design import score
from breakdown.jobs.kinds import loss_design
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.proof.contamination import Drop
from breakdown.proof.criteria.linear import Sign
from breakdown.separation.counts import witness_for
from breakdown.separation.design import Design
from breakdown.separation.enumeration import enumerated
from breakdown.solvers.fitting import fit_model
from breakdown.studies.scenarios import SIMULATIONS

REPLICATIONS = 100
GRID, LEVELS = np.logspace(0, -4, 9), range(0, 275, 25)
PAB_REQUEST = {
    "kind": "pab",
    "scenario": "example1",
    "models": [{"loss": "logistic"}, {"loss": "hinge"}],
    "replications": REPLICATIONS,
}
PAB_PEERS = [
    lambda strength: LogisticRegression(C=strength, solver="newton-cholesky"),
    lambda strength: SVC(C=strength, kernel="linear"),
]

STRENGTH = 0.01

PATIENCE = 200
"""The big-M program is stopped after so many times our time."""
COEFFICIENT_BOUND = 1000
"""On standardised features. Nothing justifies it, so the big-M program's optimum is no proof."""


def pab() -> Iterator[Comparison]:
    """Over HTTP, so that the time includes all that a user waits for."""
    with breakdown.private_service(workers=1) as url, breakdown.Client(url) as client:
        ours, result = timed(lambda: client.run(PAB_REQUEST).result, repeats=3)
    with warnings.catch_warnings(action="ignore"):
        theirs, expected = timed(_scikit_learn_loop)
    shares = np.array([[point.pab for point in curve.points] for curve in result.curves])
    apart = np.abs(shares - expected).max()
    yield Comparison(
        work=f"PAB on Example 1: logistic and hinge, 11 levels, 9 λ, {REPLICATIONS} "
        "replications, over HTTP, one worker",
        peer="a loop over LogisticRegression (newton-cholesky) and SVC",
        measured=f"{speedup(ours, theirs)}; PAB at most {apart:.2f} apart",
    )


def _scikit_learn_loop() -> np.ndarray:
    """PAB by model and level, on the very rows that the service draws."""
    broken = np.zeros((len(PAB_PEERS), len(LEVELS)))
    for number in range(REPLICATIONS):
        split = SIMULATIONS["example1"](50, 50, np.random.default_rng([0, number]))
        for place, level in enumerate(LEVELS):
            rows = split.with_outliers(level, 1) if level else split.train.features
            for which, peer in enumerate(PAB_PEERS):
                fits = [
                    peer(1 / (200 * strength)).fit(rows, split.train.targets) for strength in GRID
                ]
                best = min(fits, key=lambda fit: _error(fit, split.tune))
                _error(best, split.test)
                broken[which, place] += best.coef_[0, :2].sum() <= 0
    return broken / REPLICATIONS


def _error(fit, rows) -> float:
    return np.mean((rows.features @ fit.coef_[0] + fit.intercept_ > 0) != (rows.targets > 0))


def minima() -> Iterator[Comparison]:
    features, signs = two_clouds(0, n=10_000, dimension=20)
    signs[::20] *= -1

    def search():
        budget, spec = Budget("quick"), ModelSpec(LOSSES["truncated_hinge"], (STRENGTH,))
        return find_gap(fit_model(features, signs, spec, budget), "euclidean", budget)

    ours, gap = timed(search, repeats=3)
    # The same half-space for both, so that the minima can be compared.
    rows, direction = standardized(features, features), gap.question.direction
    theirs, (plus, minus) = timed(lambda: _dc_minima(rows, signs, 2, direction))
    yield Comparison(
        work="Δ⁺ and Δ⁻ for the truncated hinge, 10,000 × 20, `quick`",
        peer="the single-start DC algorithm, cvxpy with Clarabel",
        measured=f"{speedup(ours, theirs)}; minima {gap.fit.objective:.6f} and "
        f"{gap.minus.objective:.6f} against {plus:.6f} and {minus:.6f}",
    )


def rho() -> Iterator[Comparison]:
    features, signs = binary_table("spambase")
    context, rows = context_of(features, signs), standardized(features, features)
    model = {"loss": "hinge", "regularization": STRENGTH}
    request = resolved("loss_design", context, model=model, effort="quick")
    budget = Budget("quick")

    def scan():
        """A job's shards, without their proofs."""
        fit = partial(loss_design.base_fit, request, context.table, budget)
        return [score(fit(), rho, "euclidean", budget) for rho in DEFAULT_RHOS]

    ours, found = timed(scan, 2)
    caps = [1 / (1 - rho) if rho < 1 else np.inf for rho in DEFAULT_RHOS]
    theirs, pairs = timed(lambda: [_dc_minima(rows, signs, cap) for cap in caps])
    our_bounds = [each.paper_lower_bound for each in found]
    their_bounds = [
        len(signs) * (b - a) / (4 * cap) for (a, b), cap in zip(pairs, caps, strict=True)
    ]
    our_best, their_best = (
        f"ρ* = {DEFAULT_RHOS[np.argmax(bounds)]:g} (criterion {max(bounds):.0f})"
        for bounds in (our_bounds, their_bounds)
    )
    yield Comparison(
        work="the ρ* search on spambase, 11 values, `quick`, with five-fold error",
        peer="the same grid by the DC algorithm, with no held-out error",
        measured=f"{speedup(ours, theirs)}; {our_best} against {their_best}",
    )


def _dc_minimum(rows, signs, cap, against=None):
    """min(hinge, cap) = hinge − (hinge − cap)₊, with the second part linearised at each step."""
    intercept, beta = cp.Variable(), cp.Variable(rows.shape[1])
    margins, capped = cp.multiply(signs, intercept + rows @ beta), np.zeros(len(signs))
    for _ in range(100):
        objective = (cp.sum(cp.pos(1 - margins)) + capped @ margins) / len(signs)
        program = cp.Problem(
            cp.Minimize(objective + STRENGTH * cp.sum_squares(beta)),
            [] if against is None else [against @ beta <= 0],
        )
        program.solve(solver=cp.CLARABEL)
        previous, capped = capped, (1 - margins.value > cap).astype(float)
        if (capped == previous).all():
            break
    value = np.clip(1 - margins.value, 0, cap).mean() + STRENGTH * beta.value @ beta.value
    return value, beta.value


def _dc_minima(rows, signs, cap, against=None):
    plus, beta = _dc_minimum(rows, signs, cap)
    return plus, _dc_minimum(rows, signs, cap, beta if against is None else against)[0]


def guarantee() -> Iterator[Comparison]:
    return map(_guarantee, CLOUD_MEANS)


def _guarantee(name: str) -> Comparison:
    context = clouds_context(name, 10_000)
    ours, counts = timed(lambda: flip_guarantee(context).predictions, 3)
    theirs, changed = timed(lambda: _attack_each_row(context))
    return Comparison(
        work=f"`quick` `guarantee`, {name}, 10,000 × {CLOUD_COLUMNS}, {TEST_ROWS:,} test rows, "
        "0.5% flips",
        peer="for each test row, rank by influence and refit LogisticRegression once",
        measured=f"{speedup(ours, theirs)}; {counts.proved} proved and {counts.changed} changed, "
        f"against {changed} changed",
    )


def _attack_each_row(context):
    """For each test row, flips the most influential labels and refits once."""
    features, signs = context.table.features, context.table.signs()
    rows = np.column_stack([np.ones(len(signs)), features])
    clean = LogisticRegression().fit(features, signs)
    chances = expit(clean.decision_function(features))
    inverse = np.linalg.inv(
        (rows.T * chances * (1 - chances)) @ rows + np.diag([0] + [1] * CLOUD_COLUMNS)
    )
    changed = 0
    for row in context.test_table.features:
        side = clean.predict(row[None])[0]
        flipped = signs.copy()
        flipped[
            np.argsort(-side * signs * (rows @ (inverse @ np.append(1, row))))[
                : int(SHARE * len(signs))
            ]
        ] *= -1
        changed += LogisticRegression().fit(features, flipped).predict(row[None])[0] != side
    return changed


def sign_witnesses() -> Iterator[Comparison]:
    features, signs, names = named_table("wells")
    columns = range(len(names))
    ours, found = timed(lambda: [_witness(features, signs, at) for at in columns], 3)
    theirs, greedy = timed(lambda: [_greedy(features, signs, at) for at in columns])
    yield Comparison(
        work="the first witness of each sign on wells, by dropped rows",
        peer="greedy refits in statsmodels",
        measured=f"{speedup(ours, theirs)}; {found} rows against {greedy}",
    )


def _greedy(features, signs, column):
    """Drops the most influential row and refits, until the sign changes."""
    rows, labels = sm.add_constant(features), (signs > 0).astype(float)
    fit = sm.Logit(labels, rows).fit(disp=0)
    side = np.sign(fit.params[column + 1])
    while side * fit.params[column + 1] > 0:
        row = np.argmax(side * fit.resid_response * (rows @ fit.cov_params()[column + 1]))
        rows, labels = np.delete(rows, row, axis=0), np.delete(labels, row)
        fit = sm.Logit(labels, rows).fit(fit.params, disp=0)
    return len(signs) - len(labels)


def _witness(features, signs, column):
    budget = Budget("quick")
    fitted = fit_model(features, signs, ModelSpec(LOSSES["logistic"], (0,)), budget)
    question = replace(question_of(fitted, "euclidean"), contamination=Drop())
    question = question.about(Sign(column, np.sign(fitted.solution.beta[column])))
    return len(next(witnesses(question, None, budget)).corruption)


def separation() -> Iterator[Comparison]:
    """Our time includes the exact check of the hyperplane."""
    yield from map(_separation, ("foodstamp", "haberman"))


def _separation(name: str) -> Comparison:
    features, signs = binary_table(name)
    ours, count = timed(lambda: _by_enumeration(features, signs), repeats=5)
    theirs, peer = timed(lambda: _by_big_m(features, signs, PATIENCE * ours))
    found = len(signs) if peer.fun is None else round(peer.fun)
    if peer.success:
        measured = f"{speedup(ours, theirs)}; {count} rows against {found}"
    else:
        bound = math.ceil((peer.mip_dual_bound or 0) - 1e-6)
        measured = (
            f"over {speedup(ours, theirs)}; {count} rows, the peer stopped at {bound} to {found}"
        )
    return Comparison(
        work=f"exact n_complete on {name}",
        peer="a big-M program in HiGHS",
        measured=measured,
    )


def _by_enumeration(features: Floats, signs: Floats) -> int:
    design = Design.of(features, signs)
    optima = enumerated(design, len(signs), 0, Budget())
    assert optima is not None and optima.complete is not None
    return int(witness_for(design, features.shape[1], optima.complete, strict=True).removed.sum())


def _by_big_m(features: Floats, signs: Floats, seconds: float) -> OptimizeResult:
    """Minimise Σzᵢ subject to yᵢ(b + w·xᵢ) ≥ 1 − Mᵢzᵢ, with the least Mᵢ that the bound allows."""
    standardized = (features - features.mean(axis=0)) / features.std(axis=0)
    rows = signs[:, None] * np.column_stack([np.ones(len(signs)), standardized])
    big_m = 1 + COEFFICIENT_BOUND * np.abs(rows).sum(axis=1)
    is_switch = np.repeat([0, 1], rows.shape[::-1])
    return milp(
        is_switch,
        integrality=is_switch,
        bounds=Bounds(
            np.where(is_switch, 0, -COEFFICIENT_BOUND), np.where(is_switch, 1, COEFFICIENT_BOUND)
        ),
        constraints=LinearConstraint(np.hstack([rows, np.diag(big_m)]), lb=1),
        options={"time_limit": seconds},
    )


def main(arguments: list[str]) -> int:
    return print_comparisons(
        "searches", [pab, minima, rho, guarantee, sign_witnesses, separation], arguments
    )
