"""The count against every set of spoiled parts, and every way in which those can vote."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy.optimize import linprog

from breakdown.proof.rigour import InvalidProof
from breakdown.proof.votes import Reach, VoteLimits
from breakdown.proof.worst_rows import Suspects
from breakdown.prover.votes import joint_multipliers

PARTS, ROWS = 8, 12


def spoilable(parts, suspects, units, takes, adds):
    """Each set of parts, from the rows or groups themselves."""
    owners = np.arange(len(parts)) if suspects.groups is None else suspects.groups
    found = set()
    for chosen in combinations(np.unique(owners[suspects.exposed]), units) if takes else [()]:
        rows = np.isin(owners, chosen) & suspects.exposed
        free = min(adds * (rows.sum() if takes else units), PARTS)
        found |= {frozenset([*parts[rows], *more]) for more in combinations(range(PARTS), free)}
    return found


def outcomes(ballots, precedence, spoiled):
    """The winners if the spoiled parts all give one vote, which is the worst for any row."""
    for vote in range(-1, len(precedence)):
        changed = ballots.copy()
        changed[[*spoiled]] = vote
        tallies = np.array([(changed == each).sum(axis=0) for each in range(len(precedence))])
        yield (tallies - precedence[:, None] / 10).argmax(axis=0)


@pytest.mark.parametrize(("takes", "adds"), [(True, False), (False, True), (True, True)])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_no_spoiled_parts_do_worse_than_is_counted(takes, adds, n_classes):
    gains = 0
    for seed, has_groups in product(range(12), [False, True][: 1 + takes]):
        rng = np.random.default_rng(seed)
        classes, precedence = rng.integers(n_classes, size=40), rng.permutation(n_classes)
        strays = rng.integers(-(seed % 2), n_classes, (PARTS, 40))
        ballots = np.where(rng.random((PARTS, 40)) < 0.5, classes, strays)
        parts, units = rng.integers(PARTS, size=ROWS), 1 + seed % 3 // 2
        trusted = np.arange(ROWS) < 7 if takes and seed % 4 == 0 else None
        groups = rng.permutation(ROWS) % 8 if has_groups else None
        suspects = Suspects(np.ones(ROWS, int), False, trusted, groups)
        reach = Reach.of(parts, PARTS, suspects, units, takes=takes, adds=adds)
        limits, weights = VoteLimits(ballots, precedence, reach), 1 + rng.random(40) * (seed > 5)
        contest, sets = limits.contest(classes), spoilable(parts, suspects, units, takes, adds)
        right = np.array([[*outcomes(ballots, precedence, each)] for each in sets]) == classes
        lost = ~right.all(axis=1)

        assert not (contest.safe & lost.any(axis=0)).any()
        assert has_groups or np.array_equal(contest.safe, ~lost.any(axis=0))
        assert limits.possibly(classes)[right.any(axis=(0, 1))].all()
        found = joint_multipliers(contest, weights)
        gains += found is not None
        for multipliers in (found, rng.random(len(contest.at_risk))):
            assert contest.most_lost(weights, multipliers) >= (lost @ weights).max() - 1e-9
    assert gains


def contest_of(seed, parts=61, units=5):
    rng = np.random.default_rng(seed)
    ballots = 1 * (rng.random((parts, 300)) < rng.uniform(0.45, 0.9, 300))
    suspects = Suspects(np.ones(parts, int), False)
    reach = Reach.of(np.arange(parts), parts, suspects, units, takes=True, adds=False)
    return VoteLimits(ballots, np.arange(2), reach).contest(np.ones(300, int))


def test_the_search_comes_within_a_row_of_the_linear_program():
    contest, weights = contest_of(0), np.ones(300)
    parts, rows = contest.pushes.shape
    limits = np.block([[-contest.pushes.T, np.eye(rows)], [np.ones(parts), np.zeros(rows)]])
    costs = -np.append(np.zeros(parts), np.ones(rows))
    best = -linprog(costs, limits, np.append(np.zeros(rows), 5), bounds=(0, 1)).fun
    best += (~contest.safe).sum() - rows
    found = contest.most_lost(weights, joint_multipliers(contest, weights))
    assert best - 1 < found <= best + 1 < contest.most_lost(weights)


@pytest.mark.parametrize("value", [-0.1, 1.1, np.nan, None])
def test_other_multipliers_are_refused(value):
    contest = contest_of(1)
    multipliers = np.full(len(contest.at_risk), value) if value else np.ones(1)
    with pytest.raises(InvalidProof):
        contest.most_lost(np.ones(300), multipliers)
