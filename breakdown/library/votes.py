"""The user's own `VoteClassifier` as a procedure with a proof."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer

from breakdown.api_schemas.contamination import Contamination
from breakdown.api_schemas.witnesses import Assumption, BadRows, Insertion
from breakdown.arrays import Floats
from breakdown.data.bad_tables import CleanRows
from breakdown.data.parts import row_hashes
from breakdown.errors import MethodError
from breakdown.estimators.raw_rows import (
    cells_of,
    indexable,
    is_table,
    is_texts,
    stacked,
    taken,
    typed_like,
)
from breakdown.estimators.sklearn_fits import ScikitFit
from breakdown.estimators.sklearn_model import ScikitModel
from breakdown.estimators.sklearn_obstacles import inner_steps
from breakdown.estimators.sklearn_trials import looks_at_other_rows
from breakdown.estimators.vote import VoteClassifier
from breakdown.library.procedure import OwnProcedure
from breakdown.results.obstacles import Obstacle, reasons
from breakdown.results.retraining.copies import SEED, ballots_of, row_count, rows_at
from breakdown.results.retraining.named_votes import with_an_entry_of, with_cells_of
from breakdown.results.retraining.procedure import Retrained
from breakdown.results.retraining.scikit import isolated
from breakdown.results.retraining.voting import Points, Voting

_ROWS_COMPARED = 100
_FROZEN = Assumption(
    code="frozen_preprocessing",
    message="Whatever is in a FrozenEstimator stays as it was fitted. If that was on these "
    "training rows, the proof does not cover what bad ones among them did to it.",
)
_WRAPPED = (
    "A vote's proof is about its own `predict`, with nothing around it but a Pipeline. Put any "
    "search or threshold inside the vote."
)
_MOVE_INSIDE = "Or move it inside the vote, where each copy fits its own."
UNEVEN = (
    "The rounding in your steps depends on where a row stands in the table, so one bad row can "
    "move others to other parts of a vote after them. Transform X beforehand, or use float64."
)
_UNSTEADY = (
    "The same rows give your vote's copies other votes when they are trained again, so nothing is "
    "proved. Give every source of chance in them a fixed seed, and let them share no state."
)


class Unsteady(MethodError):
    """The user's own `fit` does not give what the untouched copies and the refitted ones do."""

    def __init__(self) -> None:
        super().__init__("training_failed", _UNSTEADY)


def as_a_vote(whole: OwnProcedure, threat: Contamination) -> "OwnVoting | str | None":
    """Or else why bad rows may change more than their own parts. None if it is no vote."""
    own = whole.own
    if not isinstance(own, ScikitModel) or type(own.parts.last) is not VoteClassifier:
        return None
    parts = own.parts
    if parts.searches or parts.fixed or parts.unknown_pipelines or own.threshold is not None:
        return _WRAPPED
    own.looks_at_other_rows = bool(parts.steps) and looks_at_other_rows(own, row_count(own.given))
    layouts = [*_of_layouts(parts.steps)] if own.moves_rows(threat) else []
    if obstacles := own.step_obstacles(threat) or layouts:
        return f"{reasons(obstacles)} {_MOVE_INSIDE}"
    if rounds_by_place(own, threat):
        return f"{UNEVEN} {_MOVE_INSIDE}"
    voting = OwnVoting(whole, own)
    return voting if voting.repeats_its_copies() else _UNSTEADY


