"""The search behind the argument `regret`: a rival for each set of weights that is asked about."""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import partial

import numpy as np
from scipy.optimize import approx_fprime, minimize

from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.model.sparse import squared
from breakdown.proof.as_trained import as_trained
from breakdown.proof.criteria.metrics import Metric
from breakdown.proof.grounds import Tightest
from breakdown.proof.hints import as_stored, packed
from breakdown.proof.limits import Probes
from breakdown.proof.question import Question
from breakdown.proof.regret.count import RegretLimits, Stakes, quietly
from breakdown.proof.rigour import InvalidProof
from breakdown.prover.searches import Attempt, Found, Search, Task

_SHARES_OF_THE_FIT = (0.6, 0.3, 0.1, 0.02)
_DESCENT_LEAVES = 0.5
"""A descent from the best of those seldom leaves less than this share of the lost weight."""
_SOFTNESS, _STEP = 0.08, 1e-5
_SAME_STAKES, _ALIKE = 0.1, 1e-9


class Regret(Search[Question]):
    name = "regret"

    def needed(self, task: Task[Question], others: Collection[str]) -> bool:
        return bool(metrics := counted_metrics(task)) and on_training_rows(
            task.question, metrics[0]
        )

    def attempts(self, task: Task[Question], budget: Budget) -> Iterator[Attempt]:
        yield partial(_attempt, task, counted_metrics(task), budget)


