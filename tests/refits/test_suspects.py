"""Random draws, the search by refits and `pab` keep to the suspect rows, and take groups whole."""

from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import breakdown
from breakdown.api_schemas.contamination import Contamination
from breakdown.data.suspects import allowed_count
from breakdown.data.table import Groups, table_from_arrays
from breakdown.data.weights import weighted
from breakdown.estimators.inputs import InputError
from breakdown.results.retraining.bad_sets import BadSets

SIZES = [20, 3, 9, 14, 6, 8]
N, SITE = sum(SIZES), np.random.default_rng(0).permutation(np.repeat([*"abcdef"], SIZES))
X = np.random.default_rng(1).normal(size=(N, 2))
NOISY = X[:, 0] + 0.5 * np.random.default_rng(2).normal(size=N)
Y, THREE = (NOISY > 0).astype(int), np.digitize(NOISY, [-0.5, 0.5])
ONLY = {"column": "group", "values": ["b", "c", "e"]}
QUICK = {"groups": SITE, "effort": "quick", "draws": 3}


def changed(bad):
    return sorted(
        [*bad.dropped_row_indices, *(at for one in bad.replacements for at in one.row_indices)]
    )


def sets_of(counts=None, **threat):
    table = table_from_arrays(X, Y)
    table = table if counts is None else weighted(table, counts, "n", are_counts=True)
    names, codes = np.unique(SITE, return_inverse=True)
    table = table.with_groups([Groups("group", names.tolist(), codes)])
    return BadSets(table, TypeAdapter(Contamination).validate_python(threat), np.ones(2))


def test_draws_fall_evenly_on_suspect_rows_and_on_groups_of_any_size():
    rng, suspect = np.random.default_rng(0), np.isin(SITE, ONLY["values"]) & (Y == 1)
    sets = sets_of(type="label_flip", only=ONLY, from_class=1)
    hits = Counter(at for _ in range(600) for at in changed(sets.at_random(2, rng)))
    assert sorted(hits) == np.flatnonzero(suspect).tolist()
    assert [*hits.values()] == pytest.approx([1200 / suspect.sum()] * len(hits), rel=0.3)
    assert changed(sets.at_random(N, rng)) == sorted(hits)
    sets = sets_of(type="drop", by="group")
    hits = Counter(name for _ in range(600) for name in sets.at_random(2, rng).groups)
    assert [*hits.values()] == pytest.approx([200] * 6, rel=0.2)


@pytest.mark.parametrize("most", [3, 3000])
@pytest.mark.parametrize("kind", ["label_flip", "drop", "bounded"])
def test_a_drawn_group_takes_every_copy_of_its_suspects(kind, most):
    counts = np.random.default_rng(0).integers(1, most, N).astype(float)
    sets = sets_of(counts, type=kind, by="group", from_class=0)
    bad = sets.at_random(2, np.random.default_rng(0))
    assert bad.size == counts[np.isin(SITE, bad.groups) & (Y == 0)].sum()
    assert allowed_count(sets.threat, sets.table, bad) == len(bad.groups) == 2


@pytest.mark.parametrize("kind", ["label_flip", "drop"])
def test_the_search_finds_the_worst_of_a_few_groups(kind):
    def accuracy(names):
        bad = np.isin(SITE, names)
        rows = (X, Y ^ bad) if kind == "label_flip" else (X[~bad], Y[~bad])
        return GaussianNB().fit(*rows).score(X, Y)

    threat = {"type": kind, "by": "group"}
    result = breakdown.guarantee(GaussianNB(), X, Y, rows=2, contamination=threat, **QUICK)
    worst = min(accuracy(each) for size in (0, 1, 2) for each in combinations("abcdef", size))
    assert result.metrics.accuracy.shown == pytest.approx(worst)
    assert accuracy(result.witness.groups or []) == pytest.approx(worst)
    assert (result.n_groups, result.n_rows, result.random.rows) == (6, N, 2)