def rounds_by_place(own: Any, threat: Contamination) -> bool:
    """Whether its steps, even if frozen, hash a row otherwise once such bad rows shift it.

    A matrix product rounds a row by its place in a block, and the hash reads a float32 whole.
    """
    if not (isinstance(own, ScikitModel) and own.parts.steps and own.moves_rows(threat)):
        return False
    fit, every = own.clean, np.arange(row_count(own.given))
    assert isinstance(fit, ScikitFit)
    subsets = every, every[1:], every[len(every) // 3 :], every[:1]
    each = [row_hashes(indexable(fit.seen(taken(own.given, at))))[:, 0] for at in subsets]
    return any((each[0][at] != found).any() for at, found in zip(subsets, each, strict=True))


def _of_layouts(steps: list[Any]) -> Iterator[Obstacle]:
    """Of steps that learn no value from the rows, but do learn the form of their output."""
    for step in steps:
        if type(step) is SimpleImputer and not step.keep_empty_features:
            yield Obstacle.of_step("which columns are empty", "Set `keep_empty_features=True`.")
        if type(step) is ColumnTransformer and step.sparse_threshold:
            yield Obstacle.of_step("whether the columns are sparse", "Set `sparse_threshold=0`.")
        yield from _of_layouts(inner_steps(step) or [])


class OwnVoting(Voting):
    """No step before the vote changes with the bad rows, so its rows are transformed once."""

    def __init__(self, whole: OwnProcedure, own: ScikitModel) -> None:
        assert isinstance(own.clean, ScikitFit)
        self._whole, self._own, self._seen, vote = whole, own, own.clean.seen, own.parts.last
        self.table, self.name, self.n_parts = whole.table, whole.name, len(vote.estimators_)
        self.classes, self.precedence = vote.classes_, np.arange(len(vote.classes_))
        seen = {id(given): self._as_voted_on(given) for given, _ in whole.rows.values()}
        self.rows = {name: (seen[id(given)], at) for name, (given, at) in whole.rows.items()}
        self._learner = vote.learner(own.sample_weight is not None and own.weighing != "copies")
        within = own.whole.get_params().values()
        self.assumptions = [*whole.assumptions]
        self.assumptions += [_FROZEN] * any(type(each) is FrozenEstimator for each in within)

    def _as_voted_on(self, rows: Any) -> Any:
        return self._own.parts.last.checked_rows(self._seen(rows), reset=False)

    @cached_property
    def clean_rows(self) -> CleanRows:
        return self._whole.clean_rows

    def possible(self, bad_rows: BadRows, radius: float | None, in_range: bool) -> BadRows | None:
        return self._whole.possible(bad_rows, radius, in_range)

    def _learn(self, rows: Any, labels: Any, weights: Floats | None) -> tuple[Any, bool]:
        if self._own.weighing == "copies" and weights is not None:
            places = np.repeat(np.arange(len(weights)), np.round(weights).astype(int))
            rows, labels = rows_at(rows, places), labels[places]
        return self._learner(rows, labels, weights)

    def _rows_of(self, points: Points) -> Any:
        return self._as_voted_on(stacked([*map(self._whole.row_at, points)]))

    def _stacked(self, first: Any, second: Any) -> Any:
        return stacked([first, second])

    def _variants(self, point: Insertion, count: int, rng: np.random.Generator) -> tuple[Any, Any]:
        given, row = self._own.given, self._whole.row_at(point)
        rows = donors = taken(given, rng.choice(self.rows["training"][1], count))
        if issparse(given):
            rows = typed_like(given, with_an_entry_of(donors, row, rng))
        elif is_table(given):
            columns = np.arange(given.shape[1])
            rows = typed_like(given, with_cells_of(cells_of(donors), cells_of(row), columns, rng))
        elif is_texts(given):
            text = next(iter(row))
            rows = typed_like(
                given, [f"{text} {rng.choice(each.split() or [''])}" for each in donors]
            )
        return indexable(rows), self._as_voted_on(rows)

    def _offered(self, variants: Any) -> Any:
        return self._whole.offered(variants)

    def repeats_its_copies(self) -> bool:
        """Whether ours are those of the user's own `fit`. Scores show chance sooner than votes."""
        ours = [each.copy.model for each in self.clean.voters]
        theirs, rows = self._own.parts.last.estimators_, self.rows["training"][0]
        few = np.arange(min(row_count(rows), _ROWS_COMPARED))
        # With another seed than ours, in case `predict` draws from a global generator.
        with isolated(SEED + 1):
            for name, (given, places) in self.rows.items():
                ballots = ballots_of(theirs, given, self.classes, np.inf)[:, places]
                if not np.array_equal(ballots, self.clean.ballots(name)):
                    return False
            each = (
                [_responses(c, rows_at(rows, few)) for c in both]
                for both in zip(ours, theirs, strict=True)
            )
            return all(np.allclose(first, second, equal_nan=True) for first, second in each)

    def confirm(self, bad_rows: BadRows, model: Retrained) -> None:
        own = self._whole.attempt(bad_rows)
        if isinstance(own, str) or any(
            not np.array_equal(own.scores(rows), model.scores(rows)) for rows in self.rows
        ):
            raise Unsteady


def _responses(copy: Any, rows: Any) -> Any:
    """0 if it has none for these rows."""
    with suppress(Exception):  # It may lack both methods, or raise anything.
        return (getattr(copy, "decision_function", None) or copy.predict_proba)(rows)
    return 0