def on_training_rows(question: Question, metric: Metric) -> bool:
    """Whether most of a sample of its rows are, by one blend of their columns."""
    inputs, problem = metric.rows.inputs, question.problem
    sample = question.scores_at(inputs[:: inputs.shape[0] // 50 + 1]).vectors[:, 1:]
    blend = np.random.default_rng(0).random(problem.dimension)
    keys, known = sample @ blend, np.append(np.sort(problem.features @ blend), np.inf)
    gaps = _ALIKE * np.abs(keys)
    return bool(np.mean(known[np.searchsorted(known, keys - gaps)] <= keys + gaps) > 0.5)


def counted_metrics(task: Task[Question]) -> list[Metric]:
    return [each for each in task.metrics if each.reads == "classes" and each.states_a_bound]


def known_bound(task: Task[Question], metric: Metric, m: int) -> float:
    """What the earlier searches have proved."""
    if not task.found:
        return metric.worst_possible
    limits = as_trained(task.question, m, Tightest(task.found))
    return metric.bound(task.question, metric.probes(task.question), limits)


def training_rival(question: Question, m: int, budget: Budget) -> Floats | None:
    """The best at `quick` effort for the training rows' accuracy, if any proves something."""
    search, problem = _RivalSearch(question, m, budget.aside("quick")), question.problem
    search.most_lost(
        question.leads_at(question.space.inputs, problem.labels), problem.row_copies.astype(float)
    )
    return next(iter(search.rivals), None)


def _attempt(
    task: Task[Question], metrics: Sequence[Metric], budget: Budget, m: int
) -> Found | None:
    question, (first, *rest) = task.question, metrics
    try:
        search = _RivalSearch(question, m, budget)
    except InvalidProof:
        return None
    if task.repeated:
        return Found(search, search.hints)
    probes, known = first.probes(question), known_bound(task, first, m)
    to_beat = known if first.reaches(known, first.worst_possible) else None
    if not first.reaches(first.bound(question, probes, search, to_beat), to_beat) and to_beat:
        return None
    for metric in rest:
        metric.bound(question, metric.probes(question), search)
    return Found(RegretLimits(question, m, search.rivals), search.hints) if search.rivals else None


class _RivalSearch(RegretLimits):
    def __init__(self, question: Question, m: int, budget: Budget) -> None:
        super().__init__(question, m, [])
        self._budget, self._searched = budget, list[Floats]()
        self._most = budget.pick(6, 12, 24)

    def hints(self) -> dict[str, list[str]]:
        return {"rivals": [*map(packed, self.rivals)]}

    @quietly
    def most_lost(self, probes: Probes, weights: Floats, wanted: float = 0.0) -> float:
        stakes = self.stakes(probes, weights) if len(self._searched) < self._most else None
        if stakes is not None and self._is_new(stakes.weights) and not self._budget.expired():
            self._searched.append(stakes.weights)
            self._add_rival(stakes, (wanted - stakes.others) / stakes.unit if wanted else math.inf)
        return super().most_lost(probes, weights)

    def _is_new(self, weights: Floats) -> bool:
        mean_of = self.question.problem.mean_of
        return all(mean_of(np.abs(weights - old)) > _SAME_STAKES for old in self._searched)

    def _add_rival(self, stakes: Stakes, to_beat: float) -> None:
        problem, fit = self.question.problem, np.atleast_2d(self.question.fit.theta)
        starts = [as_stored(share * fit) for share in _SHARES_OF_THE_FIT]
        tried = [(*self.lost(stakes, each), each) for each in starts]
        lost, rate, rival = min(tried, key=lambda each: each[0])
        if not _DESCENT_LEAVES * lost < to_beat:
            return
        # Each effort begins with the descents of the lower ones, so it never proves less.
        for stage in self._budget.up_to_effort():
            steps = int(stage.pick(4e7, 4e8, 4e9) / _work_of_a_step(self))
            # Where nothing is proved the rate tends to 0, from which no descent would start.
            rate = rate if lost < problem.n_rows else 1.0
            better = _descended(self, stakes, rival, rate, min(steps, stage.pick(40, 80, 300)))
            if np.all(np.abs(better) < 1e20) and (after := self.lost(stakes, better))[0] < lost:
                (lost, rate), rival = after, better
        if lost < problem.n_rows:
            self.rivals.append(rival)


def _work_of_a_step(limits: RegretLimits) -> float:
    problem, contrasts = limits.question.problem, limits.terms.contrasts
    count, n = contrasts.shape[1], problem.n_distinct
    work = count * (10 * (count + 1) * n + problem.features.size / 20) + len(contrasts) ** 2 / 10
    # The rest of a long table's job is slow in any case.
    return work / math.sqrt(max(1, n / 2e4))


def _descended(
    limits: RegretLimits, stakes: Stakes, start: Floats, rate: float, steps: int
) -> Floats:
    """The bound is convex in the rate and the rate times the rival, so any descent finds its least.

    The m worst rows are those whose gain passes a price, which is one more variable.
    """
    terms, question, problem = limits.terms, limits.question, limits.question.problem
    copies, weights, effect = problem.row_copies, stakes.weights, terms.effect
    spent, pulls, _ = limits.stopping.allowance(terms.scores(start))
    moves = terms.score_moves(start) * bool(len(terms.moved.rows))
    can_go_bad = question.suspects.exposed & (not effect.keeps)
    penalty = problem.n_rows * problem.regularization
    sizes = copies @ squared(problem.features) + 20 * penalty * np.nan_to_num(terms.scales.high[1:])
    units = np.append(problem.has_intercept / math.sqrt(problem.n_rows), sizes**-0.5) * 4
    of_rate, of_price = 2 / math.sqrt(problem.n_rows), 1 / math.sqrt(limits.m + 1)

    def of_rows(scores: Floats) -> Floats:
        return np.array(terms.of_rows(scores, moves, stakes.edges, spent))

    def of_points(rival: Floats) -> tuple[float, Floats]:
        if not effect.adds_point:
            return 0.0, 0 * rival
        highest = terms.highest(rival, farthest := terms.farthest(rival))
        slopes = approx_fprime(highest, terms.of_point, _STEP)
        return terms.of_point(highest), (terms.contrasts.T * slopes) @ farthest

    def value_and_slope(point: Floats) -> tuple[float, Floats]:
        rival = start + units * point[2:].reshape(start.shape)
        scale, price = rate * np.exp(of_rate * point[0]), first_price + of_price * point[1]
        scores, (new, new_slopes) = terms.scores(rival), of_points(rival)
        regrets = of_rows(scores)
        cases = scale * regrets + [0 * weights, weights] * 2
        cases[2:] += np.where(can_go_bad, scale * new - abs(price), -np.inf)
        top = cases.max(axis=0)
        shares = np.exp((cases - top) / _SOFTNESS)
        value = copies @ (top + _SOFTNESS * np.log(shares.sum(axis=0)))
        shares *= copies / shares.sum(axis=0)
        points = limits.m if effect.keeps else shares[2:].sum()
        of_entries = limits.stopping.of_penalty(rival, pulls)
        value += scale * of_entries.sum() + limits.m * (scale * new if effect.keeps else abs(price))
        by_scores = np.array(
            [(shares * (of_rows(scores + step) - regrets)).sum(axis=0) for step in score_steps]
        )
        by_rival = np.column_stack([by_scores.sum(axis=1), by_scores @ problem.features]) / _STEP
        ahead, behind = (
            limits.stopping.of_penalty(rival + s * units, pulls) for s in (_STEP, -_STEP)
        )
        by_rival = units * (by_rival + points * new_slopes) + (ahead - behind) / (2 * _STEP)
        by_rate = of_rate * ((shares * regrets).sum() + points * new + of_entries.sum())
        by_price = of_price * np.sign(price) * (limits.m - points)
        slope = np.concatenate([[scale * by_rate, by_price], scale * by_rival.ravel()])
        return (value, slope) if np.isfinite(value + slope.sum()) else (1e300, 0 * point)

    if not steps:
        return start
    score_steps, regrets = _STEP * np.eye(len(start)), limits.regrets(start, stakes.edges)
    clean, bad = regrets.rows.at_rate(weights, rate)
    gains = bad + rate * regrets.point - clean
    first_price = max(np.sort(gains * can_go_bad)[::-1][: limits.m + 1][-1], _SOFTNESS)
    options = {"maxfun": steps, "maxiter": steps, "ftol": 1e-5, "maxls": 8}
    best = minimize(
        value_and_slope, np.zeros(start.size + 2), jac=True, method="L-BFGS-B", options=options
    )
    return as_stored(start + units * best.x[2:].reshape(start.shape))
