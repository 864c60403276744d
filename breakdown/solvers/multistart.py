"""The search for a global minimum: one descent if the loss is convex, and many if it is not."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.model.kernels import squared_lengths
from breakdown.model.problem import BinaryProblem, Solution
from breakdown.solvers import TOLERANCE, best_constant, solve, solve_along

TIE = 1e-10
"""Objectives this close, relatively, differ by the rounding of a long sum."""

_SCOUTED_ROWS = 3000
_COMFORTABLE_CELLS = 300_000
_FAVOUR = 3.0
_OF_THE_OBJECTIVE, _OF_THE_DROP, _ROUNDING = 1e-6, 1e-4, 1e-12


def best_of(solutions: Iterable[Solution]) -> Solution:
    return min(solutions, key=lambda solution: solution.objective)


def or_constant(solution: Solution, constant: Solution) -> Solution:
    """β = 0 exactly, unless the solution is truly better, if by less than the objective shows."""
    benefit_of_doubt = -TIE if solution.faint else TIE
    tied = constant.objective <= solution.objective * (1 + benefit_of_doubt)
    return constant if tied else solution


def descend(problem: BinaryProblem, start: Solution, against: Floats | None = None) -> Solution:
    """Never worse than a permitted start, which rounding the hinge's kink could otherwise be."""
    reached = solve(problem, start, against)
    if problem.loss.convex or (against is not None and start.theta @ against > 0):
        return reached
    unmoved = problem.objective(start.theta)
    if reached.objective <= unmoved * (1 + 1e-9 * problem.reducible + 1e-14):
        return reached
    # With the start's own slopes as multipliers, the kink is rounded far less.
    slopes = problem.loss.slope(problem.margins(start.theta))
    careful = solve(problem, replace(start, slopes=slopes), against)
    return best_of([careful, replace(start, objective=unmoved)])


def minimum(
    problem: BinaryProblem,
    budget: Budget,
    against: Floats | None = None,
    starts: Sequence[Solution] = (),
) -> Solution:
    """The least objective found, within θ·against ≤ 0 if a direction is given."""
    if problem.loss.convex:
        found = solve(problem, starts[0] if starts else None, against)
    else:
        found = local_minima(problem, budget, against, starts)[0]
    constant = best_constant(problem)
    if against is None or constant.theta @ against <= 0:
        found = or_constant(found, constant)
    with budget.dispensable():
        found = _polished(problem, found, against)
    return found


def _polished(problem: BinaryProblem, found: Solution, against: Floats | None) -> Solution:
    """Descents to one minimum agree to half the digits, and rounding picks the winner."""
    if problem.loss.shape.convex or problem.lasso or not problem.ridge or found.constant:
        return found
    finer = solve_along(problem, [problem.regularization], found, against, tolerance=1e-20)[0]
    return replace(found, theta=finer.theta, objective=finer.objective)


def challenged(problem: BinaryProblem, found: Solution, budget: Budget) -> Solution:
    """A bounded loss's constant is a plateau that random moves seldom leave.

    A better model wins a row that the constant loses. So each start is a convex fit to one such
    row and to those that the constant wins, heeding the far ones or not.
    """
    if problem.loss.convex or not found.constant:
        return found
    lost = problem.margins(found.theta) <= 0
    rows = np.random.default_rng(budget.seed).permutation(np.flatnonzero(lost))
    guide, rivals = without_leverage(problem), [found]
    rows = rows[: _affordable(budget.pick(8, 20, 100), problem)]
    for row, heeded in product(rows, (problem.weights, guide.weights)):
        weights = heeded * ~lost
        weights[row] = _FAVOUR * problem.weights[row]
        with budget.dispensable():
            start = solve(replace(guide, weights=weights))
            rivals.append(solve(problem, Solution(start.theta, np.nan)))
    return or_constant(best_of(rivals), found)


