"""What verification is given, how it objects, and the checks that need only the tables.

Those bind each table to the id in the request, and each description of bad rows to its table.
"""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.kinds.guarantee import Scores
from breakdown.api_schemas.problems import ServiceError
from breakdown.api_schemas.witnesses import BadRows, Insertion, Replacement
from breakdown.arrays import Ints
from breakdown.budget import Budget, Effort
from breakdown.data.bad_tables import BadTable, CleanRows, Copies
from breakdown.data.encoding import Encoding, NumericColumn, own_row
from breakdown.data.export import Export
from breakdown.data.identity import HASHED_WARNINGS, dataset_id
from breakdown.data.leaks import table_warnings
from breakdown.data.table import Table, class_counts
from breakdown.results.admission import Described, fitting_its_tables
from breakdown.results.certificates import EDITION, CertificateFile, OwnModelFile
from breakdown.results.table_forms import Columns, in_use
from breakdown.solvers.fitting import Fitted
from breakdown.wording import named, quoted

NOT_CHECKED = "NOT CHECKED:"
"""Opens a line about a verdict or a figure that is neither confirmed nor refuted."""
NOTE = "Note:"
"""Opens a line that leaves no verdict or figure in doubt."""

_MOST_INSERTED = 10**7

Value = TypeVar("Value")


class Rejected(Exception):
    """The result does not hold."""


def require(holds: object, failure: str) -> None:
    if not holds:
        raise Rejected(failure)


def returned_by(check: Generator[str, None, Value]) -> Value:
    """Runs a check to its end, and passes over the lines that it yields."""
    while True:
        try:
            next(check)
        except StopIteration as end:
            value: Value = end.value
            return value


def prefixed(
    opening: str, check: Generator[str, None, Value], but: tuple[str, ...] = ()
) -> Generator[str, None, Value]:
    """Says what each line is about, but for notes, doubts and the lines that begin with these."""
    while True:
        try:
            line = next(check)
        except StopIteration as end:
            value: Value = end.value
            return value
        yield line if line.startswith((NOT_CHECKED, NOTE, *but)) else opening + line


@dataclass(frozen=True)
class Evidence:
    request: Any
    """With its defaults filled in, as a job gives it."""
    result: Any
    certificate: CertificateFile
    table: Table
    """It lacks its `given_encoding` and its `row_ids` if there is no provenance.json."""
    given_test: Table | None = None
    contaminated: Export | None = None
    """witness.csv, if it is at hand."""
    scores: Scores | None = None
    """A guarantee's scores.csv, likewise."""
    own_model: OwnModelFile | None = None
    """If the result is about an estimator that only the user has."""
    effort: Effort | None = None
    """That of the search, if it is one of many within a job."""

    @property
    def test_table(self) -> Table:
        return self.given_test or self.table

    @property
    def is_earlier(self) -> bool:
        """Whether it is of an earlier edition, whose proofs left every step frozen."""
        return self.certificate.edition < EDITION

    def admitted(self) -> tuple[JobRequest, list[Notice]]:
        training, test = (
            None if table is None else Described.of(table)
            for table in (self.table, self.given_test)
        )
        return fitting_its_tables(self.request, training, test)

    def budget(self) -> Budget:
        """The job's own, with no deadline."""
        return Budget(self.effort or self.request.effort, self.request.seed)


@dataclass(frozen=True)
class Rebuilt:
    """The result that the job's own code writes from the parts of the evidence that hold."""

    result: Any
    fitted: Fitted | None
    """It sets the scale of rounding errors. A model that can only be refitted has none."""
    require_permitted: Callable[[BadRows], object] | None = None
    """Rejects bad rows that the request's contamination does not allow, if it has one."""
    scores: Scores | None = None
    unsaved: tuple[str, ...] = ()
    """The fields that came from a search whose end the evidence does not hold."""


def check_kinds(evidence: Evidence) -> None:
    kind, stand_in = evidence.request.kind, evidence.certificate.stand_in
    kinds = {kind, evidence.result.kind, stand_in.kind if stand_in else kind}
    require(len(kinds) == 1, "The result is of another kind than the request.")


