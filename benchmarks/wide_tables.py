"""Sparse tables and embeddings: a fit beside liblinear's, and what a `quick` job takes."""

import resource
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

import breakdown
from benchmarks.comparison import Comparison, speedup, timed
from benchmarks.job_growth import _alone
from benchmarks.rig.tables import public_file
from breakdown.budget import Budget
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.solvers.fitting import fit_model
from breakdown.sparse_rows import canonical

ROWS, COLUMNS, ENTRIES = 100_000, 50_000, 50
MOST_BYTES = 2e9
QUICK = {"contamination": "label_flip", "effort": "quick"}
PEERS = {
    "logistic": [
        LogisticRegression(solver="liblinear", dual=dual, random_state=0) for dual in (False, True)
    ],
    "squared_hinge": [LinearSVC(dual=dual, random_state=0) for dual in (False, True)],
}


def _labelled(rows, rng):
    scores = rows @ rng.normal(size=rows.shape[1])
    noisy = 4 * (scores - scores.mean()) / scores.std() + rng.logistic(size=len(scores))
    return rows, np.where(noisy > 0, 1.0, -1.0)


def words(spread):
    """Rows of length 1. Columns are used evenly, or by Zipf's law as words are."""
    rng = np.random.default_rng(0)
    draws = rng.random((ROWS, ENTRIES))
    ranks = COLUMNS * draws if spread == "even" else 10 * (1 + COLUMNS / 10) ** draws - 10
    # Sorted and nudged apart, so that each row has that many different columns.
    steps = np.arange(ENTRIES)
    columns = np.maximum.accumulate(np.sort(ranks.astype(np.int32)) - steps, axis=1)
    columns = np.minimum(columns, COLUMNS - ENTRIES) + steps
    starts = np.arange(ROWS + 1) * ENTRIES
    rows = sparse.csr_array((rng.random(columns.size), columns.ravel(), starts), (ROWS, COLUMNS))
    return _labelled(canonical(normalize(rows)), rng)


def embeddings():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(10_000, 768)) / np.sqrt(1 + np.arange(768))
    return _labelled(normalize(rows + rng.normal(size=768) / 20), rng)


def _fit(loss, spread) -> Comparison:
    rows, signs = words(spread)
    spec = ModelSpec(LOSSES[loss], (), 1.0, standardize=False, intercept_scaling=1.0)
    ours, fitted = timed(lambda: fit_model(rows, signs, spec, Budget()), repeats=3)
    runs = [timed(partial(peer.fit, rows, signs), repeats=3) for peer in PEERS[loss]]
    theirs, peer = min(runs, key=lambda run: run[0])
    excess = fitted.problem.objective(np.append(peer.intercept_, peer.coef_))
    excess -= fitted.solution.objective
    return Comparison(
        work=f"one {loss} fit, sparse 100,000 × 50,000, 50 entries a row, {spread} columns",
        peer="the quicker of liblinear's primal and dual solvers, at its default tolerance",
        target="at least 1×, objective no worse",
        measured=f"{speedup(ours, theirs)}; the peer's objective is {excess:+.0e} from ours",
        met=ours <= theirs and excess >= -1e-9,
    )


def _bracket(table, *arguments):
    rows, signs = table(*arguments)
    seconds, result = timed(lambda: breakdown.audit(LogisticRegression(), rows, signs, **QUICK))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return seconds, peak, result.rows_lower, result.rows_upper


def _memory(name, table, *arguments) -> Comparison:
    seconds, peak, lower, upper = _alone(_bracket, table, *arguments)
    return Comparison(
        work=f"`quick` `breakdown`, logistic, flips, {name}",
        peer="",
        target="under 2 GB, with a proof",
        measured=f"{peak / 1e9:.2f} GB ({seconds:.3g} s, {lower:,} to {upper:,} rows)",
        met=peak < MOST_BYTES and lower > 1,
    )


def _texts() -> Comparison:
    lines = public_file("sms.tsv").read_text("utf-8").split("\n")[:-1]
    labels, texts = np.array([line.split("\t", 1) for line in lines], object).T
    held = np.arange(len(lines)) % 5 == 4
    asked = make_pipeline(TfidfVectorizer(), LogisticRegression()), texts[~held], labels[~held]
    test = {"X_test": texts[held], "y_test": labels[held]}
    first, bracket = timed(lambda: breakdown.audit(*asked, **QUICK))
    second, promise = timed(lambda: breakdown.guarantee(*asked, rows=5, **test, **QUICK))
    accuracy = promise.metrics.accuracy
    proved = accuracy.proved or 0
    return Comparison(
        work="TF-IDF and logistic regression on the SMS messages, flips, `quick`",
        peer="",
        target="a proved bracket and guarantee",
        measured=f"{bracket.rows_lower} to {bracket.rows_upper} rows ({first:.2g} s); after 5 "
        f"flips, test accuracy is {proved:.1%} proved and {accuracy.shown:.1%} shown "
        f"({second:.2g} s)",
        met=bracket.rows_lower > 1 and proved > 0,
    )


def measure():
    yield _texts()
    for spread in ("even", "Zipf"):
        yield from (_fit(loss, spread) for loss in PEERS)
        yield _memory(f"the same table, {spread} columns", words, spread)
    yield _memory("dense embeddings, 10,000 × 768", embeddings)
