"""Copies, seeds, trains and scores any scikit-learn classifier, and disturbs nothing around it."""

import io
import random
import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator

from breakdown.arrays import Floats, Ints
from breakdown.proof.criteria.outputs import Graded

_ONE_AT_A_TIME = threading.RLock()
"""What `isolated` replaces belongs to the whole process, and must be put back in order."""


def parts_within(value: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each estimator or splitter that `fit` may use, with its settings.

    `get_params` alone would miss splitters, and the candidates in a search's grid.
    """
    if isinstance(value, FrozenEstimator | type) or getattr(value, "seeds_itself", False):
        return
    if hasattr(value, "get_params"):
        yield value, (settings := value.get_params(deep=False))
        value = settings
    elif hasattr(value, "fit") or hasattr(value, "get_n_splits"):
        yield value, (settings := dict(getattr(value, "__dict__", {})))
        value = settings
    if isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from parts_within(each)


def _takes_a_seed(settings: dict[str, Any]) -> bool:
    """Some steps refuse a seed where it would shuffle nothing."""
    return "random_state" in settings and settings.get("shuffle") is not False


def _lacks_a_seed(settings: dict[str, Any]) -> bool:
    loose = np.random.RandomState | np.random.Generator | None
    return _takes_a_seed(settings) and isinstance(settings["random_state"], loose)


def unseeded(model: Any) -> list[str]:
    """The classes within it whose `random_state` is no number."""
    loose = (part for part, settings in parts_within(model) if _lacks_a_seed(settings))
    return [*dict.fromkeys(type(part).__name__ for part in loose)]


def fresh_copy(model: Any, seed: int, *, every_seed: bool = False, one_job: bool = True) -> Any:
    """It has this seed wherever the model has none, or with `every_seed` in place of each.

    Threads add up in an order that varies, so only with `one_job` does every figure repeat.
    """
    copy = clone(model, safe=False)
    for part, settings in [*parts_within(copy)]:
        changes: dict[str, Any] = {}
        if _takes_a_seed(settings) if every_seed else _lacks_a_seed(settings):
            changes["random_state"] = seed
        if one_job and "n_jobs" in settings:
            changes["n_jobs"] = 1
        if isinstance(verbose := settings.get("verbose"), int) and verbose > 0:
            # Compiled code writes past `sys.stdout`.
            changes["verbose"] = type(verbose)(0)
        if changes and hasattr(part, "set_params"):
            part.set_params(**changes)
        elif changes:
            vars(part).update(changes)
    return copy


@contextmanager
def isolated(seed: int) -> Iterator[list[warnings.WarningMessage]]:
    """Around the estimator's own code. It yields the warnings, and discards what is printed.

    Code that draws from a global generator gets this seed, and the caller's state comes back.
    """
    with (
        _ONE_AT_A_TIME,
        _globally_seeded(seed),
        warnings.catch_warnings(record=True) as caught,
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
        _interruptible(),
    ):
        warnings.simplefilter("always")
        yield caught


@contextmanager
def _globally_seeded(seed: int) -> Iterator[None]:
    states = np.random.get_state(legacy=False), random.getstate()
    try:
        np.random.seed(seed)
        random.seed(seed)
        yield
    finally:
        np.random.set_state(states[0])
        random.setstate(states[1])


@contextmanager
def _interruptible() -> Iterator[None]:
    """MLPClassifier catches Ctrl-C and keeps a half-trained model. LightGBM's logger loses it."""
    in_charge = threading.current_thread() is threading.main_thread()
    if not in_charge or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    interrupts = []

    def interrupt(*_: object) -> None:
        interrupts.append(True)
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if interrupts:
            raise KeyboardInterrupt from None


def fit_quietly(model: Any, rows: Any, y: Any, options: dict[str, Any], seed: int) -> bool:
    """Returns whether a solver warned that it stopped early."""
    with isolated(seed) as caught:
        model.fit(rows, y, **options)
    return any(
        issubclass(each.category, ConvergenceWarning) or "line search" in str(each.message).lower()
        for each in caught
    )


@dataclass(frozen=True)
class Threshold:
    """Of two classes. A class is predicted where its probability, or its score, is above this."""

    value: float
    of_probability: bool
    of_first: bool = False
    """That class is the first, and not the second."""
    link: Callable[[float], float] | None = None
    """From a probability to the classifier's `decision_function`, where that is known."""
    is_added: bool = False
    """The classifier's own `predict` does not know of it."""

    @property
    def cut(self) -> float:
        """In the terms of `Scored.scores`."""
        cut = self.value
        if self.of_probability:
            cut = float(self.link(cut)) if self.link else 2 * cut - 1
        return 0.0 - cut if self.of_first else cut


@dataclass
class Scored:
    """A fitted classifier, which needs no method but `predict`."""

    whole: Any
    classes: Any
    """Sorted."""
    seed: int
    converged: bool
    threshold: Threshold | None = None

    def __post_init__(self) -> None:
        self.cut = 0.0 if self.threshold is None else self.threshold.cut

    def _asked(self, method: str, rows: Any) -> Any:
        with isolated(self.seed):
            return np.asarray(getattr(self.whole, method)(rows))

    def predicted(self, rows: Any) -> Ints:
        """Places among the classes."""
        if (own := self.threshold) is not None and own.is_added:
            if not own.of_probability:
                return (self.scores(rows) > self.cut).astype(int)
            chances = self._asked("predict_proba", rows)[:, 0 if own.of_first else 1]
            return ((chances > own.value) != own.of_first).astype(int)
        labels = np.ravel(self._asked("predict", rows))
        matches = np.array([labels == value for value in self.classes])
        if strangers := labels[~matches.any(axis=0)].tolist():
            raise ValueError(f"It predicted {strangers[0]!r}, which is none of the classes.")
        return matches.argmax(axis=0)

    def graded(self, kind: Graded, rows: Any) -> Floats | None:
        """As scikit-learn's scorers take it. None if it lacks the method."""
        whole = self.whole
        if kind == "ranking" and hasattr(whole, "decision_function"):
            return np.ravel(self._asked("decision_function", rows)).astype(float)
        if not hasattr(whole, "predict_proba"):
            return None
        own = self._asked("predict_proba", rows)
        # The type is kept, since it decides where the log loss is clipped.
        found = np.zeros((len(own), len(self.classes)), np.result_type(own, np.float32))
        # A sampler may have taken out a whole class.
        known, places = [*self.classes], getattr(whole, "classes_", self.classes)
        found[:, [*map(known.index, places)]] = own
        return found[:, 1] if kind == "ranking" else found

    def scores(self, rows: Any) -> Floats:
        """From `decision_function`, or else `predict_proba`, or else the prediction as 0 or 1.

        Of two classes it gives the second's lead, and of several a column for each.
        """
        whole, several = self.whole, len(self.classes) > 2
        # A sampler may have taken out a whole class.
        has_all = np.array_equal(getattr(whole, "classes_", self.classes), self.classes)
        shapes = (settings.get("decision_function_shape") for _, settings in parts_within(whole))
        decides = hasattr(whole, "decision_function") and not (several and "ovo" in shapes)
        if (own := self.threshold) is not None and own.of_probability:
            # Any other classifier's score need not rank the rows as its probability does.
            decides = decides and own.link is not None
        if has_all and decides:
            scores = self._asked("decision_function", rows).astype(float)
        elif has_all and hasattr(whole, "predict_proba"):
            scores = self._asked("predict_proba", rows).astype(float)
        else:
            scores = np.eye(len(self.classes))[self.predicted(rows)]
        if several:
            return scores
        return scores[:, 1] - scores[:, 0] if scores.shape[1:] == (2,) else np.ravel(scores)
