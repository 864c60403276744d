"""Decides whether a corruption breaks the model, by a refit that owes the attack only a start."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from breakdown.arrays import Floats, row_blocks
from breakdown.budget import Budget
from breakdown.model.classes import pair_normals
from breakdown.model.kernels import squared_lengths
from breakdown.model.problem import BinaryProblem, Solution, TrainingProblem, mirrored
from breakdown.model.regression import RegressionProblem
from breakdown.proof.batches.refitting import Batches, takes_batches
from breakdown.proof.batches.sets import Sets
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.classes.enclosure import doubt_of
from breakdown.proof.corruption import Corruption
from breakdown.proof.duality import distance_to_minimiser, dual_floor
from breakdown.proof.enclosure import FINE_ENOUGH, loss_obstacle, proved_doubt
from breakdown.proof.limits import Doubt
from breakdown.proof.question import Question, Trained
from breakdown.proof.regression.enclosure import regression_doubt
from breakdown.proof.regression.question import RegressionQuestion
from breakdown.separation import is_separated
from breakdown.solvers import best_constant, solve
from breakdown.solvers.fitting import separated_in
from breakdown.solvers.minima import careful_fit
from breakdown.solvers.multistart import TIE, challenged, descend, minimum
from breakdown.solvers.regression import solve_regression

_CLEAR_OF_ROUNDING = 1e-8
_USUAL_DOUBT = 1e-5
_TIED = 1e-7
_SUM_ROUNDING = 1e-14
_MOST_EXACT_CELLS = 400_000
_WORTH_A_BATCH = 8


@dataclass(frozen=True)
class Refit:
    question: Question
    """In a space that holds the new points."""
    corruption: Corruption
    solution: Solution
    broken: bool
    proved: bool = False
    """Every minimiser does what this one does. Otherwise that is the solver's word."""
    doubt: Doubt = field(default_factory=Doubt)
    """Only from `settle`."""
    separated: bool = False
    """No fit exists, and `solution` is only where the solver stopped."""
    unidentified: bool = False
    """A regression has a fit, but its rows leave the criterion's coefficient open."""

    @classmethod
    def clean(cls, question: Question, broken: bool = False) -> "Refit":
        return cls(question, Corruption(), question.fit, broken, question.problem.loss.convex)

    @property
    def undefined(self) -> bool:
        """It is `broken` for want of any value to judge, and not by a change."""
        return self.separated or self.unidentified

    @property
    def on_clean_rows(self) -> Trained:
        """For the quantities that depend on θ alone, and not on the rows behind it."""
        return Trained(self.question.problem, self.solution.theta, self.doubt)


def settle(
    question: Question, corruption: Corruption, starts: Sequence[Solution], budget: Budget
) -> Refit | None:
    """The refit with its doubt, judged by the criterion. None if there is no fit to be sure of."""
    if not (corruption.permitted(question) and corruption.leaves_a_model(question)):
        return None
    problem, residual = corruption.as_trained(question), corruption.residual(question)
    if isinstance(problem, RegressionProblem):
        fit = solve_regression(problem, question.fit)
        if (exact := regression_doubt(problem, fit)) is None:
            return None
        broken = question.criterion.broken(question, Trained(problem, fit.theta, exact, fit))
        return Refit(question, corruption, fit, broken, True, exact)
    if found := _of_one_class(problem):
        doubt, proved = Doubt(), True
    else:
        found = careful_fit(problem, budget, starts)
        enclosed = doubt_of(problem, found, residual)
        if enclosed is None and not _trusted(question, corruption, problem, found):
            return None
        unseen = math.sqrt(_unseen_gain(problem, found, residual) / (problem.ridge or 1))
        doubt = enclosed or usual_doubt(found.theta, question.column_sizes, unseen)
        normals = pair_normals(found.beta) if question.several_classes else found.beta
        proved = enclosed is not None and bool(normals.any(axis=-1).all())
    broken = question.criterion.broken(question, Trained(problem, found.theta, doubt))
    return Refit(question, corruption, found, broken, proved, doubt)


def settle_together(
    question: Question, corruptions: Sequence[Corruption], starts: Sequence[Solution]
) -> list[Refit | None]:
    """As `settle`, for flips or drops whose enclosures share one matrix. None where they cannot.

    The `starts` are a solver's minima of the problems that the corruptions leave once `applied`.
    """
    frozen, problem = replace(question, steps=None), question.problem
    if len(corruptions) < _WORTH_A_BATCH or not _shares_a_matrix(frozen):
        return [None] * len(corruptions)
    batches, found = Batches(Sets.of(frozen, corruptions), None), list[Refit | None]()
    thetas, n = np.array([start.theta for start in starts]), problem.n_rows
    reaches = np.array([1, math.sqrt(squared_lengths(problem.features).max()) + 1e-100])
    # A verifier stops at a doubt that is `FINE_ENOUGH`, and takes a fifth of its own as honest.
    least = FINE_ENOUGH / 5 / reaches
    for block in row_blocks(len(thetas), batches.size):
        places = np.arange(len(thetas))[block]
        fits, doubts = batches.refitted(places, np.zeros(len(places), bool), thetas[block], True)
        for at, theta, own in zip(places.tolist(), fits, doubts, strict=True):
            corruption, doubt = corruptions[at], Doubt(*np.maximum(own, least).tolist())
            is_sure = own @ reaches <= FINE_ENOUGH and not starts[at].constant
            if not (is_sure and corruption.permitted(question)):
                found.append(None)
                continue
            fit = Solution(theta, starts[at].objective * n / (n - corruption.n_dropped))
            broken = question.criterion.broken(question, Trained(problem, theta, doubt))
            found.append(Refit(question, corruption, fit, broken, True, doubt))
    return found


