"""Scoring new rows with a fitted model. This runs in a reader."""

from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from api_schemas.datasets import Dataset
from api_schemas.predictions import PredictionFile, PredictionRows, Predictions
from api_schemas.problems import Fault, ServiceError
from breakdown.predictor import Predictor
from service.tables.bodies import parsed_form, parsed_json
from service.tables.cells import Cells
from service.tables.files import read_file
from service.tables.limits import TableLimits
from service.tables.new_rows import encode_new_rows
from service.tables.structured import read_inline
from workers.encoding import Encoding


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

    def score_file(self, content_type: str, scratch: Path, body: IO[bytes]) -> bytes:
        names = [column.name for column in self.encoding.columns]
        with parsed_form(body, content_type, PredictionFile, scratch) as (file, options):
            cells = read_file(file, options, names, self.limits)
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
        predictor = Predictor.from_bytes(self.predictor)
        with np.errstate(over="ignore", invalid="ignore"):
            scores = predictor.scores(rows.features)
        if not np.isfinite(scores).all():
            row = int(np.isfinite(scores).argmin())
            detail = f"The score at {cells.place(row)} overflows. Check that row's numbers."
            raise ServiceError(422, "score_overflow", detail, [Fault(row=row, message=detail)])
        probabilities = predictor.probabilities(scores)
        positive = self.dataset.positive or ""
        rest = [entry.value for entry in self.dataset.classes if entry.value != positive]
        negative = rest[0] if len(rest) == 1 else f"not {positive}"
        predictions = Predictions(
            positive=positive,
            scores=scores.tolist(),
            labels=[positive if above else negative for above in (scores > 0).tolist()],
            probabilities=None if probabilities is None else probabilities.tolist(),
            row_ids=rows.row_ids,
            warnings=rows.warnings,
        )
        return predictions.model_dump_json().encode()
