"""Witnesses, brackets and gates with trusted rows and whole groups, against scikit-learn."""

import itertools

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, precision_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import breakdown
from breakdown.jobs.kinds.breakdown import run_gate
from breakdown.proof.changes import Edit
from breakdown.proof.contamination import LabelFlip
from breakdown.proof.corruption import Corruption
from breakdown.verification import NOT_CHECKED, Rejected, verify
from tests.maths.questions import small_question
from tests.named.test_named_answers import evidence_of

SPEC = {"loss": "logistic", "C": 0.5, "standardize": False}
SIZES = [2, 3, 4, 6, 8, 11, 14, 22]
SITES = np.repeat([*"abcdefgh"], SIZES)
FEW = np.arange(len(SITES)) % 7 == 0
MOST = np.arange(len(SITES)) % 5 > 0


def table(seed=0, classes=2):
    """Each site has its own centre, so that sites differ in what they do to the fit."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(len(SITES), 3)) + np.repeat(rng.normal(0, 0.7, (8, 3)), SIZES, axis=0)
    latent = X @ [1, -0.7, 0.3] + rng.normal(0, 0.7, len(X))
    return X, np.argsort(np.argsort(latent)) * classes // len(X)


def refit(X, y, weights=None):
    return LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-10).fit(X, y, weights)


def edited(X, y, bad, threat):
    return refit(X[~bad], y[~bad]) if threat == "drop" else refit(X, np.where(bad, 1 - y, y))


def every_set(units, suspect, size):
    for chosen in itertools.combinations(np.unique(units[suspect]), size):
        yield np.isin(units, chosen) & suspect


def applied(X, y, witness):
    X, y = sparse.csr_array(X).toarray(), y.copy()
    for one in witness.replacements:
        y[one.row_indices] = int(one.label)
        if one.features is not None:
            X[one.row_indices] = one.features
    return tuple(np.delete(each, witness.dropped_row_indices, axis=0) for each in (X, y))


def rows_in(witness):
    changed = [row for one in witness.replacements for row in one.row_indices]
    return sorted(changed + witness.dropped_row_indices)


def assert_whole_groups(witness, suspect=True):
    assert rows_in(witness) == np.flatnonzero(np.isin(SITES, witness.groups) & suspect).tolist()


def assert_verifies(result):
    lines = verify(evidence_of(result), run_gate)
    assert not [line for line in lines if line.startswith(NOT_CHECKED)]


def audit(X, y, threat, model=SPEC, by="group", **fields):
    threat = {"type": threat, "by": by} if isinstance(threat, str) else threat
    return breakdown.audit(model, X, y, threat, groups=SITES, effort="quick", **fields)


def falls_by(drop, metric="accuracy"):
    return {"type": "metric", "metric": metric, "max_drop": drop}


def test_only_whole_groups_of_suspect_rows_are_permitted():
    threat = LabelFlip(trusted=np.arange(40) % 4 == 0, groups=np.arange(40) // 8)
    question = small_question(contamination=threat)

    def flips(*rows):
        return Corruption.on(question).adding(np.array(rows), Edit.FLIP)

    assert flips(1, 2, 3, 5, 6, 7).permitted(question) and len(flips(1, 2, 3, 5, 6, 7)) == 1
    assert not flips(1, 2, 3, 5, 6).permitted(question)
    assert not flips(*range(8)).permitted(question)


@pytest.mark.parametrize(
    ("threat", "by", "classes"),
    [
        ("label_flip", "group", 2),
        ("drop", "group", 2),
        ("drop", "group", 3),
        ("label_flip", None, 2),
    ],
)
def test_the_attacks_find_the_worst_of_all_sets(threat, by, classes):
    (X, y), suspect = table(1, classes), MOST if by else FEW
    units = SITES if by else np.arange(len(y))
    sets = [bad for size in range(3) for bad in every_set(units, suspect, size)]
    worst = min(edited(X, y, bad, threat).score(X, y) for bad in sets)
    fields = {"groups": SITES, "suspect": suspect, "draws": 0, "prove": False}
    result = breakdown.guarantee(SPEC, X, y, 2, contamination={"type": threat, "by": by}, **fields)
    assert result.metrics.accuracy.shown == pytest.approx(worst)
    assert refit(*applied(X, y, result.witness)).score(X, y) == pytest.approx(worst)
    assert suspect[rows_in(result.witness)].all()


@pytest.mark.parametrize(("threat", "drop"), [("label_flip", 0.3), ("drop", 0.02)])
def test_a_bracket_counts_the_fewest_groups(threat, drop):
    X, y = table()
    limit = refit(X, y).score(X, y) - drop

    def breaks(size):
        sets = every_set(SITES, MOST, size)
        return any(edited(X, y, bad, threat).score(X, y) < limit for bad in sets)

    fewest = next(filter(breaks, range(1, 9)))
    result = audit(X, y, threat, criterion=falls_by(drop), suspect=MOST)
    assert 1 <= result.rows_lower <= fewest == result.rows_upper == len(result.witness.groups)
    assert (result.n_groups, result.n_suspect_rows) == (8, MOST.sum())
    assert result.fraction_upper == fewest / 8
    assert_whole_groups(result.witness, MOST)
    assert_verifies(result)


@pytest.mark.parametrize(
    ("criterion", "goodness"),
    [
        (falls_by(0.1, "roc_auc"), roc_auc_score),
        (falls_by(0.1, "precision"), lambda y, chances: precision_score(y, chances > 0.3)),
        ({"type": "metric", "metric": "log_loss", "max_rise": 0.1}, lambda *each: -log_loss(*each)),
    ],
)
def test_each_metric_finds_the_fewest_groups_under_a_threshold(criterion, goodness):
    X, y = table()

    def breaks(bad):
        before, after = (m.predict_proba(X)[:, 1] for m in (clean, edited(X, y, bad, "label_flip")))
        return goodness(y, after) < goodness(y, before) - 0.1

    clean, model = refit(X, y), SPEC | {"threshold": 0.3}
    fewest = next(size for size in range(1, 9) if any(map(breaks, every_set(SITES, MOST, size))))
    result = audit(X, y, "label_flip", model, criterion=criterion, suspect=MOST, prove=False)
    assert result.rows_upper == fewest and breaks(np.isin(SITES, result.witness.groups) & MOST)


@pytest.mark.parametrize("threat", ["label_flip", "bounded", "arbitrary"])
@pytest.mark.parametrize("form", ["dense", "sparse", "classes", "pipeline"])
def test_a_witness_of_groups_breaks_scikit_learns_model(threat, form):
    X, y = table(classes=3 if form == "classes" else 2)
    own = LogisticRegression(C=0.5, tol=1e-10, max_iter=10_000)
    own = make_pipeline(StandardScaler(), own) if form == "pipeline" else own
    given, model = (
        sparse.csr_array(X) if form == "sparse" else X,
        own if form == "pipeline" else SPEC,
    )
    result = audit(given, y, threat, model, criterion=falls_by(0.25), suspect=MOST, prove=False)
    limit = own.fit(X, y).score(X, y) - 0.25
    assert own.fit(*applied(X, y, result.witness)).score(X, y) < limit
    assert result.rows_upper == len(result.witness.groups) <= 3
    assert_whole_groups(result.witness, MOST)


def test_every_copy_of_a_groups_counted_rows_goes_bad():
    (X, y), counts = table(), 1 + np.arange(len(SITES)) % 3 * 400_000
    result = audit(X, y, "label_flip", counts=counts, prove=False)
    assert_whole_groups(result.witness)
    assert all(
        one.counts == counts[one.row_indices].tolist() for one in result.witness.replacements
    )
    turned = refit(*applied(X, y, result.witness), counts)
    assert turned.coef_[0] @ refit(X, y, counts).coef_[0] < 0
    assert result.paper_lower_bound is None and result.rows_estimate is None
    assert_verifies(result)


@pytest.mark.parametrize("threat", ["label_flip", "drop", "bounded", "arbitrary"])
@pytest.mark.parametrize("model", [SPEC, SPEC | {"loss": "sigmoid"}, {"regularization": 0}])
def test_a_turn_takes_only_rows_of_the_suspect_class(threat, model):
    (X, y), model = table(), {"loss": "logistic", "standardize": False} | model
    result = audit(X, y, {"type": threat, "from_class": 1}, model, prove=False)
    assert y[rows_in(result.witness)].all() and result.rows_estimate is None


def test_a_gate_that_fails_on_any_rows_passes_once_most_are_trusted():
    (X, y), gate = table(), {"criterion": falls_by(0.15), "tolerate": 0.2, "by": None}
    suspect = np.arange(len(y)) < 4
    assert audit(X, y, "label_flip", **gate).verdict == "fail"
    result = audit(X, y, "label_flip", suspect=suspect, **gate)
    assert (result.verdict, result.rows_tolerated, result.rows_upper) == ("pass", 4, None)
    assert "no set of" in result.summary and "more than can go bad" in result.verdict_reason
    sets = (bad for size in range(5) for bad in every_set(np.arange(len(y)), suspect, size))
    limit = refit(X, y).score(X, y) - 0.15
    assert all(edited(X, y, bad, "label_flip").score(X, y) >= limit for bad in sets)
    assert_verifies(result)


def test_a_default_gates_harm_is_of_whole_groups():
    X, y = table()
    result = audit(X, y, "label_flip", tolerate=0.125, suspect=MOST)
    assert result.rows_tolerated == 1 and result.harm
    for harm in result.harm:
        assert len(harm.bad_rows.groups) <= 1
        assert_whole_groups(harm.bad_rows, MOST)
    assert_verifies(result)


def test_a_recommendation_that_changes_the_threat_keeps_its_suspects():
    X, y = table()
    threat = {"type": "arbitrary", "by": "group", "from_class": "1"}
    threats = [idea.request.contamination for idea in audit(X, y, threat).recommendations]
    assert {each.type for each in threats} == {"arbitrary", "bounded", "label_flip"}
    assert {(each.by, each.from_class) for each in threats} == {("group", "1")}


def test_verify_rejects_a_trusted_row_a_part_of_a_group_and_other_groups():
    X, y = table()
    result = audit(X, y, "label_flip", criterion=falls_by(0.3), suspect=MOST)

    def rejects(reason, change):
        evidence = evidence_of(result)
        witness = evidence.result.witness
        change(witness, max(witness.replacements, key=lambda one: one.count))
        with pytest.raises(Rejected, match=reason):
            list(verify(evidence))

    def with_trusted_row(_, flips):
        row = int(np.flatnonzero(~MOST & (y != int(flips.label)))[0])
        flips.row_indices = sorted([*flips.row_indices, row])

    rejects("trusted", with_trusted_row)
    rejects("part of the group", lambda _, flips: flips.row_indices.pop())
    rejects("other `groups`", lambda witness, _: witness.groups.pop())


@pytest.mark.parametrize(("threat", "classes"), [("drop", 2), ("bounded", 2), ("label_flip", 3)])
def test_the_maxbias_curve_counts_groups(threat, classes):
    X, y = table(classes=classes)
    threat = {"type": threat, "by": "group"}
    result = breakdown.influence(SPEC, X, y, contamination=threat, groups=SITES, effort="quick")
    assert result.n_groups == 8 and result.maxbias[1].angle_degrees > 0
    for point in result.maxbias:
        assert len(point.bad_rows.groups) <= point.rows == point.fraction * 8 <= 8
        assert_whole_groups(point.bad_rows)


def test_harden_counts_groups_and_no_more_than_can_go_bad():
    (X, y), suspect = table(), np.isin(SITES, ["a", "b"])
    threat, fields = {"type": "label_flip", "by": "group"}, {"losses": ["logistic"], "rhos": [1]}
    fields |= {"groups": SITES, "suspect": suspect, "effort": "quick"}
    result = breakdown.harden(SPEC, X, y, 0.5, threat, falls_by(0.15), **fields)
    assert (result.verdict, result.rows_tolerated) == ("pass", 2)
    assert (result.n_groups, result.n_suspect_rows) == (8, 5)
    chosen = clone(result.estimator)
    limit = chosen.fit(X, y).score(X, y) - 0.15
    for bad in (*every_set(SITES, suspect, 1), suspect):
        assert chosen.fit(X, np.where(bad, 1 - y, y)).score(X, y) >= limit
    assert_verifies(result)


@pytest.mark.parametrize("by", [None, "group"])
def test_a_witness_that_the_real_training_survives_grows_among_the_suspects(by):
    (X, y), model = table(), SPEC | {"class_weight": "balanced"}
    criterion = falls_by(0.3, "recall")
    result = audit(X, y, "label_flip", model, by, criterion=criterion, suspect=MOST, prove=False)
    stand_in = evidence_of(result).certificate.stand_in
    assert stand_in.rows_upper < result.rows_upper and MOST[rows_in(result.witness)].all()
    own = LogisticRegression(C=0.5, class_weight="balanced", tol=1e-10)
    limit = own.fit(X, y).predict(X[y == 1]).mean() - 0.3
    assert own.fit(*applied(X, y, result.witness)).predict(X[y == 1]).mean() < limit
    assert_verifies(result)
