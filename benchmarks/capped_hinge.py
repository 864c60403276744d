"""The two minima of a capped hinge, against the DC algorithm in cvxpy with Clarabel."""

from functools import partial

import cvxpy as cp
import numpy as np

from benchmarks.comparison import Comparison, speedup, timed
from benchmarks.rig.in_process import context_of, resolved, standardized
from benchmarks.rig.tables import binary_table, two_clouds
from breakdown.api_schemas.kinds.loss_design import DEFAULT_RHOS
from breakdown.budget import Budget
from breakdown.findings.gap import find_gap
from breakdown.findings.loss_design import score
from breakdown.jobs.kinds import loss_design
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.solvers.fitting import fit_model

TARGET, STRENGTH = 20, 0.01


def dc_minimum(rows, signs, cap, against=None):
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


def dc_minima(rows, signs, cap, against=None):
    plus, beta = dc_minimum(rows, signs, cap)
    return plus, dc_minimum(rows, signs, cap, beta if against is None else against)[0]


def _minima() -> Comparison:
    features, signs = two_clouds(0, n=10_000, dimension=20)
    signs[::20] *= -1

    def search():
        budget, spec = Budget("quick"), ModelSpec(LOSSES["truncated_hinge"], (STRENGTH,))
        return find_gap(fit_model(features, signs, spec, budget), "euclidean", budget)

    ours, gap = timed(search, repeats=3)
    # The same half-space for both, so that the minima can be compared.
    rows, direction = standardized(features, features), gap.question.direction
    theirs, (plus, minus) = timed(lambda: dc_minima(rows, signs, 2, direction))
    no_worse = gap.fit.objective <= plus + 1e-8 and gap.minus.objective <= minus + 1e-8
    return Comparison(
        work="Δ⁺ and Δ⁻ for the truncated hinge, 10,000 × 20, `quick`",
        peer="the single-start DC algorithm, cvxpy with Clarabel",
        target=f"at least {TARGET}×, minima no worse",
        measured=f"{speedup(ours, theirs)}; minima {gap.fit.objective:.6f} and "
        f"{gap.minus.objective:.6f} against {plus:.6f} and {minus:.6f}",
        met=no_worse and theirs >= TARGET * ours,
    )


def _rho_search() -> Comparison:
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
    theirs, minima = timed(lambda: [dc_minima(rows, signs, cap) for cap in caps])
    our_bounds = [each.paper_lower_bound for each in found]
    their_bounds = [
        len(signs) * (b - a) / (4 * cap) for (a, b), cap in zip(minima, caps, strict=True)
    ]
    our_best, their_best = (
        f"ρ* = {DEFAULT_RHOS[np.argmax(bounds)]:g} (criterion {max(bounds):.0f})"
        for bounds in (our_bounds, their_bounds)
    )
    return Comparison(
        work="the ρ* search on spambase, 11 values, `quick`, with five-fold error",
        peer="the same grid by the DC algorithm, with no held-out error",
        target=f"at least {TARGET}×",
        measured=f"{speedup(ours, theirs)}; {our_best} against {their_best}",
        met=theirs >= TARGET * ours,
    )


def measure() -> list[Comparison]:
    return [_minima(), _rho_search()]
