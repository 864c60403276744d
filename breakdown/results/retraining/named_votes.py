"""The vote that a request names, on a table's encoded features."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from breakdown.api_schemas.contamination import Threat
from breakdown.api_schemas.estimators import Vote
from breakdown.api_schemas.kinds.base import JobRequestBase
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.witnesses import Assumption, Insertion
from breakdown.arrays import Floats, Ints
from breakdown.data.bad_tables import CleanRows
from breakdown.data.table import Table
from breakdown.model.predictor import ClassPredictor
from breakdown.model.vote_predictor import SpecCopy
from breakdown.results.models import sorted_places, with_constants
from breakdown.results.obstacles import Obstacle, suspects_in
from breakdown.results.retraining.copies import Learner
from breakdown.results.retraining.estimators import rows_of_tables
from breakdown.results.retraining.voting import Points, Voting
from breakdown.results.steps import ENCODE, FILL_IN, categories_of
from breakdown.results.training import train
from breakdown.sparse_rows import point_row
from breakdown.wording import named, quoted

_EXCLUDE = "To freeze that, exclude the column."
_ENCODED = Assumption(
    code="frozen_encoding",
    message="The vote is of the dataset's encoded features, as in its table.csv, and so is each "
    "figure that is shown. The columns, levels and imputed values stay as they are.",
)


def spec_learner(model: Model, table: Table, job: JobRequestBase) -> Learner:
    """Of labels that are `sorted_places`."""
    codes, model = sorted_places(table), with_constants(model, table)
    names = np.array([*map(table.class_name, codes.argsort())])
    model = model.for_other_class() if codes[0] else model
    if isinstance(given := model.class_weight, dict):
        each = {name: given.get(name, 1.0) for name in names.tolist()}
        model = model.model_copy(update={"class_weight": each})

    def learn(rows: Any, labels: Ints, weights: Floats | None) -> tuple[SpecCopy, bool]:
        present, places = np.unique(labels, return_inverse=True)
        fits = train(model, rows, places, names[present].tolist(), job, weights)
        each = tuple(replace(fit.predictor, cut=model.cut()) for fit in fits)
        return SpecCopy(ClassPredictor(each), present), all(fit.converged for fit in fits)

    return learn


class TableVoting(Voting):
    def __init__(
        self,
        vote: Vote,
        learn: Learner,
        tables: tuple[Table, Table],
        criterion_row: Floats | None,
        threat: Threat | None,
    ) -> None:
        """`learn` takes labels that are `sorted_places`. Only a proof needs the `threat`."""
        (self.table, self._test), self._learner, self.n_parts = tables, learn, vote.parts
        self.classes = self.precedence = sorted_places(self.table)
        self.rows = rows_of_tables(*tables, criterion_row)
        self.name, self.spec, is_frozen = f"the {vote.title}", vote, False
        if isinstance(vote.vote, Model):
            self.spec = vote.model_copy(update={"vote": with_constants(vote.vote, self.table)})
            # Constants belong to the encoded features, so they freeze the encoding too.
            is_frozen = vote.vote.has_frozen_encoding()
        if threat is not None:
            self.obstacles = _class_obstacles(self.table, threat)
            if not (threat.traits.only_relabels or sparse.issparse(self.table.features)):
                self.obstacles += [] if is_frozen else self._encoding_obstacles(threat)
                is_encoded = self.table.dataset.indicator_features or self._imputes
                self.assumptions = [_ENCODED] * bool(is_encoded)

    @cached_property
    def clean_rows(self) -> CleanRows:
        return CleanRows.as_stored(self.table)

    def _learn(self, rows: Any, labels: Any, weights: Floats | None) -> tuple[Any, bool]:
        return self._learner(rows, labels, None if self.table.weights is None else weights)

    def _rows_of(self, points: Points) -> Any:
        width = self.table.features.shape[1]
        each = [point_row(one.features or [], one.feature_indices, width) for one in points]
        rows = sparse.vstack(each, "csr")
        return rows if sparse.issparse(self.table.features) else rows.toarray()

    def _stacked(self, first: Any, second: Any) -> Any:
        stack = sparse.vstack if sparse.issparse(first) else np.vstack
        return stack([first, second])

    def _variants(self, point: Insertion, count: int, rng: np.random.Generator) -> tuple[Any, Any]:
        features, row = self.table.features, self._rows_of([point])
        donors = features[rng.integers(features.shape[0], size=count)]
        if sparse.issparse(features):
            rows = with_an_entry_of(donors, row, rng)
        else:
            columns = np.arange(features.shape[1])
            for span in categories_of(self.table).values():
                columns[span] = span.start
            rows = with_cells_of(donors, row, columns, rng)
        return rows, rows

    @property
    def _imputes(self) -> bool:
        """A criterion's row may have had a value filled in too."""
        row, spans = self.rows.get("criterion", (None,))[0], self.table.encoding.spans()
        in_row = row is not None and any(row[0, at.start] == column.fill for column, at in spans)
        return in_row or any(each.dataset.imputed_columns for each in (self.table, self._test))

    def _encoding_obstacles(self, threat: Threat) -> list[Obstacle]:
        """What the upload works out again from the bad rows. Every row may then change its part."""
        table, traits, categories = self.table, threat.traits, categories_of(self.table)
        found = [Obstacle.of_step("the imputed medians", FILL_IN)] * self._imputes
        if traits.moves_features and categories:
            found.append(Obstacle.of_step(f"the levels of {named([*categories])}", ENCODE))
        for notice in table.dataset.warnings if traits.moves_features else ():
            if notice.code in ("constant_column", "empty_column"):
                step = f"that it can leave out {named(notice.columns)}"
                found.append(Obstacle.of_step(step, _EXCLUDE))
        if traits.adds_rows:
            return found
        suspects, owners = suspects_in(table, threat), dict[int, str]()
        for name, span in categories.items():
            owners |= dict.fromkeys(range(span.start, span.stop), name)
            levels = table.features[:, span] != 0
            fewest = min(map(suspects.units_holding, [~levels.any(axis=1), *levels.T]))
            harmless = int(min(fewest, table.dataset.n_rows + 1)) - 1
            found.append(Obstacle.of_step(f"the levels of {quoted(name)}", ENCODE, harmless))
        for at, name in enumerate(table.dataset.feature_names):
            counts = np.bincount(np.unique_inverse(table.features[:, at])[1], table.copies)
            if at not in owners and len(counts) > 1:
                step, others = f"whether {quoted(name)} is constant", counts.sum() - counts.max()
                found.append(Obstacle.of_step(step, _EXCLUDE, int(others) - 1).in_units(suspects))
        return found