def _shares_a_matrix(question: Question) -> bool:
    problem, loss = question.problem, question.problem.loss
    if not isinstance(question, BinaryQuestion) or question.contamination.places:
        return False
    is_smooth = loss.convex and not (loss_obstacle(loss) or loss.has_corner or problem.lasso)
    is_dense = isinstance(problem.features, np.ndarray)
    return is_smooth and is_dense and problem.ridge > 0 and takes_batches(question)


def _of_one_class(problem: TrainingProblem) -> Solution | None:
    """If only one of two classes is left, the fit is the constant."""
    if isinstance(problem, BinaryProblem) and problem.free_intercept and not np.ptp(problem.signs):
        return best_constant(problem)
    return None


def usual_doubt(theta: Floats, sizes: Floats | None, unseen: float = 0.0) -> Doubt:
    """Of a fit, or of each class's, that only the solver vouches for."""
    beta = theta[..., 1:]
    doubt = Doubt.relative(beta, sizes, _USUAL_DOUBT)
    scores = np.linalg.norm(beta if sizes is None else beta * sizes, axis=-1).max()
    intercept = _USUAL_DOUBT * float(scores + np.abs(theta[..., 0]).max())
    return replace(doubt, intercept=intercept + unseen, beta=doubt.beta + unseen)


def _trusted(
    question: Question, corruption: Corruption, problem: TrainingProblem, found: Solution
) -> bool:
    """Whether to take the solver's word, where duality gives none."""
    if problem.loss.convex and (problem.ridge > 0 or not found.converged):
        return False
    if problem.regularization or not problem.loss.never_zero:
        return True
    # Only of two classes can we decide that no hyperplane leaves the fit unbounded.
    return isinstance(problem, BinaryProblem) and not _separated(question, corruption, problem)


def confirm_separation(question: Question, corruption: Corruption) -> Refit:
    """It is broken if no fit exists, or if a regression's does not identify the coefficient."""
    if isinstance(question, RegressionQuestion):
        return _confirm_undefined(question, corruption)
    assert isinstance(question, BinaryQuestion)
    problem = corruption.as_trained(question)
    unbounded_fit = problem.regularization == 0 and problem.loss.never_zero
    possible = unbounded_fit and corruption.permitted(question)
    separated = possible and _separated(question, corruption, problem)
    # A faint penalty gives the solver somewhere to stop.
    stopped = solve(replace(problem, regularization=1e-9), question.fit)
    solution = replace(problem.at(stopped.theta), converged=False)
    return Refit(question, corruption, solution, separated, separated, separated=separated)


def _confirm_undefined(question: RegressionQuestion, corruption: Corruption) -> Refit:
    if not (corruption.permitted(question) and corruption.leaves_a_model(question)):
        return Refit(question, corruption, question.fit, False)
    problem = corruption.as_trained(question)
    fit = solve_regression(problem, question.fit)
    if (doubt := regression_doubt(problem, fit)) is None:
        no_fit = _has_no_fit(problem)
        stopped = replace(fit, converged=False)
        return Refit(question, corruption, stopped, no_fit, no_fit, separated=no_fit)
    lost = not np.isfinite(doubt.of(question.probes)).all()
    return Refit(question, corruption, fit, lost, lost, doubt, unidentified=lost)


def _has_no_fit(problem: RegressionProblem) -> bool:
    """Decided in exact arithmetic, since a solver can fail where a fit exists.

    Some direction must move scores only toward the end at which their outcomes lie.
    """
    live, (low, high) = problem.live_weights > 0, problem.loss.outcome_range
    if not live.any():
        return True
    free = problem.features[live][:, problem.stiffness == 0]
    levels = [np.unique(codes[live]) for codes in problem.factors]
    if len(free) * (free.shape[1] + sum(map(len, levels))) > _MOST_EXACT_CELLS:
        return False
    dummies = map(np.equal.outer, (codes[live] for codes in problem.factors), levels)
    rows, outcomes = np.hstack([free, *dummies]), problem.outcomes[live]
    sides = rows[outcomes > low], rows[outcomes < high]
    rows, signs = np.vstack(sides), np.repeat([1.0, -1.0], [*map(len, sides)])
    if not np.ptp(signs) and problem.has_intercept:
        return True
    if not (problem.has_intercept or problem.factors):
        rows, signs = mirrored(rows), mirrored(signs)
    return is_separated(rows, signs)


