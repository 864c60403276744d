"""A guarantee and the witnesses of signs, against the attacks that a user would write."""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
import statsmodels.api as sm
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from benchmarks.comparison import Comparison, speedup, timed
from benchmarks.rig import mixed_tables
from benchmarks.rig.in_process import context_of, run
from breakdown.attack.witness import witnesses
from breakdown.budget import Budget
from breakdown.findings.gap import question_of
from breakdown.jobs.kinds.guarantee import warm
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.proof.contamination import Drop
from breakdown.proof.criteria.coefficients import Sign
from breakdown.solvers.fitting import fit_model

COLUMNS, TEST_ROWS, SHARE = 20, 1000, 0.005


def _clouds(n, seed):
    """Two overlapping Gaussian clouds, with a best error of about a sixth."""
    rng = np.random.default_rng(seed)
    signs, features = rng.choice([-1.0, 1.0], n), rng.normal(size=(n, COLUMNS))
    features += signs[:, None] / np.sqrt(COLUMNS)
    return features, signs


def _context(n):
    context = context_of(*_clouds(n, 0))
    context.given_test = context_of(*_clouds(TEST_ROWS, 1)).table
    return context


def _guarantee(context):
    model, threat = {"loss": "logistic", "C": 1}, {"type": "label_flip"}
    asked = {"fraction": SHARE, "test_dataset_id": "test", "effort": "quick"}
    return run("guarantee", context, model=model, contamination=threat, **asked).predictions


def _attack_each_row(context):
    """For each test row, flips the most influential labels and refits once."""
    features, signs = context.table.features, context.table.signs()
    rows = np.column_stack([np.ones(len(signs)), features])
    clean = LogisticRegression().fit(features, signs)
    chances = expit(clean.decision_function(features))
    inverse = np.linalg.inv(
        (rows.T * chances * (1 - chances)) @ rows + np.diag([0] + [1] * COLUMNS)
    )
    changed = 0
    for row in context.test_table.features:
        side = clean.predict(row[None])[0]
        flipped = signs.copy()
        flipped[
            np.argsort(-side * signs * (rows @ (inverse @ np.append(1, row))))[
                : int(SHARE * len(signs))
            ]
        ] *= -1
        changed += LogisticRegression().fit(features, flipped).predict(row[None])[0] != side
    return changed


def _against_refits():
    context = _context(10_000)
    ours, counts = timed(lambda: _guarantee(context), 3)
    theirs, changed = timed(lambda: _attack_each_row(context))
    return Comparison(
        work=f"`quick` `guarantee`, 10,000 × {COLUMNS}, {TEST_ROWS:,} test rows, 0.5% flips",
        peer="for each test row, rank by influence and refit LogisticRegression once",
        target="10×",
        measured=f"{speedup(ours, theirs)}; {counts.proved} proved and {counts.changed} changed, "
        f"against {changed} changed",
        met=theirs >= 10 * ours,
    )


def _greedy(features, signs, column):
    """Drops the most influential row and refits, until the sign changes."""
    rows, labels = sm.add_constant(features), (signs > 0).astype(float)
    fit = sm.Logit(labels, rows).fit(disp=0)
    side = np.sign(fit.params[column + 1])
    while side * fit.params[column + 1] > 0:
        row = np.argmax(side * fit.resid_response * (rows @ fit.cov_params()[column + 1]))
        rows, labels = np.delete(rows, row, axis=0), np.delete(labels, row)
        fit = sm.Logit(labels, rows).fit(fit.params, disp=0)
    return len(signs) - len(labels)


def _witness(features, signs, column):
    budget = Budget("quick")
    fitted = fit_model(features, signs, ModelSpec(LOSSES["logistic"], (0,)), budget)
    question = replace(question_of(fitted, "euclidean"), contamination=Drop())
    question = question.about(Sign(column, np.sign(fitted.solution.beta[column])))
    return len(next(witnesses(question, None, budget)).corruption)


def _sign_witnesses():
    features, signs, names = mixed_tables.wells()
    columns = range(len(names))
    ours, found = timed(lambda: [_witness(features, signs, at) for at in columns], 3)
    theirs, greedy = timed(lambda: [_greedy(features, signs, at) for at in columns])
    return Comparison(
        work="the first witness of each sign on wells, by dropped rows",
        peer="greedy refits in statsmodels",
        target="20×, and no larger",
        measured=f"{speedup(ours, theirs)}; {found} rows against {greedy}",
        met=theirs >= 20 * ours and all(np.less_equal(found, greedy)),
    )


def _job(n):
    """Seconds, the bytes that the job and its table took, and the share of sound rows proved."""
    threadpool_limits(1)
    warm()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    context = _context(n)
    seconds, counts = timed(lambda: _guarantee(context))
    grown = 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    return seconds, grown, counts.proved / (counts.n - counts.changed)


def _growth():
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        seconds, peaks, proved = zip(*pool.map(_job, (10**4, 10**5, 10**6)), strict=True)
    steps, tables = np.divide(seconds[1:], seconds[:-1]), peaks[-1] / (8e6 * COLUMNS)
    return Comparison(
        work=f"`quick` `guarantee`, 10,000 to 1,000,000 × {COLUMNS}",
        peer="a tenth of the rows",
        target="at most 12× a step and 4× the table in memory, proving 80% of unchanged rows",
        measured=f"{steps[0]:.1f}× and {steps[1]:.1f}× "
        f"({', '.join(f'{one:.3g}' for one in seconds)} s); "
        f"memory {tables:.1f}×; at least {min(proved):.0%} proved",
        met=max(steps) <= 12 and tables <= 4 and min(proved) >= 0.8,
    )


def measure() -> list[Comparison]:
    warm()
    return [_against_refits(), _sign_witnesses(), _growth()]