def local_minima(
    problem: BinaryProblem,
    budget: Budget,
    against: Floats | None = None,
    starts: Sequence[Solution] = (),
) -> list[Solution]:
    """Distinct local minima, best first. A long table is scouted on a sample of its rows."""
    rng = np.random.default_rng(budget.seed)
    scouted = problem.thinned(max(_SCOUTED_ROWS, 4 * problem.dimension), rng)
    found = [descend(scouted, start, against) for start in starts]
    others = _starts(scouted, against)
    found = found or [solve(scouted, next(others), against)]
    with budget.dispensable():
        for start in others:
            if budget.expired():
                break
            found.append(solve(scouted, start, against))
    hops = budget.pick(16, 80, 400)
    found = _hopped(scouted, found, _affordable(hops, scouted), against, rng, budget)
    if scouted is problem:
        return found
    finalists = [replace(solution, slopes=None) for solution in found[: budget.pick(2, 4, 8)]]
    found = [descend(problem, start, against) for start in [*starts, *finalists]]
    return _hopped(problem, found, _affordable(hops // 4, problem), against, rng, budget)


def _affordable(hops: int, problem: BinaryProblem) -> int:
    return int(hops * min(1.0, _COMFORTABLE_CELLS / problem.features.size))


def _hopped(
    problem: BinaryProblem,
    found: list[Solution],
    hops: int,
    against: Floats | None,
    rng: np.random.Generator,
    budget: Budget,
) -> list[Solution]:
    """Leaves a basin by a random change to the weights, the point or λ, then descends again."""
    found = _distinct(found)
    for hop in range(hops):
        if budget.expired():
            break
        origin = found[min(int(rng.exponential(1.5)), len(found) - 1)]
        with budget.dispensable():
            if hop % 2:
                perturbed = solve(_reweighted(problem, rng), origin, against)
            else:
                perturbed = Solution(_shaken(problem, origin.theta, rng), np.nan)
            found = _distinct([*found, solve(problem, perturbed, against)])
    return found


def _reweighted(problem: BinaryProblem, rng: np.random.Generator) -> BinaryProblem:
    weights = problem.weights * rng.gamma(rng.choice([0.3, 1, 4]), size=problem.n_distinct)
    weights *= problem.weights.sum() / weights.sum()
    strength = problem.regularization * rng.choice([0.3, 1, 3])
    return replace(problem, weights=weights, regularization=strength)


def _shaken(problem: BinaryProblem, theta: Floats, rng: np.random.Generator) -> Floats:
    """A random model that splits the rows, or that added to θ."""
    beta = rng.normal(size=problem.dimension) / _spreads(problem)
    scores = problem.features @ beta
    deviations = np.abs(scores - np.median(scores))
    # The median is 0 when most rows are equal, as with rare binary columns.
    spread = np.median(deviations) or deviations.mean() or 1.0
    noise = np.append(-rng.choice(scores), beta) / spread
    if np.ptp(np.sign(problem.scores(theta))) == 0 or rng.random() < 0.4:
        return noise * rng.choice([0.5, 2, 6])
    return theta + noise * rng.choice([0.3, 1, 3])


def _spreads(problem: BinaryProblem) -> Floats:
    """Each column's scale, but no less than what the penalty lets a coefficient make use of."""
    return np.abs(problem.features).mean(axis=0) + np.sqrt(problem.regularization) + 1e-300


def _distinct(solutions: list[Solution]) -> list[Solution]:
    ranked = sorted(solutions, key=lambda solution: solution.objective)
    kept = ranked[:1]
    for solution in ranked[1:]:
        if solution.objective > kept[-1].objective * (1 + 1e-7):
            kept.append(solution)
    return kept


def _starts(problem: BinaryProblem, against: Floats | None) -> Iterator[Solution | None]:
    """Convex fits, some deaf to far rows or to the class sizes, and continuation in λ."""
    strength = problem.regularization
    guarded = without_leverage(problem)
    yield solve(guarded, None, against)
    yield None
    if strength > 0:
        yield solve_along(problem, [100 * strength, 10 * strength], None, against)[-1]
    yield solve(replace(guarded, weights=problem.weights), None, against)
    positive = problem.signs > 0
    shares = np.where(positive, guarded.weights @ positive, guarded.weights @ ~positive)
    balanced = replace(guarded, weights=guarded.weights / np.maximum(2 * shares, 1e-300))
    for start in solve_along(balanced, [10 * strength, strength / 10], None, against):
        yield Solution(start.theta, np.nan)
        yield Solution(3 * start.theta, np.nan)


def without_leverage(problem: BinaryProblem) -> BinaryProblem:
    """The convex surrogate, with far rows weighted down so that none can drag it."""
    lengths = squared_lengths(problem.features)
    usual = 4 * np.median(lengths) + 1e-300
    weights = problem.weights * usual / np.maximum(lengths, usual)
    return replace(problem, weights=weights, loss=problem.loss.convex_surrogate())


def minima_along(problem: BinaryProblem, regularizations: Sequence[float]) -> list[Solution]:
    """A quick search at each λ, largest first, from starts that treat both classes alike."""
    found = solve_along(problem, regularizations)
    if not problem.loss.convex:
        guides = solve_along(without_leverage(problem), regularizations)
        at_each = [replace(problem, regularization=strength) for strength in regularizations]
        guided = [*map(solve, at_each, (Solution(guide.theta, np.nan) for guide in guides))]
        rising = solve_along(problem, regularizations[::-1], best_of([found[-1], guided[-1]]))
        found = [*map(best_of, zip(found, guided, rising[::-1], strict=True))]
    constants = [best_constant(problem)] * len(regularizations)
    if problem.intercept_scaling < np.inf:
        constants = [best_constant(replace(problem, regularization=one)) for one in regularizations]
    return list(map(or_constant, found, constants))


def is_minimiser(problem: BinaryProblem, fit: Solution, rival: Solution | None = None) -> bool:
    """Whether `fit` is as good as `rival`. The default, one descent, suits a convex loss.

    Under a heavy penalty all small β have nearly the same objective. What tells them apart is the
    drop below the best constant's, and once that is lost in rounding, β itself.
    """
    constant = best_constant(problem)
    best = rival or or_constant(solve(problem), constant)
    least = problem.objective(best.theta)
    excess = problem.objective(fit.theta) - least
    # By strong convexity these never exceed the true drop and the true excess.
    drop = max(constant.objective - least, problem.ridge * float(best.beta @ best.beta))
    apart = problem.ridge * float((fit.beta - best.beta) @ (fit.beta - best.beta))
    slack = _OF_THE_DROP * drop + 10 * TOLERANCE * problem.reducible * least
    allowed = min(_OF_THE_OBJECTIVE * least, slack) + _ROUNDING * constant.objective
    return excess <= allowed and (apart <= slack or not problem.loss.convex)
