"""scipy's matrices and pipelines of text, which are never made dense."""

import csv
import io

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import breakdown
from breakdown.estimators.inputs import InputError

QUICK = {"contamination": "label_flip", "effort": "quick"}


def messages(n=200):
    rng, labels = np.random.default_rng(0), np.resize(["ham", "spam", "ham"], n)
    words = rng.integers(400, size=(n, 4))
    told = rng.integers(4, size=(n, 2))
    return [
        " ".join([*(f"w{at}" for at in own), *(f"{label}{at}" for at in signs)])
        for own, signs, label in zip(words, told, labels, strict=True)
    ], labels


def test_a_pipeline_of_text_gets_a_guarantee_here_and_from_a_service(client):
    texts, labels = messages()
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts[:160], labels[:160])
    asked = {"rows": 2, "X_test": texts[160:], "y_test": labels[160:], **QUICK}
    here, there = (
        each.guarantee(model, texts[:160], labels[:160], **asked) for each in (breakdown, client)
    )
    assert here.metrics == there.metrics and here.metrics.accuracy.proved > 0.7
    assert [each.feature for each in there.coefficients] == [*model[0].get_feature_names_out()]
    assert here.fit.coefficients == pytest.approx(model[1].coef_[0], abs=0.02)


def test_a_text_s_witness_changes_scikit_learn_s_prediction():
    texts, labels = messages()
    model = make_pipeline(TfidfVectorizer(), LogisticRegression(tol=1e-8))
    criterion = {"type": "prediction", "row": {"text": "spam1 spam2 unseen"}}
    result = breakdown.audit(model, texts, labels, criterion=criterion, **QUICK)
    assert 1 < result.rows_lower <= result.rows_upper < 2 * result.rows_lower
    assert model.fit(texts, labels).predict(["spam1 spam2"]) == ["spam"]
    for change in result.witness.replacements:
        labels[change.row_indices] = change.label
    assert model.fit(texts, labels).predict(["spam1 spam2"]) == ["ham"]


def test_a_matrix_too_large_to_be_dense_is_fitted_or_refused_by_name():
    rows = sparse.random_array((3000, 100_000), density=5e-5, format="csr", rng=0)
    labels = np.arange(3000) % 2
    ours = breakdown.RobustClassifier("logistic", C=1, standardize=False).fit(rows, labels)
    theirs = LogisticRegression(tol=1e-10).fit(rows, labels)
    assert ours.decision_function(rows) == pytest.approx(theirs.decision_function(rows), abs=1e-4)
    with pytest.raises(InputError, match="`harden` job needs a dense one"):
        breakdown.harden({"loss": "logistic", "C": 1}, rows, labels, tolerate=0.01, **QUICK)
    rows.data[0] = np.inf
    with pytest.raises(InputError, match="has inf in row"):
        breakdown.audit(LogisticRegression(), rows, labels, **QUICK)


def test_hashed_texts_get_the_same_small_answer_here_and_from_a_service(client):
    texts, labels = messages(90)
    hashed = HashingVectorizer(n_features=2**15).transform(texts)
    model = LogisticRegression(tol=1e-8).fit(hashed[:70], labels[:70])
    asked = {"rows": 4, "X_test": hashed[70:], "y_test": labels[70:], "contamination": "bounded"}
    here, there = (
        each.guarantee(model, hashed[:70], labels[:70], effort="quick", **asked)
        for each in (breakdown, client)
    )
    assert (here.metrics, here.witness) == (there.metrics, there.witness)
    assert len(here.coefficients) == len({*hashed.indices}) + 1
    assert here.fit.coefficients == pytest.approx(model.coef_[0], abs=1e-4)

    rows, frame = hashed[:70].toarray(), here.to_frame()
    lines = csv.DictReader(io.StringIO(here.rows_csv()))
    for change, line in zip(frame.iter_rows(named=True), lines, strict=True):
        at, places = change["row_index"], change["feature_indices"]
        rows[at], labels[at] = 0, change["new_label"]
        rows[at, places] = change["features"]
        assert [float(line[f"x{place}"]) for place in places] == change["features"]
    refit = LogisticRegression(tol=1e-8).fit(sparse.csr_array(rows), labels[:70])
    accuracy = refit.score(hashed[70:], labels[70:])
    assert here.metrics.accuracy.shown == pytest.approx(accuracy)
    assert accuracy < here.metrics.accuracy.clean
    assert f"x{places[np.abs(change['features']).argmax()]} " in here.report()
