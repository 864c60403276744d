"""What a reader does for each request: store a dataset, list a file's columns, or score rows.

Each piece of work takes the request's body last, and returns the body of the answer.
"""

from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
from scipy.special import expit, ndtr

from breakdown.api_schemas.datasets import (
    Column,
    ColumnList,
    ColumnsOptions,
    Dataset,
    DatasetOptions,
    FileOptions,
    InlineDataset,
    PredictionFile,
    PredictionRows,
    Predictions,
)
from breakdown.api_schemas.problems import Fault, ServiceError, refusal
from breakdown.arrays import Floats, Ints
from breakdown.data.encoding import Encoding
from breakdown.data.spelling import spelling
from breakdown.model.predictor import ClassPredictor, Predictor
from breakdown.model.vote_predictor import VotePredictor, winners
from breakdown.results.admission import Described
from breakdown.service.tables.bodies import parsed_form, parsed_json
from breakdown.service.tables.cells import Cells
from breakdown.service.tables.encode import encode
from breakdown.service.tables.formats import read_file
from breakdown.service.tables.formats.structured import read_inline, without_blank_rows
from breakdown.service.tables.limits import TableLimits
from breakdown.service.tables.new_rows import encode_like, encode_new_rows, same_rows_warnings
from breakdown.service.tables.outcomes import offsets_of_new_rows
from breakdown.service.tables.selection import Header
from breakdown.service.tables.totals import refuse_totals
from breakdown.wording import clipped
from breakdown.workers.datasets import Datasets

WDBC_CREDIT = (
    "Breast Cancer Wisconsin (Diagnostic), by W. H. Wolberg, W. N. Street and O. L. Mangasarian; "
    "UCI Machine Learning Repository, as bundled with scikit-learn."
)
_MEANS = {"least_squares": np.positive, "poisson": np.exp, "logistic": expit, "probit": ndtr}
_SAMPLED_COLUMNS, _SAMPLED_ROWS, _EXAMPLES = 1000, 10, 3


def store_file(
    datasets: Datasets, limits: TableLimits, content_type: str, body: IO[bytes]
) -> bytes:
    with parsed_form(body, content_type, FileOptions) as (file, name, options):
        like = _training_table(datasets, options)
        names = [like.dataset.label, *like.encoding.column_names()] if like else []
        cells = read_file(file, options, [*filter(None, [options.label, *names])], limits)
    return _store(datasets, cells, options, limits, like, file_name=name)


def store_inline(datasets: Datasets, limits: TableLimits, body: IO[bytes]) -> bytes:
    inline = parsed_json(body, InlineDataset)
    like = _training_table(datasets, inline)
    cells = without_blank_rows(read_inline(inline.columns, inline.rows, inline.decimal, limits))
    return _store(datasets, cells, inline, limits, like)


def store_wdbc(datasets: Datasets, limits: TableLimits, _: IO[bytes]) -> bytes:
    cells = read_inline(*wdbc(), None, limits)
    options = DatasetOptions(label="diagnosis", positive="M")
    return _store(datasets, cells, options, limits, credit=WDBC_CREDIT)


def _training_table(datasets: Datasets, options: DatasetOptions) -> Described | None:
    if options.like is None:
        if options.label is None:
            detail = "`label` is required: name the column that holds each row's class or outcome."
            raise refusal("invalid_request", "label", detail)
        return None
    try:
        return datasets.described(options.like)
    except ServiceError as error:
        raise refusal(error.problem.code, "like", error.problem.detail) from error


def _store(
    datasets: Datasets,
    cells: Cells,
    options: DatasetOptions,
    limits: TableLimits,
    like: Described | None = None,
    **origin: str | None,
) -> bytes:
    table = encode_like(cells, options, like, limits) if like else encode(cells, options, limits)
    warnings = [*(same_rows_warnings(table, like) if like else []), *table.dataset.warnings]
    dataset = table.dataset.model_copy(update={"warnings": warnings, **origin})
    return datasets.save(replace(table, dataset=dataset)).model_dump_json().encode()


def wdbc() -> tuple[list[str], list[list[Any]]]:
    """The header and rows of the bundled table."""
    from sklearn.datasets import load_breast_cancer  # Too slow an import for every upload.

    sample = load_breast_cancer()
    names = [*(name.replace(" ", "_") for name in sample.feature_names), "diagnosis"]
    labels = [name[0].upper() for name in sample.target_names[sample.target]]
    rows = [[*row, label] for row, label in zip(sample.data.tolist(), labels, strict=True)]
    return names, rows