@pytest.mark.parametrize(
    ("y", "threat"),
    [
        (Y, {"type": "label_flip", "only": ONLY}),
        (Y, {"type": "arbitrary", "only": ONLY, "by": "group"}),
        (Y, {"type": "bounded", "from_class": 1}),
        (THREE, {"type": "label_flip", "by": "group"}),
        (THREE, {"type": "drop", "by": "group", "from_class": 1}),
    ],
)
def test_a_brackets_witness_is_of_suspects(y, threat):
    criterion = {"type": "metric", "metric": "accuracy", "max_drop": 0.02}
    result = breakdown.audit(GaussianNB(), X, y, threat, criterion, **QUICK)
    suspect = np.isin(SITE, ONLY["values"]) if "only" in threat else np.ones(N, bool)
    suspect &= y == threat.get("from_class", y)
    rows, groups = changed(result.witness), result.witness.groups
    assert suspect[rows].all() and result.n_suspect_rows == (suspect.sum() % N or None)
    if "by" in threat:
        assert rows == np.flatnonzero(suspect & np.isin(SITE, groups)).tolist()
        assert (result.rows_upper, result.fraction_upper) == (len(groups), len(groups) / 6)
    else:
        assert groups is None and result.rows_upper == len(rows)


class Noting(GaussianNB):
    """It notes which rows of X have another label than the clean one."""

    flips = []  # noqa: RUF012

    def fit(self, rows, y):
        places = pd.Index(X[:, 0]).get_indexer(rows[:, 0])
        self.flips.append((places, places[y != Y[places]]))
        return super().fit(rows, y)


@pytest.mark.parametrize("kind", ["label_flip", "adversarial"])
def test_pab_takes_whole_groups_of_a_replications_own_suspects(kind):
    Noting.flips.clear()
    perturbation, suspect = {"type": kind, "levels": [0, 2], "by": "group"}, X[:, 1] > -0.5
    fields = {"groups": SITE, "suspect": suspect, "replications": 1, "train_per_class": 20}
    breakdown.pab(Noting(), X, Y, perturbation=perturbation, **fields)
    for trained, flipped in Noting.flips:
        due = trained[suspect[trained] & np.isin(SITE[trained], SITE[flipped])]
        assert flipped.tolist() == due.tolist()
    assert max(len({*SITE[flipped]}) for _, flipped in Noting.flips) == 2


@pytest.mark.parametrize("model", [{"loss": "logistic", "C": 1}, LogisticRegression(tol=1e-8)])
def test_pab_flips_every_suspect_once_the_level_passes_their_number(model):
    suspect = np.isin(SITE, ONLY["values"]) & (Y == 1)
    perturbation = {"type": "label_flip", "levels": [30], "only": ONLY, "from_class": 1}
    model = model | {"standardize": False} if isinstance(model, dict) else clone(model)
    fields = {"groups": SITE, "whole_table": True, "replications": 2}
    (curve,) = breakdown.pab(model, X, Y, perturbation=perturbation, **fields).curves
    refit = LogisticRegression(tol=1e-8).fit(X, Y ^ suspect)
    assert curve.points[0].test_error == pytest.approx(1 - refit.score(X, Y))


@pytest.mark.parametrize(
    ("perturbation", "words"),
    [
        ({"type": "label_flip", "by": "group", "levels": [7]}, "7 groups"),
        ({"type": "adversarial", "contamination": "insert", "by": "group"}, "inserted row"),
        ({"type": "adversarial", "contamination": {"type": "drop", "by": "site"}}, "'site'"),
        ({"type": "adversarial", "contamination": {"type": "bounded", "radius": 2}}, "radius"),
    ],
)
def test_pab_refuses_what_it_cannot_honour(perturbation, words):
    with pytest.raises(InputError, match=words):
        breakdown.pab(GaussianNB(), X, Y, groups=SITE, perturbation={"levels": [1]} | perturbation)


def test_pab_counts_a_table_with_one_class_left_as_broken():
    perturbation = {"type": "label_flip", "levels": [5], "from_class": 1}
    fields = {"perturbation": perturbation, "train_per_class": 5, "replications": 4}
    result = breakdown.pab({"loss": "logistic", "C": 1}, X, Y, **fields)
    assert result.curves[0].points[0].pab == 1
    assert "training_failed" in [each.code for each in result.warnings]