def check_tables(evidence: Evidence) -> Iterator[str]:
    """Binds the tables to the ids that the request names."""
    request, table = evidence.request, evidence.table
    same = evidence.certificate.dataset_id == request.dataset_id == table.dataset.id
    require(same, "The job, the certificate and dataset.json do not name the same dataset.")
    yield from _check_id("table", table)
    test, test_id = evidence.given_test, getattr(request, "test_dataset_id", None)
    require((test and test.dataset.id) == test_id, "The test table is not the request's.")
    if test is not None:
        yield from _check_id("test table", test)
    try:
        resolved = evidence.admitted()[0]
    except ServiceError as error:
        raise Rejected(f"The request cannot run on this table. {error}") from error
    require(resolved == request, "The request lacks defaults that a job would have filled in.")


def _check_id(name: str, table: Table) -> Iterator[str]:
    dataset, encoding = table.dataset, table.given_encoding
    changed = f"The {name} is not the dataset {dataset.id}: it or its description has changed."
    described = class_counts(dataset, table.class_index, table.copies) == dataset.classes
    require(described and _has_its_copies(table) and _has_its_groups(table), changed)
    if dataset.stored_entries is not None:
        require(encoding and encoding.sparse_columns == dataset.feature_names, changed)
    if encoding is None and (dataset.indicator_features or dataset.id_column):
        yield (
            f"{NOT_CHECKED} that the {name} is the dataset {dataset.id}. Its categories or row ids "
            "were not saved. Give your own file with --table, or download the evidence again."
        )
        return
    encodings = _of_numbers(table) if encoding is None else [encoding]
    require(any(dataset_id(table, one) == dataset.id for one in encodings), changed)
    yield f"The {name} is the dataset {dataset.id}."
    rebuilt = table_warnings(table)
    if others := sorted({w.code for w in dataset.warnings if w not in rebuilt} - HASHED_WARNINGS):
        yield f"{NOTE} the upload's warnings {named(others)} cannot be rebuilt from the table."


def _has_its_copies(table: Table) -> bool:
    """Rows are in order, and those that share an index are the equal copies of a counted one."""
    dataset, steps, weights = table.dataset, np.diff(table.row_indices), table.weights
    if dataset.weight_column is not None or dataset.folded:
        positive = weights is not None and weights.min() > 0
        counted = dataset.count_column is not None
        whole = int(table.copy_counts().sum()) == dataset.n_rows
        return bool((steps > 0).all() and positive and whole and counted == dataset.folded)
    if dataset.count_column is None:
        return bool((steps > 0).all()) and weights is None
    later = np.flatnonzero(steps == 0) + 1
    arrays: list[Any] = [table.features, table.class_index, *([] if weights is None else [weights])]
    arrays += table.quantities().values()
    return (
        bool((steps >= 0).all())
        and not any((each[later] != each[later - 1]).sum() for each in arrays)
        and (weights is None or bool(((weights > 0) & (weights <= 1)).all()))
    )


def _has_its_groups(table: Table) -> bool:
    """Each row is in one group of each column, with all its copies, and no group is empty."""
    dataset, copies = table.dataset, np.flatnonzero(np.diff(table.row_indices) == 0)
    return [each.column for each in table.groups] == dataset.group_columns and all(
        len(codes) == len(table.class_index)
        and codes.max() == len(names) - 1
        and np.bincount(codes).all()
        and len(names) == len({*names}) == dataset.group_counts.get(column)
        and np.array_equal(codes[copies], codes[copies + 1])
        for column, names, codes in table.groups
    )


def _of_numbers(table: Table) -> list[Encoding]:
    """With and without imputation. Filling in a column's median leaves its median as it was."""
    names, medians = table.dataset.feature_names, np.median(table.features, axis=0).tolist()
    return [
        Encoding(columns=[NumericColumn(name=n, fill=f) for n, f in zip(names, fills, strict=True)])
        for fills in ([None] * len(names), medians)
    ]


def with_fills(evidence: Evidence) -> Evidence:
    """A table of numbers that was saved without its encoding still shows what it imputed."""
    table, dataset = evidence.table, evidence.table.dataset
    if table.given_encoding or dataset.indicator_features or not dataset.imputed_columns:
        return evidence
    return replace(evidence, table=replace(table, given_encoding=_of_numbers(table)[1]))


