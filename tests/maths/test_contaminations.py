"""The contract that every contamination meets."""

import itertools
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from breakdown.budget import Budget
from breakdown.findings.bracket import LowerBound
from breakdown.findings.gap import gap_of, question_of
from breakdown.findings.guarantee import coefficient_probes
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.proof.changes import Edit, Point
from breakdown.proof.contamination import (
    CONTAMINATIONS,
    Bounded,
    Contamination,
    Drop,
    Insert,
    LabelFlip,
)
from breakdown.proof.corruption import Corruption
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.criteria.metrics import NoWorseThan
from breakdown.proof.grounds import ARGUMENTS, checked_limits, obstacle
from breakdown.proof.rigour import InvalidProof
from breakdown.proof.worst_rows import Suspects
from breakdown.prover.drivers import find_grounds, lower_bound, searching_only
from breakdown.solvers import solve
from breakdown.solvers.fitting import fit_model
from breakdown.solvers.minima import minimum, refitter
from breakdown.studies.bracket import find_bracket
from tests.maths.questions import accuracy_nearby, logistic_refit, small_question, training_accuracy
from tests.maths.reference import FORMULAS, two_clouds
from tests.regression.questions import asked, least_squares_without, panel

ROWS, QUICK = np.array([3, 7]), Budget("quick")
OF_REGRESSIONS = ("hat", "sorting")


# Wrong outcomes are for regressions, whose tests hold them to statsmodels.
@pytest.fixture(params=[name for name in CONTAMINATIONS if name != "outcome"])
def question(request):
    return small_question(contamination=CONTAMINATIONS[request.param](), class_weight=(0.7, 1.6))


def point(question, offset, inserted):
    inputs = question.mean_input + offset * np.array([0.6, 0, 0.8])
    return Point(inputs, question.space.embed(inputs), 1, inserted)


def typical(question):
    """Two bad rows of the kind that the contamination's effect describes."""
    kind = question.contamination
    change = point(question, 1.0, kind.inserts) if kind.effect.adds_point else kind.edit
    return Corruption().adding(ROWS, change)


def test_the_effect_is_what_bad_rows_do_to_the_objective(question):
    problem, effect, loss = question.problem, question.contamination.effect, FORMULAS["logistic"]
    theta, corruption = np.array([0.2, -0.5, 0.3, 0.9]), typical(question)
    margins, positive = problem.margins(theta)[ROWS], problem.signs[ROWS] > 0
    own, other = np.where(positive, 1.6, 0.7), np.where(positive, 0.7, 1.6)
    change = (effect.keeps - 1) * own @ loss(margins) + effect.flips * other @ loss(-margins)
    for new in corruption.points:
        change += 2 * 1.6 * loss(theta[0] + new.features @ theta[1:])
    assert corruption.permitted(question)
    assert corruption.applied(question).objective(theta) == pytest.approx(
        problem.objective(theta) + change / problem.n_rows
    )


def test_c_stays_and_the_clean_rows_are_untouched(question):
    before, corruption = question.problem.features.copy(), typical(question)
    question.problem.features.flags.writeable = False
    for problem in (corruption.applied(question), corruption.as_trained(question)):
        assert solve(problem).theta == pytest.approx(logistic_refit(question, corruption), abs=1e-6)
    assert np.array_equal(before, question.problem.features)


def test_it_permits_nothing_that_its_effect_does_not_cover(question):
    effect = question.contamination.effect
    replaces = effect.adds_point and not effect.keeps
    covered = [
        (Edit.FLIP, effect.flips or replaces),
        (Edit.DROP, not (effect.keeps or effect.flips or effect.adds_point)),
        (point(question, 1.0, False), replaces),
        (point(question, 1.0, True), effect.adds_point and effect.keeps),
        (point(question, 1e3, effect.keeps), effect.adds_point and question.radius > 1e3),
    ]
    for change, expected in covered:
        assert Corruption().adding(ROWS, change).permitted(question) == expected
    twice = typical(question)
    assert not replace(twice, rows=np.array([3, 3])).permitted(question)


