"""An upload's label as a number, and its offsets, exposures and trials."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from breakdown.api_schemas.datasets import Dataset, DatasetOptions
from breakdown.api_schemas.problems import Fault, refusal
from breakdown.arrays import Bools, Floats
from breakdown.data.encoding import Encoding
from breakdown.data.quantities import breaches
from breakdown.service.tables.cells import DROPPED, Cells, Findings, Flaw
from breakdown.service.tables.column_types import warn_of_labels
from breakdown.service.tables.formats.structured import cell_text
from breakdown.service.tables.numbers import Kind, Numbers, read_numbers, settle_numbers
from breakdown.service.tables.selection import Header
from breakdown.wording import counted, quoted

_NOUNS = {
    "outcomes": "outcome",
    "offsets": "offset",
    "exposures": "exposure",
    "trials": "number of trials",
}
_OR_DROP = ", or set `missing` to `drop` or `impute`, both of which leave such rows out"
_LABELLED = Flaw(
    "labelled_outcome",
    "The codes were read as numbers, and their labels were not used: {}. If a labelled value "
    "stands for no answer, name its code in `missing_values`.",
)


def check_outcome_options(options: DatasetOptions, is_sparse: bool) -> None:
    is_number = options.reads_a_number
    conflicts = {
        "positive": (
            is_number and cell_text(options.positive).strip(),
            "`positive` names a class, and this label is read as a number. Leave out `positive`, "
            f"or else `{'trials_column' if options.trials_column else 'outcome'}`.",
        ),
        "exposure_column": (
            options.exposure_column and (options.trials_column or not is_number),
            "An exposure goes with counts of events, for the loss `poisson`. Set `outcome` to "
            "`number` and give no `trials_column`, or leave out `exposure_column`.",
        ),
        "outcome" if is_number else "offset_column": (
            is_sparse and (is_number or options.offset_column),
            "A regression needs a dense table, and this file holds a sparse matrix. Upload it as "
            "CSV or Parquet, with each fixed effect as one of `group_columns`.",
        ),
    }
    for option, (applies, detail) in conflicts.items():
        if applies:
            raise refusal("conflicting_options", option, detail)


def find_quantities(cells: Cells, names: Mapping[str, str], findings: Findings) -> dict[str, int]:
    """In new rows, under the names that a dataset's columns have."""
    header, columns = Header(cells), {}
    unknown = header.unknown("The model needs each column that it was fitted on.")
    for quantity, name in names.items():
        if (column := header.find(name)) is None:
            findings.refuse(unknown, Fault(column=name, message=quoted(name)))
        else:
            columns[quantity] = column
    return columns


def read_quantities(
    cells: Cells,
    columns: Mapping[str, int],
    decimal: str | None,
    drops: bool | None,
    findings: Findings,
) -> tuple[dict[str, Floats], Bools]:
    """Of every uploaded row, by their fields in `Table`, and false for each row that lacks one.

    `drops` is None for rows to score, which have no such option.
    """
    values, complete = {}, np.ones(cells.n_rows, bool)
    for quantity, column in columns.items():
        noun, name, numbers = _NOUNS[quantity], cells.name(column), read_numbers(cells, [column])
        text = Flaw(
            f"text_in_{quantity.removesuffix('s')}",
            f"The {noun} must be a number, but {{}}. Correct each cell, or empty it if the value "
            "is missing." + " If these are classes, leave out `outcome`." * (noun == "outcome"),
        )
        if quantity == "outcomes" and numbers.counts[0, Kind.TEXT]:
            _read_truth_values(cells, column, numbers)
        settle_numbers(cells, [column], numbers, [0], decimal, findings, text)
        values[quantity] = numbers.values[:, 0]
        if column in cells.value_labels:
            warn_of_labels(cells, column, values[quantity], findings, _LABELLED)
        if (absent := numbers.absent(0)) is None:
            continue
        count, complete = int(absent.sum()), complete & ~absent
        if drops:
            findings.warn(DROPPED, name, f"{count:,} in the {noun} {quoted(name)}")
        else:
            missing = Flaw(
                "missing_label" if noun == "outcome" else "missing_values",
                f"The {noun} is missing: {{}}. Fill it in{'' if drops is None else _OR_DROP}.",
            )
            note = f" ({counted(count, 'row')} in all)" * (count > 1)
            findings.refuse(missing, cells.fault(int(absent.argmax()), column, note))
    return values, complete


def _read_truth_values(cells: Cells, column: int, numbers: Numbers) -> None:
    """True and false are 1 and 0, as a linear probability model takes them."""
    words = cells.column(column).str.to_lowercase()
    rows = words.is_in(["true", "false"]).to_numpy() & (numbers.kinds[:, 0] == Kind.TEXT)
    numbers.values[rows, 0], numbers.kinds[rows, 0] = (words == "true").to_numpy()[rows], Kind.WHOLE
    numbers.counts[0] = np.bincount(numbers.kinds[:, 0], minlength=len(Kind))


def check_quantities(
    cells: Cells,
    columns: Mapping[str, int],
    values: Mapping[str, Floats],
    kept: Bools,
    findings: Findings,
) -> None:
    """A row that is left out may hold anything."""
    used = {name: np.where(kept, each, np.nan) for name, each in values.items()}
    for quantity, rows, code, rule in breaches(used):
        note = f" ({counted(len(rows), 'row')} in all)" * (len(rows) > 1)
        flaw = Flaw(code, f"{rule}, but {{}}. Correct or remove each such row.")
        findings.refuse(flaw, cells.fault(rows[0], columns[quantity], note))


def offsets_of_new_rows(
    cells: Cells, dataset: Dataset, encoding: Encoding, decimal: str | None
) -> Floats | float:
    """What their offsets and exposures add to their scores. Raises a 422."""
    cells, findings = replace(cells, missing_values=encoding.missing_values), Findings()
    names = {
        q: name for q, name in dataset.quantity_columns.items() if q in ("offsets", "exposures")
    }
    columns = find_quantities(cells, names, findings)
    values, complete = read_quantities(cells, columns, decimal, None, findings)
    check_quantities(cells, columns, values, complete, findings)
    findings.raise_errors()
    return values.get("offsets", 0.0) + np.log(values.get("exposures", 1.0))