def confirm(
    question: Question, corruption: Corruption, starts: Sequence[Solution], budget: Budget
) -> Refit:
    """As `settle`, but a half-space is judged by the least objective on each side of it."""
    if not corruption.permitted(question):
        return Refit(question, corruption, question.fit, False)
    if question.half_space is None or not corruption.leaves_a_model(question):
        settled = settle(question, corruption, starts, budget)
        return settled or Refit(question, corruption, question.fit, False)
    assert isinstance(question, BinaryQuestion)
    problem = corruption.as_trained(question)
    if constant := _of_one_class(problem):
        broken = question.broken(problem, constant.theta)
        return Refit(question, corruption, constant, broken, broken)
    normal, residual = question.normal, corruption.residual(question)
    found = challenged(problem, minimum(problem, budget, starts=starts), budget)
    # Such as β = 0, or a coefficient that an ℓ1 penalty holds at 0.
    on_edge = not np.any(found.theta * normal)
    doubt = Doubt.relative(found.beta, question.column_sizes, _CLEAR_OF_ROUNDING * (not on_edge))
    if not question.criterion.broken(question, Trained(problem, found.theta, doubt)):
        return Refit(question, corruption, found, False)
    reducible = problem.reducible * found.objective
    if not problem.loss.convex:
        plus = minimum(problem, budget, -normal, starts)
        rounding = _SUM_ROUNDING * found.objective
        if plus.objective < found.objective - max(TIE * reducible, rounding):
            return Refit(question, corruption, descend(problem, plus), False)
        lead = plus.objective - found.objective - _unseen_gain(problem, plus, residual)
        if on_edge:
            # Under a heavy penalty a tie may hide an intact model that is better.
            hidden = problem.reducible < 1 and found.constant and (plus.faint or not plus.converged)
            clear = lead > -_TIED * reducible - rounding and not hidden
        else:
            clear = lead > max(_CLEAR_OF_ROUNDING * reducible, rounding)
        return Refit(question, corruption, found, clear)
    if problem.regularization == 0:
        if enclosed := proved_doubt(problem, found):
            proved = question.criterion.broken(question, Trained(problem, found.theta, enclosed))
            # The hinge's enclosure is far wider than its solver's error.
            if proved or not problem.loss.has_corner:
                return Refit(question, corruption, found, proved, proved)
        exists = not (problem.loss.never_zero and _separated(question, corruption, problem))
        return Refit(question, corruption, found, exists and found.converged)
    slopes = solve(problem, found, -normal).slopes
    assert slopes is not None
    floor, objective = dual_floor(problem, slopes, -normal, residual), found.objective
    if on_edge:
        # The edge lies in both half-spaces, so duality can only show a tie.
        tied = objective - floor <= _TIED * reducible
        if not tied and problem.reducible < 1 and not normal[0]:
            tied = problem.ridge * _distance(problem, found, residual) ** 2 <= _TIED * reducible
        return Refit(question, corruption, found, tied)
    proved = problem.objective(found.theta) <= floor
    if not proved and found.faint and not normal[0]:
        proved = float(found.theta @ normal) + _distance(problem, found, residual) < 0
    # Duality rests on the penalty, which says little of a column in large units.
    if not proved and (enclosed := proved_doubt(problem, found, residual)):
        proved = question.criterion.broken(question, Trained(problem, found.theta, enclosed))
    return Refit(question, corruption, found, proved, proved)


def _distance(problem: BinaryProblem, found: Solution, residual: float) -> float:
    """Under a heavy penalty, the objectives that duality compares differ by less than rounding."""
    slopes = solve(problem).slopes if found.slopes is None else found.slopes
    assert slopes is not None
    return distance_to_minimiser(problem, found.theta, slopes, residual)


def _separated(question: Question, corruption: Corruption, problem: BinaryProblem) -> bool:
    if corruption.points and not problem.has_intercept:
        return is_separated(mirrored(problem.features), mirrored(problem.signs))
    if corruption.points:
        return is_separated(problem.features, problem.signs)
    rows = np.delete(corruption.inputs(question.space.rows), corruption.dropped, axis=0)
    return separated_in(question.space, rows, problem.signs, problem.has_intercept)


def _unseen_gain(problem: TrainingProblem, solution: Solution, residual: float) -> float:
    """To first order, the most that the true kernel could take off a low-rank fit's objective."""
    if residual == 0:
        return 0.0
    assert isinstance(problem, BinaryProblem)
    slopes = problem.loss.slope(problem.margins(solution.theta))
    return residual * float(problem.weights @ slopes**2) / (4 * problem.ridge)


def referee(budget: Budget) -> Budget:
    """A witness is as good as its refit, so that search is never hurried or cut short."""
    return Budget(budget.pick("standard", "standard", "thorough"), budget.seed + 2)