def test_its_witness_is_permitted_and_breaks_scikit_learn(question):
    bracket = find_bracket(question, gap_of(question, Budget()), Budget("quick"))
    corruption = bracket.witness.corruption
    assert corruption.permitted(question) and bracket.rows_lower <= len(corruption)
    assert logistic_refit(question, corruption)[1:] @ question.fit.beta <= 0


@cache
def question_for(name):
    """One of which that argument alone proves something: under flips, or a regression's drops."""
    if name in OF_REGRESSIONS:
        treated = 1.0 * (np.arange(80) % 3 == 0)
        outcomes = 2 * treated + np.random.default_rng(0).normal(size=80)
        return asked(replace(panel(0, n=80), features=treated[:, None], outcomes=outcomes))
    if name in ("softmax_region", "pair_gaps", "sides"):
        labels = np.arange(90) % 3
        rows = 4 * np.eye(3)[labels, :2] + np.random.default_rng(0).normal(size=(90, 2))
        loss = LOSSES["square" if name == "sides" else "logistic"]
        fitted = fit_model(
            rows, labels, ModelSpec(loss, (0.3,), class_weight=(1, 1, 1), n_classes=3), QUICK
        )
        return replace(question_of(fitted), contamination=LabelFlip())
    if name == "boxes":
        spec = ModelSpec(LOSSES["sigmoid"], (0.01,))
        fitted = fit_model(*two_clouds(0, n=80, distance=1.5), spec, QUICK)
        return replace(question_of(fitted), contamination=LabelFlip())
    if ARGUMENTS[name].counts_only:
        question = small_question("logistic", 0.3, n=80)
        metric = accuracy_nearby(question) if name == "mixes" else training_accuracy(question)
        return question.about(NoWorseThan(metric, 0.2))
    return small_question("logistic", 0.3, n=80)


def bound_by(name, question):
    gap = None if question.boundary is None or name in OF_REGRESSIONS else gap_of(question, QUICK)
    with searching_only(name):
        return lower_bound(question, gap, 2 if name == "refits" else 80, QUICK)


def grounds_by(name, question, rows):
    with searching_only(name):
        return find_grounds(question, rows, QUICK, 1, lambda *_: None).grounds


class Silent(Contamination):
    name, edit = "silent", Edit.FLIP


class Lookalike(LabelFlip):
    name = "lookalike"


@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_kind_that_states_no_effect_of_its_own_proves_nothing(name):
    stated = question_for(name)
    bound = bound_by(name, stated)
    assert bound.rows_lower > 1 and [each.method for each in bound.grounds] == [name]
    for kind in (Silent, Lookalike):
        question = replace(stated, contamination=kind())
        assert f"Nothing is proved under `{kind.name}`" in obstacle(question)
        assert bound_by(name, question) == LowerBound() and not grounds_by(name, question, 1)
        with pytest.raises(InvalidProof, match="Nothing is proved"):
            checked_limits(question, 1, bound.grounds, refitter(stated))


@pytest.mark.parametrize(
    ("parent", "other"),
    [
        (LabelFlip, Drop),
        (Drop, LabelFlip),
        (Bounded, LabelFlip),
        (Bounded, Insert),
        (Insert, Bounded),
    ],
)
def test_a_kind_cannot_state_the_effect_of_one_that_resembles_it(parent, other):
    with pytest.raises(TypeError, match="what its effect leaves out"):
        type("Mistaken", (parent,), {"effect": other.effect})


class EveryTenthRow(LabelFlip):
    name, effect = "every_tenth_row", LabelFlip.effect

    def suspects(self, every_row):
        return replace(every_row, trusted=np.arange(len(every_row.row_copies)) % 10 > 0)


def test_a_witness_takes_no_trusted_row():
    question = replace(small_question(n=200), contamination=EveryTenthRow()).about(Angle(3))
    assert not Corruption().adding(np.array([10, 11]), Edit.FLIP).permitted(question)
    bracket = find_bracket(question, None, Budget("quick"))
    rows = bracket.witness.corruption.rows
    assert 0 < bracket.rows_lower <= len(rows) and not (rows % 10).any()
    assert question.broken(question.problem, logistic_refit(question, bracket.witness.corruption))


