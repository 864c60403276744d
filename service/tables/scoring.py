"""Scoring new rows with a fitted model. This runs in a reader."""

from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from breakdown.api_schemas.datasets import Dataset, PredictionFile, PredictionRows, Predictions
from breakdown.api_schemas.problems import Fault, ServiceError
from breakdown.arrays import Floats
from breakdown.data.encoding import Encoding
from breakdown.model.class_predictor import ClassPredictor
from breakdown.model.predictor import Predictor
from breakdown.service.tables.bodies import parsed_form, parsed_json
from breakdown.service.tables.cells import Cells
from breakdown.service.tables.files import read_file
from breakdown.service.tables.limits import TableLimits
from breakdown.service.tables.new_rows import encode_new_rows
from breakdown.service.tables.selection import Header
from breakdown.service.tables.structured import read_inline
from breakdown.service.tables.totals import refuse_totals


@dataclass(frozen=True)
class Scorer:
    dataset: Dataset
    encoding: Encoding
    predictor: bytes
    limits: TableLimits

    def score_json(self, body: IO[bytes]) -> bytes:
        inline = parsed_json(body, PredictionRows)
        cells = read_inline(inline.columns, inline.rows, inline.decimal, self.limits)
        return self._score(cells, inline)

    def score_file(self, content_type: str, body: IO[bytes]) -> bytes:
        names = self.encoding.column_names()
        with parsed_form(body, content_type, PredictionFile) as (file, options):
            cells = read_file(file, options, names, self.limits)
        refuse_totals(cells, Header(cells).find(self.dataset.label))
        return self._score(cells, options)

    def _score(self, cells: Cells, options: PredictionRows | PredictionFile) -> bytes:
        rows = encode_new_rows(
            cells,
            self.encoding,
            self.dataset.id_column,
            decimal=options.decimal,
            unseen=options.unseen,
            limits=self.limits,
        )
        kind = ClassPredictor if self.dataset.has_several_classes else Predictor
        predictor = kind.from_bytes(self.predictor)
        with np.errstate(over="ignore", invalid="ignore"):
            scores = predictor.scores(rows.features)
            finite = np.isfinite(2 * scores).reshape(len(scores), -1).all(axis=1)
        if not finite.all():
            row = int(finite.argmin())
            detail = f"The score at {cells.place(row)} overflows. Check that row's numbers."
            raise ServiceError(422, "score_overflow", detail, [Fault(row=row, message=detail)])
        probabilities = predictor.probabilities(scores)
        listed = None if probabilities is None else probabilities.tolist()
        fields = (self._of_two if scores.ndim == 1 else self._of_several)(scores, listed)
        predictions = Predictions(**fields, row_ids=rows.row_ids, warnings=rows.warnings)
        return predictions.model_dump_json().encode()

    def _of_two(self, scores: Floats, probabilities: object) -> dict[str, Any]:
        positive = self.dataset.positive or ""
        rest = [value for value in self.dataset.class_values if value != positive]
        negative = rest[0] if len(rest) == 1 else f"not {positive}"
        return {
            "positive": positive,
            "scores": scores.tolist(),
            "labels": [positive if above else negative for above in (scores > 0).tolist()],
            "probabilities": probabilities,
        }

    def _of_several(self, scores: Floats, probabilities: object) -> dict[str, Any]:
        classes, ranked = self.dataset.class_values, np.sort(scores, axis=1)
        return {
            "positive": None,
            "scores": (ranked[:, -1] - ranked[:, -2]).tolist(),
            "labels": [classes[place] for place in scores.argmax(axis=1).tolist()],
            "probabilities": None,
            "classes": classes,
            "class_scores": scores.tolist(),
            "class_probabilities": probabilities,
        }
