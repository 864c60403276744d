"""In process, a job's shards share the free cores."""

import importlib
import signal
import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import breakdown
from benchmarks.rig.in_process import asked, context_of
from breakdown.budget import Budget
from breakdown.jobs.running import answer
from breakdown.jobs.threads import side_by_side
from breakdown.library import places
from breakdown.overtime import descent_limit

RNG = np.random.default_rng(0)
SIGNS = np.repeat([1.0, -1.0], 30)
ROWS = RNG.normal(size=(60, 2)) + SIGNS[:, None]
SPEC = {"loss": "logistic", "regularization": 0.1}
PAB = {"replications": 6, "shards": 3, "train_per_class": 10, "tune_per_class": 5}


def answered(kind, cores, **fields):
    """Also the threads that told of their progress."""
    context, threads = context_of(ROWS, SIGNS), set()
    context.tell = lambda share, stage: threads.add(threading.current_thread())
    with threadpool_limits(1):
        result = answer(asked(kind, context, **fields), context, cores)
    return result, threads - {threading.current_thread()}


@pytest.mark.parametrize(
    ("kind", "fields"),
    [("pab", PAB | {"models": [SPEC]}), ("loss_design", {"model": SPEC, "effort": "quick"})],
)
def test_the_result_does_not_depend_on_the_cores(kind, fields):
    (alone, none), (shared, some) = (answered(kind, cores, **fields) for cores in (1, 3))
    assert alone == shared
    assert some
    assert not none
    assert not any(thread.is_alive() for thread in some)


def test_refits_by_a_procedure_stay_in_the_callers_thread():
    assert not answered("pab", 3, models=[SPEC | {"transform": "clip"}], **PAB)[1]


def test_a_time_limit_still_leaves_the_first_replication():
    result = answered("pab", 3, models=[SPEC], time_limit_s=1e-9, **PAB)[0]
    assert result.truncated
    assert result.curves[0].points


@pytest.mark.parametrize("step", [descent_limit, Budget().expired])
def test_ctrl_c_ends_every_shard(step):
    both, threads = threading.Barrier(2), {}

    def endless(index, tell):
        threads[index] = threading.current_thread()
        both.wait()
        if index:
            # By then the caller waits for the results.
            threading.Event().wait(0.2)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        while True:
            step()

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            side_by_side(endless, 2, 2, print)
    finally:
        signal.signal(signal.SIGINT, before)
    assert [thread.is_alive() for thread in threads.values()] == [False, False]


def test_the_error_is_that_of_the_first_shard_that_has_one():
    second_failed = threading.Event()

    def failing(index, tell):
        second_failed.set() if index else second_failed.wait()
        raise ValueError(f"shard {index}")

    with pytest.raises(ValueError, match="shard 0"):
        side_by_side(failing, 2, 2, print)


@pytest.mark.parametrize("allowed", [1, 2])
def test_the_library_takes_no_more_cores_than_blas_may(monkeypatch, allowed):
    importlib.import_module("cvxpy")  # It loads a BLAS that has no threads.
    taken = []
    monkeypatch.setattr(places, "cpu_count", lambda: 8)
    monkeypatch.setattr(places, "answer", lambda *given: taken.append(given[2]) or answer(*given))
    with threadpool_limits(allowed):
        breakdown.loss_design(SPEC, ROWS, SIGNS, effort="quick", rhos=[0.5, 1])
    assert taken == [allowed]