def in_stated_columns(evidence: Evidence) -> Evidence:
    """Restates the evidence in the columns that its certificate is written in.

    What is left out must be empty everywhere, so that checking the rest checks it all.
    """
    stated, table, test = evidence.certificate.columns, evidence.table, evidence.given_test
    if stated is None:
        return evidence
    failure = "The certificate's columns are not those in use, with an empty one."
    require(table.dataset.stored_entries is not None, failure)
    used = in_use(evidence.request, table, evidence.test_table)
    require(stated == sorted({at for at in stated if 0 <= at < len(used)}), failure)
    require(used[stated].sum() == used.sum() < len(stated), failure)
    columns, contaminated = Columns(np.array(stated), len(used)), evidence.contaminated
    try:
        return replace(
            evidence,
            request=columns.narrowed(evidence.request),
            result=columns.narrowed(evidence.result),
            table=columns.of_table(table),
            given_test=test and columns.of_table(test),
            contaminated=contaminated
            and replace(contaminated, features=columns.of_rows(contaminated.features)),
        )
    except ValueError as error:
        raise Rejected(f"The evidence does not fit the certificate's columns: {error}.") from error


def check_file(evidence: Evidence) -> None:
    """witness.csv must be the clean table with the result's changes."""
    if evidence.contaminated is None:
        return
    table, witness = evidence.table, evidence.result.witness
    check_description(witness, table, by_entries=evidence.certificate.refitted is not None)
    due = BadTable.of(CleanRows.as_stored(table), witness)
    same = evidence.contaminated.is_written_from(table, due)
    require(same, "witness.csv is not the clean table with the result's changes.")


def check_description(witness: BadRows, table: Table, *, by_entries: bool = False) -> None:
    """A replay takes bad rows at their word, so each must be described as the table has it.

    With `by_entries`, a point may give only its entries.
    """
    require(all(one.row_indices for one in witness.replacements), "A replacement names no row.")
    counts = [insertion.count for insertion in witness.inserted]
    sane = min(counts, default=1) > 0 and sum(counts) <= max(_MOST_INSERTED, table.dataset.n_rows)
    require(sane, "The witness inserts no rows, or too many.")
    changes: list[Replacement | Insertion] = [*witness.replacements, *witness.inserted]
    width, classes = table.features.shape[1], table.dataset.class_values
    for one in changes:
        places = one.feature_indices if by_entries else None
        length = width if places is None else len(places)
        sized = one.features is None or len(one.features) == length > 0
        rising = places is None or places == sorted({at for at in places if 0 <= at < width})
        require(sized and rising, "A witness's point has the wrong length.")
        _check_label(one, table)
        require(one.feature_indices == places, "Only a point of a mostly empty table has indices.")
        if one.row is not None:
            own = own_row(table.encoding, one.features) if one.features else {}
            for name in {**own, **one.row}:
                same = name in own and one.row.get(name) == own[name]
                require(same, f"A witness's {quoted(f'row.{name}')} is not that of its point.")
    heavy = all(one.weight == table.heaviest_copy for one in witness.inserted)
    require(heavy, "An inserted row's `weight` is not that of the heaviest row.")
    copies = Copies(table)
    for one in witness.replacements:
        rows = _named_rows(one.row_indices, one.row_ids, one.counts, copies, table)
        flips = one.features is None and one.outcome is None
        kept = flips and (table.class_index[rows] == classes.index(one.label)).any()
        require(not kept, "The witness flips a row to its own label.")
    dropped = witness.dropped_row_indices, witness.dropped_row_ids, witness.dropped_counts
    _named_rows(*dropped, copies, table)


def _check_label(change: Replacement | Insertion, table: Table) -> None:
    outcome = getattr(change, "outcome", None)
    if table.outcomes is None:
        known = change.label in table.dataset.class_values and outcome is None
        require(known, "The witness names a class that the table does not have.")
    else:
        same = outcome is not None and change.label == repr(outcome)
        require(same, "A witness's `label` is not its `outcome`.")


def _named_rows(
    indices: list[int],
    ids: list[str] | None,
    counts: list[int] | None,
    copies: Copies,
    table: Table,
) -> Ints:
    try:
        rows = copies.counted(indices, counts)[0]
    except ValueError as error:
        raise Rejected(f"The witness names {error}.") from error
    if table.row_ids is not None or table.dataset.id_column is None:
        own = table.ids_of(np.searchsorted(table.row_indices, indices))
        require((ids or None) == (own or None), "A witness's `row_ids` are not those of its rows.")
    return rows
