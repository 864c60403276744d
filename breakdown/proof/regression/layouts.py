"""Ways to write the same columns as factors, of which the first may be emptied without harm.

A proof under drops ends where a level of any other factor, or a dummy, can lose all its rows.
"""

from collections.abc import Sequence

import numpy as np

from breakdown.arrays import Bools, Ints
from breakdown.model.projection import MOST_OTHER_LEVELS, by_levels
from breakdown.model.regression import RegressionProblem

Factors = tuple[Ints, ...]
_RARE = 20
"""A dummy with more rows than this is likely to be one that is asked about."""


def layouts(problem: RegressionProblem, units: Ints, by_groups: bool) -> list[Factors]:
    """Each spans what the problem's columns do. A dummy that joins a factor gets no limits."""
    run, found = _longest_run(problem), [by_levels(problem.factors)]
    every = by_levels([*problem.factors, *run])
    found += [every] * len(run)
    if by_groups:
        nested = [
            tuple(sorted(each, key=lambda codes: not in_one_unit(codes, units).all()))
            for each in found
        ]
        found = [
            new if _few_other_levels(new) else old for new, old in zip(nested, found, strict=True)
        ]
    elif problem.loss.quadratic:
        first = min((*every, *_rare_dummies(problem)), key=_rarest, default=None)
        tried = min((_rarest(each[0]) for each in found if each), default=np.inf)
        if first is not None and _rarest(first) < tried:
            found.append((first, *(codes for codes in problem.factors if codes is not first)))
    return [_with_lone_rows_apart(problem, each) for each in found if _few_other_levels(each)]


def _rarest(codes: Ints) -> float:
    """The size of its smallest level. A lone row is set apart in any case."""
    sizes = np.bincount(codes)
    return float(sizes[sizes > 1].min(initial=len(codes)))


def _dummies(problem: RegressionProblem) -> Bools:
    """The free columns of 0 and 1. Without a constant they span no factor."""
    binary = np.all((problem.features == 0) | (problem.features == 1), axis=0)
    return binary & (problem.stiffness == 0) & bool(problem.factors or problem.has_intercept)


def _as_factor(problem: RegressionProblem, columns: list[int]) -> Ints:
    return (problem.features[:, columns] @ np.arange(1, len(columns) + 1)).astype(np.int64)


def _rare_dummies(problem: RegressionProblem) -> Factors:
    """The rarest of them that share no row, as one factor, if there are any."""
    counts, taken = problem.features.sum(axis=0), np.zeros(problem.n_distinct, bool)
    rare, chosen = np.flatnonzero(_dummies(problem) & (counts > 1) & (counts <= _RARE)), []
    for column in rare[np.argsort(counts[rare], kind="stable")]:
        if not (taken & (own := problem.features[:, column] == 1)).any():
            taken |= own
            chosen.append(int(column))
    return (_as_factor(problem, chosen),) if chosen else ()


def in_one_unit(codes: Ints, units: Ints) -> Bools:
    """For each row, whether its level stays whole or goes whole."""
    some = np.zeros(codes.max() + 1, np.int64)
    some[codes] = units
    return np.bincount(codes, some[codes] != units)[codes] == 0


def _few_other_levels(factors: Sequence[Ints]) -> bool:
    return sum(codes.max() + 1 for codes in factors[1:]) <= MOST_OTHER_LEVELS


def _with_lone_rows_apart(problem: RegressionProblem, factors: Factors) -> Factors:
    """A row that has a level or a free column to itself becomes a group of the first factor.

    That spans what the columns did. Its leverage of 1 is then in a group, and harmless.
    """
    n = problem.n_distinct
    live = problem.live_weights > 0
    lone, used = ~live, problem.features[:, problem.stiffness == 0] != 0
    while True:
        more = used[:, used[~lone].sum(axis=0) == 1].any(axis=1)
        for codes in factors:
            more |= np.bincount(codes, ~lone)[codes] == 1
        if not (more & ~lone).any():
            break
        lone |= more
    if not ((lone & live).any() and (factors or problem.has_intercept)):
        return factors
    first = factors[0] if factors else np.zeros(n, np.int64)
    apart = np.unique(np.where(lone, -1 - np.arange(n), first), return_inverse=True)[1]
    return apart, *factors[1:]


def _longest_run(problem: RegressionProblem) -> Factors:
    """The longest run of columns that are one category's dummies, as a factor, if there is one."""
    features, best, run = problem.features, list[int](), list[int]()
    taken = np.zeros(len(features), bool)
    for column, is_dummy in enumerate(_dummies(problem)):
        if not is_dummy or (taken & (features[:, column] == 1)).any():
            run, taken = [], np.zeros_like(taken)
        if is_dummy:
            run, taken = [*run, column], taken | (features[:, column] == 1)
        best = max(best, run, key=len)
    return (_as_factor(problem, best),) if len(best) > 1 else ()
