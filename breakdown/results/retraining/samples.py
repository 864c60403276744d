"""A procedure that is trained on some of a table's rows, and tested on others."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from breakdown.api_schemas.models import Fit
from breakdown.api_schemas.witnesses import BadRows
from breakdown.arrays import Floats, Ints
from breakdown.data.bad_tables import NO_BAD_ROWS
from breakdown.data.table import Table, under_own_indices
from breakdown.errors import MethodError
from breakdown.model.predictor import Predictor
from breakdown.results.retraining.procedure import Procedure, Retrained, Rows


class OnSample(Procedure):
    """`train` and `held` are positions in the table. Without `held`, the test rows stay."""

    def __init__(self, whole: Procedure, table: Table, train: Ints, held: Ints | None) -> None:
        self._whole, known = whole, table.row_indices[table.first_copies()]
        self._left_out = table.named(np.setdiff1d(np.arange(len(table.row_indices)), train))
        parts: dict[Rows, Ints] = {"training": train}
        if held is not None:
            parts["test"] = held
        self.tables = {rows: under_own_indices(table, np.sort(at)) for rows, at in parts.items()}
        self.places = {
            rows: np.searchsorted(known, np.unique(table.row_indices[at]))
            for rows, at in parts.items()
        }

    @cached_property
    def clean(self) -> Retrained:
        if (model := self.train(NO_BAD_ROWS)) is None:
            raise MethodError(
                "too_few_rows",
                "Your model could not be trained on a sample of its rows. Use more of them, or "
                "every row.",
            )
        return model

    @property
    def seconds(self) -> float:
        return self._whole.seconds

    def possible(self, bad_rows: BadRows, radius: float | None) -> BadRows | None:
        return self._whole.possible(bad_rows, radius)

    def train(self, bad_rows: BadRows) -> Retrained | None:
        indices, _, counts = self._left_out
        own = bad_rows.dropped_row_indices
        copies = [*(counts or [1] * len(indices)), *(bad_rows.dropped_counts or [1] * len(own))]
        dropped, places = np.unique(np.array([*indices, *own], int), return_inverse=True)
        changes = {
            "dropped_row_indices": dropped.tolist(),
            "dropped_counts": np.bincount(places, copies, len(dropped)).astype(int).tolist(),
        }
        model = self._whole.train(bad_rows.model_copy(update=changes))
        return None if model is None else _OfSample(model, self.places)


@dataclass
class _OfSample(Retrained):
    model: Retrained
    places: dict[Rows, Ints]

    def __post_init__(self) -> None:
        self.converged = self.model.converged

    def scores(self, rows: Rows) -> Floats:
        if rows not in self.places:
            return self.model.scores(rows)
        return self.model.scores("training")[self.places[rows]]

    def predicted(self, rows: Rows) -> Ints:
        if rows not in self.places:
            return self.model.predicted(rows)
        return self.model.predicted("training")[self.places[rows]]

    @property
    def coefficients(self) -> Floats | None:
        return self.model.coefficients

    @property
    def other_coefficients(self) -> Floats | None:
        return self.model.other_coefficients

    @property
    def predictor(self) -> Predictor | None:
        return self.model.predictor

    @property
    def scale(self) -> Floats:
        return self.model.scale

    def described(self) -> Fit:
        return self.model.described()
