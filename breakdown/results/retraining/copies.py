"""The copies in a vote: how each is trained on its part, and how it votes.

A deployed model needs this module, so it loads no solver.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from breakdown.arrays import Floats, Ints
from breakdown.overtime import OutOfTime
from breakdown.wording import cause_of

ABSTAINS, FAILS = -1, -2
"""In the place of a vote: the part has no copy, or its copy raised on that row."""
SEED = 0
"""Of whatever draws at random in a copy, and has no seed of its own."""

Learner = Callable[[Any, Any, Floats | None], tuple[Any, bool]]
"""From rows, labels and weights to something with `predict`, and whether its solver converged."""


@dataclass(frozen=True)
class Copy:
    model: Any = None
    """None if the part has fewer than two classes, or training failed."""
    converged: bool = True
    failure: Exception | None = None


def row_count(rows: Any) -> int:
    return int(rows.shape[0]) if hasattr(rows, "shape") else len(rows)


def rows_at(rows: Any, places: Ints) -> Any:
    """Without pandas' index, which would tell a copy where its rows stood among the others."""
    found = _safe_indexing(rows, places)
    return found.reset_index(drop=True) if hasattr(found, "reset_index") else found


def trained_copy(learn: Learner, rows: Any, labels: Any, weights: Floats | None) -> Copy:
    if len(np.unique(labels)) < 2:
        # Its vote would be the same on every row, and would drown a rare class.
        return Copy()
    try:
        # A step with `copy=False` overwrites what it is given.
        first = rows_at(rows, np.arange(1))
        model, converged = learn(rows, labels, weights)
        # One with fewer rows than it needs neighbours fails only now.
        model.predict(first)
    except (MemoryError, OutOfTime):
        raise
    except Exception as error:  # The estimator may raise anything on a few rows, or on bad ones.
        return Copy(failure=error)
    return Copy(model, converged)


def require_most_trained(copies: Sequence[Copy]) -> None:
    failures = [each.failure for each in copies if each.failure]
    if 2 * len(failures) > len(copies):
        failures[0].add_note(f"{len(failures):,} of the vote's {len(copies):,} copies failed so.")
        raise failures[0]


def idle_parts(copies: Sequence[Copy]) -> str:
    """A warning if any copy failed, or if most parts have none. Otherwise it is empty."""
    failures = [each.failure for each in copies if each.failure]
    idle = sum(each.model is None for each in copies)
    if not failures and 2 * idle <= len(copies):
        return ""
    cause = "they lack a second class."
    if failures:
        cause = f"training failed on {len(failures):,}. {cause_of(failures[0])}"
    return (
        f"Fewer `parts` would give each more rows. Of {len(copies):,}, {idle:,} cast no vote: "
        f"{cause}"
    )


def ballots_of(models: Sequence[Any], rows: Any, classes: Any, most_failures: float) -> Any:
    """Models × rows: a place in `classes`, or why there is none.

    A model that raises is asked about each half of the rows, so that no row's votes depend on the
    others. The error is passed on only if more than `most_failures` models raise on one row.
    """
    count, errors = row_count(rows), dict[int, Exception]()
    ballots = np.full((len(models), count), ABSTAINS, np.int16)
    for at, model in enumerate(models):
        try:
            if model is not None:
                ballots[at] = _places(model.predict(rows_at(rows, np.arange(count))), classes)
        except MemoryError:
            raise
        except Exception as error:  # As in training.
            ballots[at], errors[at] = FAILS, error
    if count == 1 and len(errors) > most_failures:
        raise next(iter(errors.values()))
    for half in np.array_split(np.arange(count), 2) if errors and count > 1 else ():
        again = ballots_of(
            [models[at] for at in errors], rows_at(rows, half), classes, most_failures
        )
        ballots[np.ix_(np.array([*errors]), half)] = again
    return ballots


def _places(predicted: Any, classes: Any) -> Ints:
    matches = np.ravel(predicted)[:, None] == classes
    return np.where(matches.any(axis=1), matches.argmax(axis=1), ABSTAINS)