def list_columns(limits: TableLimits, content_type: str, body: IO[bytes]) -> bytes:
    with parsed_form(body, content_type, ColumnsOptions) as (file, _, options):
        cells = read_file(file, options, [*filter(None, [options.label])], limits)
    columns = [
        Column(
            name=cells.name(column),
            examples=_examples(cells, column) if column < _SAMPLED_COLUMNS else [],
            names_rows=not name or column in cells.index,
            role=cells.weights.get(column),
        )
        for column, name in enumerate(cells.names)
    ]
    features = cells.matrix.names if cells.matrix else []
    listed = ColumnList(n_rows=cells.n_rows, columns=columns, sparse_features=features)
    return listed.model_dump_json().encode()


def _examples(cells: Cells, column: int) -> list[str]:
    first = (cells.cell(row, column) for row in range(min(cells.n_rows, _SAMPLED_ROWS)))
    labels = cells.value_labels.get(column, {})
    shown = (labels.get(spelling(text), text) for text in first if text)
    return [*dict.fromkeys(map(clipped, shown))][:_EXAMPLES]


@dataclass(frozen=True)
class Scorer:
    dataset: Dataset
    encoding: Encoding
    predictor: bytes
    limits: TableLimits
    loss: str
    is_vote: bool = False

    def score_json(self, body: IO[bytes]) -> bytes:
        inline = parsed_json(body, PredictionRows)
        cells = read_inline(inline.columns, inline.rows, inline.decimal, self.limits)
        return self._score(cells, inline)

    def score_file(self, content_type: str, body: IO[bytes]) -> bytes:
        names = self.encoding.column_names()
        with parsed_form(body, content_type, PredictionFile) as (file, _, options):
            cells = read_file(file, options, names, self.limits)
        refuse_totals(cells, Header(cells).find(self.dataset.label))
        return self._score(cells, options)

    def _score(self, cells: Cells, options: PredictionRows | PredictionFile) -> bytes:
        cells = replace(cells, widens_floats=self.dataset.is_for_regression)
        offsets = offsets_of_new_rows(cells, self.dataset, self.encoding, options.decimal)
        rows = encode_new_rows(
            cells,
            self.encoding,
            self.dataset.id_column,
            decimal=options.decimal,
            unseen=options.unseen,
            limits=self.limits,
        )
        kind = ClassPredictor if self.dataset.has_several_classes else Predictor
        predictor = (VotePredictor if self.is_vote else kind).from_bytes(self.predictor)
        with np.errstate(over="ignore", invalid="ignore"):
            scores = predictor.scores(rows.features) + offsets
            means = _MEANS[self.loss](scores) if self.dataset.outcome == "number" else scores
            finite = (
                (np.isfinite(2 * scores) & np.isfinite(means)).reshape(len(scores), -1).all(axis=1)
            )
        if not finite.all():
            row = int(finite.argmin())
            detail = f"The score at {cells.place(row)} overflows. Check that row's numbers."
            raise ServiceError(422, "score_overflow", detail, [Fault(row=row, message=detail)])
        probabilities = predictor.probabilities(scores)
        listed = None if probabilities is None else probabilities.tolist()
        if self.dataset.outcome == "number":
            fields = self._of_a_number(scores, means)
        elif isinstance(predictor, VotePredictor) and scores.ndim > 1:
            fields = self._of_several(scores, None, winners(scores, predictor.precedence))
        elif not isinstance(predictor, ClassPredictor):
            fields = self._of_two(scores, listed, predictor.cut)
        else:
            fields = self._of_several(scores, listed, scores.argmax(axis=1))
        predictions = Predictions(**fields, row_ids=rows.row_ids, warnings=rows.warnings)
        return predictions.model_dump_json().encode()

    def _of_a_number(self, scores: Floats, means: Floats) -> dict[str, Any]:
        unused: dict[str, Any] = {"positive": None, "labels": [], "probabilities": None}
        return unused | {"scores": scores.tolist(), "outcomes": means.tolist()}

    def _of_two(self, scores: Floats, probabilities: object, cut: float) -> dict[str, Any]:
        positive = self.dataset.positive or ""
        rest = [value for value in self.dataset.class_values if value != positive]
        negative = rest[0] if len(rest) == 1 else f"not {positive}"
        return {
            "positive": positive,
            "scores": scores.tolist(),
            "labels": [positive if above else negative for above in (scores > cut).tolist()],
            "probabilities": probabilities,
        }

    def _of_several(self, scores: Floats, probabilities: object, places: Ints) -> dict[str, Any]:
        classes, ranked = self.dataset.class_values, np.sort(scores, axis=1)
        return {
            "positive": None,
            "scores": (ranked[:, -1] - ranked[:, -2]).tolist(),
            "labels": [classes[place] for place in places.tolist()],
            "probabilities": None,
            "classes": classes,
            "class_scores": scores.tolist(),
            "class_probabilities": probabilities,
        }
