"""Refits repeat, leave the caller's things alone, and stop when they are told to."""

import os
import pickle
import random
import signal
import subprocess
import sys
import threading

import numpy as np
import psutil
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import ExtraTreeClassifier

import breakdown
from breakdown.estimators.from_sklearn import read_estimator
from tests.library.any_estimator import QUICK, NearestMean, accuracy_after, blobs, with_witness


def test_an_unseeded_model_is_seeded_and_left_as_it_was():
    X, y, X_test, y_test = blobs()
    last = ExtraTreeClassifier(max_depth=4, random_state=np.random.RandomState(5))
    model = make_pipeline(StandardScaler(copy=False), last).fit(X.copy(), y)

    def everything():
        return pickle.dumps([model, X, y, X_test, np.random.get_state(), random.getstate()])

    before = everything()
    result = breakdown.guarantee(model, X, y, 3, X_test=X_test, y_test=y_test, seed=7, **QUICK)
    assert everything() == before

    assert any("`random_state=7` in ExtraTreeClassifier" in a.message for a in result.assumptions)
    assert "random_state=7" in repr(result)
    seeded = clone(model).set_params(extratreeclassifier__random_state=7, standardscaler__copy=True)
    accuracy, spread = result.metrics.accuracy, result.seed_spread.metrics["accuracy"]
    assert accuracy_after(seeded, X, y, X_test, y_test) == pytest.approx(accuracy.clean)
    bad = with_witness(X, y, result.witness)
    assert accuracy_after(seeded, *bad, X_test, y_test) == pytest.approx(accuracy.shown)
    assert spread.low <= accuracy.clean <= spread.high and spread.low < spread.high


def test_splitters_and_the_candidates_of_a_search_are_seeded():
    def search(seed):
        inner = CalibratedClassifierCV(
            ExtraTreeClassifier(random_state=seed), cv=KFold(2, shuffle=True, random_state=seed)
        )
        return GridSearchCV(Pipeline([("last", GaussianNB())]), {"last": [inner]}, cv=2)

    X, y, *_ = blobs()
    result = breakdown.guarantee(search(None), X, y, rows=0, seed=3, **QUICK)
    chances = search(3).fit(X, y).predict_proba(X)
    assert result.scores()["score"].to_list() == pytest.approx(chances[:, 1] - chances[:, 0])


@pytest.mark.parametrize("model", [RandomForestClassifier(30), SGDClassifier()], ids=str)
def test_another_seed_is_no_mismatch(model):
    X, y, *_ = blobs()
    for seed in range(100, 104):
        fitted = clone(model).set_params(random_state=seed).fit(X, y).set_params(random_state=None)
        ours = clone(model).set_params(random_state=0).fit(X, y)
        assert (read_estimator(fitted, X, y, None).clean.predicted(X) == ours.predict(X)).all()


def test_a_forest_of_other_rows_or_labels_is_a_mismatch():
    X, y, X_other, y_other = blobs()
    for rows in ((X_other, y_other), (X[:40], y[:40]), (X, y + 1)):
        fitted = RandomForestClassifier(30, random_state=1).fit(*rows).set_params(random_state=None)
        with pytest.raises(breakdown.InputError, match="another model than yours"):
            breakdown.audit(fitted, X, y)


def test_the_bar_estimates_the_time_left(capsys):
    breakdown.guarantee(NearestMean(), *blobs()[:2], rows=2, progress=True, **QUICK)
    assert ", about 00:" in capsys.readouterr().err


def test_ctrl_c_is_not_lost_in_a_model_that_catches_it():
    class Interrupted(MLPClassifier):
        def _backprop(self, *arguments):
            signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            breakdown.audit(Interrupted(), *blobs()[:2])
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)


def test_n_jobs_names_what_it_cannot_do():
    class Locked(NearestMean):
        lock = threading.Lock()

    for model, n_jobs, words in ((NearestMean(), 0, "`n_jobs` is 0"), (Locked(), 2, "be pickled")):
        with pytest.raises(breakdown.InputError, match=words):
            breakdown.audit(model, *blobs()[:2], n_jobs=n_jobs)


SCRIPT = """
import os, signal, sys, time
import numpy as np
import breakdown
from tests.library.any_estimator import QUICK, NearestMean, blobs

signal.signal(signal.SIGINT, signal.default_int_handler)
CALLER = os.getpid()

class Noisy(NearestMean):
    def fit(self, X, y):
        if X[:, 0].max() > 100:
            raise ValueError("too far")
        super().fit(X + np.random.normal(0, 1, X.shape), y)

class Stuck(NearestMean):
    def fit(self, X, y):
        if os.getpid() != CALLER:
            os.write(1, f"{os.getpid()}\\n".encode())
            time.sleep(600)
        super().fit(X, y)

X, y, *_ = blobs()
one, two = (
    breakdown.guarantee(Noisy(), X, y, 3, None, "arbitrary", n_jobs=n, **QUICK) for n in (1, 2)
)
assert one.job.result == two.job.result and one.failed_trainings and one.seed_spread
try:
    breakdown.guarantee(Stuck(), X, y, 3, n_jobs=2)
except KeyboardInterrupt:
    print("stopped", flush=True)
    sys.stdin.read()
"""


def test_processes_give_the_same_numbers_and_end_at_ctrl_c(pytestconfig):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", SCRIPT]
    with subprocess.Popen(
        command, cwd=pytestconfig.rootpath, text=True, start_new_session=True, **pipes
    ) as caller:
        try:
            lines = [caller.stdout.readline() for _ in range(2)]
            assert all(lines), caller.stderr.read()
            children = {child.pid for child in psutil.Process(caller.pid).children()}
            assert {*map(int, lines)} <= children
            os.killpg(caller.pid, signal.SIGINT)  # As a terminal does.
            assert caller.stdout.readline() == "stopped\n"
            assert not any(psutil.pid_exists(int(line)) for line in lines)
            assert caller.communicate() == ("", "")
        finally:
            if caller.poll() is None:
                os.killpg(caller.pid, signal.SIGKILL)
