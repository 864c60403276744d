"""How robust each cap of a loss is, and where to look for the best."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from breakdown.budget import Budget
from breakdown.errors import MethodError
from breakdown.findings.gap import Gap, find_gap
from breakdown.proof.question import AngleMetric
from breakdown.solvers.fitting import Fitted, held_out_errors
from breakdown.solvers.multistart import minimum


@dataclass(frozen=True)
class RhoScore:
    rho: float
    cap: float | None
    gap: float
    paper_lower_bound: float
    rows_estimate: int | None
    cv_error: float


def gap_at(base: Fitted, rho: float, metric: AngleMetric, budget: Budget) -> Gap:
    problem = replace(base.binary, loss=base.problem.loss.with_rho(rho))
    fit = minimum(problem, budget, starts=[base.solution])
    return find_gap(replace(base, problem=problem, solution=fit), metric, budget)


def score(base: Fitted, rho: float, metric: AngleMetric, budget: Budget) -> RhoScore:
    return scored_gap(base, rho, metric, budget)[0]


def scored_gap(
    base: Fitted, rho: float, metric: AngleMetric, budget: Budget
) -> tuple[RhoScore, Gap | None]:
    """`base` is the fit of the uncapped loss. A cap whose fit is constant has no gap."""
    problem = replace(base.binary, loss=base.problem.loss.with_rho(rho))
    cap = None if problem.loss.convex else problem.loss.cap
    error = float(held_out_errors(problem, [problem.regularization], budget.seed, base.weights)[0])
    try:
        gap = gap_at(base, rho, metric, budget)
    except MethodError:
        return RhoScore(rho, cap, 0.0, 0.0, None if cap is None else 0, error), None
    return RhoScore(rho, cap, gap.value, gap.paper_lower_bound(), gap.rows_estimate(), error), gap


def best(scores: list[RhoScore]) -> RhoScore:
    """By the paper's criterion; ties go to the larger gap, then to the larger ρ."""
    return max(scores, key=lambda score: (score.paper_lower_bound, score.gap, score.rho))


def refined(
    scores: list[RhoScore], evaluate: Callable[[float], RhoScore], budget: Budget
) -> list[RhoScore]:
    """Halves the steps on both sides of the best ρ, a few times over."""
    rounds = budget.pick(1, 2, 4)
    for done in range(rounds):
        budget.progress(done / rounds, "refining ρ")
        scores = sorted(scores, key=lambda score: score.rho)
        place = scores.index(best(scores))
        leader, neighbours = scores[place], scores[max(0, place - 1) : place + 2]
        for neighbour in neighbours:
            if neighbour is not leader and not budget.expired():
                scores.append(evaluate(round((leader.rho + neighbour.rho) / 2, 12)))
    return sorted(scores, key=lambda score: score.rho)
