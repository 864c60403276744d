"""The sign of one class's coefficient, and shards and weights, for several classes."""

from itertools import combinations, count, product

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, RidgeClassifier

import breakdown
from breakdown.service.cli import main
from breakdown.verification import NOT_CHECKED, Rejected, verify
from tests.classes.jobs import FLIPS, clouds, evidence_of

X, Y = clouds()
SMALL = clouds((4, 4, 4))
STRENGTH = 0.5
LOSSES = ["logistic", "square"]
QUICK = {"effort": "quick"}


def spec(loss):
    return {"loss": loss, "regularization": STRENGTH, "standardize": False}


def peer(loss, total):
    if loss == "square":
        return RidgeClassifier(alpha=STRENGTH * total)
    return LogisticRegression(C=1 / (2 * STRENGTH * total), solver="newton-cholesky", tol=1e-10)


def sign_of(feature, whose):
    return {"type": "sign", "feature": feature, "class_value": whose}


def flipped(labels, bad_rows):
    labels = labels.copy()
    for flips in bad_rows.replacements:
        labels[flips.row_indices] = flips.label
    return labels


def every_flip(labels, size):
    for rows in combinations(range(len(labels)), size):
        for new in product(*({*"abc"} - {labels[row]} for row in rows)):
            changed = labels.copy()
            changed[[*rows]] = new
            yield changed


@pytest.mark.parametrize("loss", LOSSES)
def test_a_signs_bracket_holds_the_answer_of_every_refit(loss):
    (rows, labels), model = SMALL, peer(loss, 12)
    evidence = evidence_of("breakdown", spec(loss), SMALL, criterion=sign_of("x2", "c"), **FLIPS)
    result, clean = evidence.result, model.fit(rows, labels).coef_[2, 1]

    def changes(labels):
        return model.fit(rows, labels).coef_[2, 1] * clean <= 0

    fewest = next(size for size in count(1) if any(map(changes, every_flip(labels, size))))
    assert 1 < result.rows_lower <= fewest == result.rows_upper
    assert changes(flipped(labels, result.witness))
    assert result.criterion_values.clean == pytest.approx(clean, rel=1e-6)
    assert result.criterion_values.shown == pytest.approx(model.coef_[2, 1], abs=1e-6)
    assert "sign of 'x2' for the class 'c'" in result.summary
    assert not any(line.startswith(NOT_CHECKED) for line in verify(evidence))


@pytest.mark.parametrize("loss", LOSSES)
def test_one_classs_proof_does_not_pass_for_anothers(loss):
    evidence = evidence_of("breakdown", spec(loss), criterion=sign_of("x1", "a"), **FLIPS)
    assert evidence.result.rows_lower > 3
    assert any(line.startswith("The proof holds") for line in verify(evidence))
    evidence.request.criterion.class_value = evidence.certificate.criterion.class_value = "b"
    with pytest.raises(Rejected):
        [*verify(evidence)]


@pytest.mark.parametrize("loss", LOSSES)
def test_a_witness_changes_the_sign_in_the_users_own_estimator(loss):
    numbers = np.searchsorted(["a", "b", "c"], Y) + 5
    model = peer(loss, len(Y)).fit(X, numbers)
    result = breakdown.audit(model, X, numbers, criterion=sign_of("x1", 6), **QUICK)
    rows, before = result.to_frame(), model.coef_[1, 1]
    numbers[rows["row_index"]] = rows["new_label"]
    assert model.fit(X, numbers).coef_[1, 1] * before < 0
    assert 1 < result.rows_lower <= result.rows_upper
    assert "coefficient of x1 for class 6" in result.report()


def test_harden_and_pab_watch_the_classs_own_coefficient():
    sign, model = sign_of("x1", "b"), peer("logistic", len(Y))
    result = breakdown.harden(
        model, X, Y, criterion=sign, tolerate=0.04, losses=["logistic"], **QUICK
    )
    again = breakdown.audit(result.estimator, X, Y, criterion=sign, tolerate=0.04, **QUICK)
    assert again.verdict == "pass"
    assert "coefficient of x1 for class b" in result.report()

    attack = {"perturbation": {"type": "adversarial", "levels": [0, 3]}, "whole_table": True}
    for each in (spec("logistic"), model):
        weak, strong = (
            breakdown.pab(each, X, Y, criterion=sign_of(*of), replications=1, **attack)
            for of in (("x1", "a"), ("x0", "a"))
        )
        assert [point.pab for point in weak.curves[0].points] == [0, 1]
        assert [point.pab for point in strong.curves[0].points] == [0, 0]
    assert "changes the sign of 'x1' for the class 'a'" in weak.summary
    assert "coefficient of x1 for class a" in weak.report()