def refits_of_every_tenth_row(question, rows):
    suspects, refit = range(0, question.problem.n_rows, 10), refitter(question)
    flips = [*itertools.product(suspects, range(1, question.problem.n_classes))]
    sets = (chosen for size in range(rows + 1) for chosen in itertools.combinations(flips, size))
    for chosen in sets:
        places, steps = np.array(chosen, int).reshape(-1, 2).T
        if len({*places}) == len(places):
            yield refit(Corruption().adding(places, Edit.FLIP, steps=steps).applied(question)).theta


@pytest.mark.parametrize("name", OF_REGRESSIONS)
def test_trusted_rows_tighten_a_regressions_limits_and_every_refit_stays_within(name):
    anywhere = question_for(name)
    narrowed = replace(anywhere, contamination=Drop(trusted=np.arange(80) % 10 > 0))
    loose, tight = (
        checked_limits(each, 2, grounds_by(name, each, 2), refitter(each)).least(each.probes)[0]
        for each in (anywhere, narrowed)
    )
    pairs = itertools.combinations(range(0, 80, 10), 2)
    assert loose < tight <= min(least_squares_without(anywhere.problem, [*p])[0] for p in pairs)


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in ARGUMENTS
        if name not in ("boxes", "plane", "regret", "mixes", *OF_REGRESSIONS)
    ],
)
def test_trusted_rows_tighten_the_limits_and_every_refit_stays_within(name):
    anywhere, rows = question_for(name), 1 if name == "refits" else 2
    narrowed = replace(anywhere, contamination=EveryTenthRow())
    # The pairs' gaps bound nothing else, and are searched for in brackets only.
    probes = anywhere.directions if name == "pair_gaps" else coefficient_probes(anywhere)
    grounds = bound_by(name, anywhere).grounds if name == "pair_gaps" else None
    loose, tight = (
        checked_limits(each, rows, grounds or grounds_by(name, each, rows), refitter(each)).least(
            probes
        )
        for each in (anywhere, narrowed)
    )
    reached = probes.at_each(np.array([*refits_of_every_tenth_row(narrowed, rows)])).min(axis=0)
    # A batch encloses its fits more closely than the solver reaches them.
    assert np.all(tight <= reached + 1e-8 * (name == "refits")) and np.isfinite(tight).all()
    # No question has tightened a cover, so it is still its first cell.
    assert name == "cover" or tight.sum() > loose.sum()


def test_boxes_count_only_the_rows_that_can_go_bad():
    anywhere = question_for("boxes")
    narrowed, bound = replace(anywhere, contamination=EveryTenthRow()), bound_by("boxes", anywhere)
    rows = anywhere.most_provable - 1
    proved = [
        checked_limits(each, rows, bound.grounds, None).stays_positive(each.probes)
        for each in (anywhere, narrowed)
    ]
    assert proved == [False, True]
    every_suspect = Corruption().adding(np.arange(0, 80, 10), Edit.FLIP).applied(narrowed)
    assert not narrowed.broken(every_suspect, minimum(every_suspect, QUICK).theta)


def test_trusting_rows_does_not_limit_how_many_are_inserted():
    class Beside(Insert):
        effect, suspects = Insert.effect, EveryTenthRow.suspects

    assert small_question(contamination=Beside()).suspects.counts.all()


@pytest.mark.parametrize("seed", range(6))
def test_the_sums_over_suspects_are_those_of_the_best_sets(seed):
    rng = np.random.default_rng(seed)
    copies, trusted = rng.integers(1, 2 + seed % 2 * 2, 6), rng.random(6) < 0.3
    suspects, gains = Suspects(copies, bool(seed % 2), trusted), rng.normal(size=6)
    exposed, among = np.repeat(np.arange(6), copies * ~trusted), rng.random(6) < 0.7
    for m in range(5):
        sets = [[*one] for size in range(m + 1) for one in itertools.combinations(exposed, size)]
        assert suspects.worst_sum(gains, m) == pytest.approx(max(gains[s].sum() for s in sets))
        values = np.abs(gains) * among
        left = min(values @ copies - values[s].sum() for s in sets)
        assert suspects.least_left(np.abs(gains), m, among) == pytest.approx(left)