def _class_obstacles(table: Table, threat: Threat) -> list[Obstacle]:
    """The upload reads its classes, and their order, from the rows."""
    suspects, classes = suspects_in(table, threat), range(len(table.dataset.classes))
    fewest = min(suspects.units_holding(table.class_index == at) for at in classes)
    if threat.traits.adds_rows or fewest == np.inf:
        return []
    return [Obstacle("So many bad rows can leave a class with none.", int(fewest) - 1)]


def with_cells_of(donors: Any, point: Any, columns: Ints, rng: np.random.Generator) -> Any:
    """The point, with a column or two of each donor. Features of one column share its number."""
    taken = columns == rng.choice(np.unique(columns), (2, len(donors), 1))
    return np.where(taken.any(axis=0), donors, point)


def with_an_entry_of(donors: Any, point: Any, rng: np.random.Generator) -> Any:
    """Sparse rows: the point, with one entry of each donor in the place of its own."""
    sizes = np.diff(donors.indptr)
    at = donors.indptr[:-1][sizes > 0] + rng.integers(sizes[sizes > 0])
    places = np.arange(len(at)), donors.indices[at]
    rows = sparse.csr_array(point)[np.zeros(len(at), int)]
    mask = sparse.csr_array((np.ones(len(at)), places), rows.shape)
    return rows - rows * mask + sparse.csr_array((donors.data[at], places), rows.shape)