def test_what_is_recommended_after_one_far_row_asks_about_the_same_sign():
    asked = {"criterion": sign_of("x1", "a"), "contamination": {"type": "arbitrary"}}
    evidence = evidence_of("breakdown", spec("logistic"), **asked)
    assert evidence.result.rows_upper == 1
    assert [*verify(evidence)][-1].startswith("Every number")
    ideas = [idea.request for idea in evidence.result.recommendations]
    assert {idea.criterion.class_value for idea in ideas} == {"a"}
    within_range = next(idea for idea in ideas if idea.contamination.type == "bounded")
    asked |= {"contamination": within_range.contamination}
    assert evidence_of("breakdown", spec("logistic"), **asked).result.rows_lower > 1


def test_the_command_takes_the_class_of_a_sign(service_url, tmp_path, capsys):
    lines = [",".join(map(str, [*row, label])) for row, label in zip(X, Y, strict=True)]
    (table := tmp_path / "table.csv").write_text("\n".join(["u,v,w,y", *lines]))
    command = ["audit", str(table), "--url", service_url, "--label", "y", "--effort", "quick"]
    command += ["--loss", "logistic", "--C", "1", "--contamination", "label_flip", "--sign", "v"]
    command += ["--tolerate", "10%", "--report", str(tmp_path / "report.html")]
    assert main(command) == 2
    assert "needs --class-value" in capsys.readouterr().err
    assert main([*command, "--class-value", "a"]) == 1
    assert "'v' for the class 'a'" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("loss", LOSSES)
def test_a_sharded_guarantee_holds_for_every_flip_and_is_verified(loss):
    evidence = evidence_of("guarantee", spec(loss), rows=1, shards=3, **FLIPS)
    result, model = evidence.result, peer(loss, len(Y))
    assert evidence.request.shard_count() == 3
    assert not any(line.startswith(NOT_CHECKED) for line in verify(evidence))
    fits = [(model.fit(X, new).coef_.ravel(), model.score(X, Y)) for new in every_flip(Y, 1)]
    coefficients, accuracies = map(np.array, zip(*fits, strict=True))
    accuracy = result.metrics.accuracy
    assert 0.5 < accuracy.proved <= round(accuracies.min(), 11) <= accuracy.shown
    for own, values in zip(result.coefficients, coefficients.T, strict=True):
        assert own.proved_low - 1e-7 <= values.min() <= own.shown_low + 1e-7
        assert own.shown_high - 1e-7 <= values.max() <= own.proved_high + 1e-7


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("name", "weights"),
    [
        ("sample_weight", np.linspace(0.3, 1.9, len(Y))),
        ("counts", 1 + np.arange(len(Y)) % 3),
        ("counts", 400 + 100 * (np.arange(len(Y)) % 3)),
    ],
)
def test_weights_and_counts_reach_the_fit_and_the_witness(loss, name, weights):
    asked, model = {name: weights, **QUICK}, peer(loss, weights.sum())
    result = breakdown.audit(spec(loss), X, Y, criterion=sign_of("x1", "b"), **asked)
    clean = model.fit(X, Y, sample_weight=weights).coef_
    assert np.array(result.fit.class_coefficients) == pytest.approx(clean, abs=1e-6)

    def refitted(result):
        rows = result.to_frame()
        at, left = rows["row_index"].to_numpy(), 1.0 * weights
        moved = rows["count"].to_numpy() if name == "counts" else weights[at]
        np.subtract.at(left, at, moved)
        return model.fit(np.vstack([X, X[at]]), [*Y, *rows["new_label"]], np.append(left, moved))

    assert refitted(result).coef_[1, 1] * clean[1, 1] < 0
    assert 1 < result.rows_lower <= result.rows_upper
    limits = breakdown.guarantee(spec(loss), X, Y, rows=result.rows_lower // 2, shards=2, **asked)
    worst = refitted(limits)
    assert limits.metrics.accuracy.shown == pytest.approx(worst.score(X, Y, weights))
    for own, value in zip(limits.coefficients, worst.coef_.ravel(), strict=True):
        assert own.proved_low - 1e-7 <= value <= own.proved_high + 1e-7
