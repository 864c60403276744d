"""Whether a given model is the minimiser, judged on the problem's own scale."""

from breakdown.model.problem import Solution, TrainingProblem
from breakdown.solvers import TOLERANCE, best_constant, solve
from breakdown.solvers.multistart import or_constant

_OF_THE_OBJECTIVE, _OF_THE_DROP, _ROUNDING = 1e-6, 1e-4, 1e-12


def is_minimiser(problem: TrainingProblem, fit: Solution, rival: Solution | None = None) -> bool:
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
    slack = _OF_THE_DROP * drop + 10 * TOLERANCE * problem.stake * least
    allowed = min(_OF_THE_OBJECTIVE * least, slack) + _ROUNDING * constant.objective
    return excess <= allowed and (apart <= slack or not problem.loss.convex)
