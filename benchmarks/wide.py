"""What a `quick` job takes and proves on sparse tables, embeddings and texts."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

import breakdown
from benchmarks.rig.measuring import Comparison, alone, peak_bytes, print_comparisons, timed
from benchmarks.rig.tables import messages, with_test_rows

QUICK = {"contamination": "label_flip", "effort": "quick"}


def brackets() -> Iterator[Comparison]:
    for spread in ("even", "Zipf"):
        yield _memory(f"sparse 100,000 × 50,000, {spread} columns", sparse_words, spread)
    yield _memory("dense embeddings, 10,000 × 768", embeddings)


def _bracket(table, *arguments):
    rows, signs = table(*arguments)
    seconds, result = timed(lambda: breakdown.audit(LogisticRegression(), rows, signs, **QUICK))
    return seconds, peak_bytes(), result.rows_lower, result.rows_upper


def _memory(name, table, *arguments) -> Comparison:
    seconds, peak, lower, upper = alone(_bracket, table, *arguments)
    return Comparison(
        work=f"`quick` `breakdown`, logistic, flips, {name}",
        peer="",
        measured=f"{peak / 1e9:.2f} GB ({seconds:.3g} s, {lower:,} to {upper:,} rows)",
    )


def texts() -> Iterator[Comparison]:
    model = make_pipeline(TfidfVectorizer(), LogisticRegression())
    rows = with_test_rows(*messages())
    first, bracket = timed(lambda: breakdown.audit(model, rows["X"], rows["y"], **QUICK))
    second, result = timed(
        lambda: breakdown.guarantee(model, **rows, rows=5, draws=0, curve=False, **QUICK)
    )
    accuracy = result.metrics.accuracy
    yield Comparison(
        work="TF-IDF and logistic regression on the SMS messages, flips, `quick`",
        peer="",
        measured=f"{bracket.rows_lower} to {bracket.rows_upper} rows ({first:.2g} s); after 5 "
        f"flips, test accuracy is {accuracy.proved or 0:.1%} proved and {accuracy.shown:.1%} shown "
        f"({second:.2g} s)",
    )


def sparse_words(spread, n=100_000, width=50_000, entries=50):
    """Rows of length 1. Columns are used evenly, or by Zipf's law as words are."""
    rng = np.random.default_rng(0)
    draws = rng.random((n, entries))
    ranks = width * draws if spread == "even" else 10 * (1 + width / 10) ** draws - 10
    # Sorted and nudged apart, so that each row has that many different columns.
    steps = np.arange(entries)
    columns = np.maximum.accumulate(np.sort(ranks.astype(np.int32)) - steps, axis=1)
    columns = np.minimum(columns, width - entries) + steps
    starts = np.arange(n + 1) * entries
    rows = sparse.csr_array((rng.random(columns.size), columns.ravel(), starts), (n, width))
    return _labelled(normalize(rows), rng)


def embeddings():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(10_000, 768)) / np.sqrt(1 + np.arange(768))
    return _labelled(normalize(rows + rng.normal(size=768) / 20), rng)


def _labelled(rows, rng):
    scores = rows @ rng.normal(size=rows.shape[1])
    noisy = 4 * (scores - scores.mean()) / scores.std() + rng.logistic(size=len(scores))
    return rows, np.where(noisy > 0, 1.0, -1.0)


def main(arguments: list[str]) -> int:
    return print_comparisons("wide", [brackets, texts], arguments)
