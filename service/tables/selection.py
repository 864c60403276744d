"""Choosing the columns that the options name."""

import difflib
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import product

from breakdown.api_schemas.datasets import QUANTITIES, Dataset, DatasetOptions
from breakdown.api_schemas.problems import Fault, refusal
from breakdown.service.tables.cells import NO_HEADER, Cells, Findings, Flaw, filled
from breakdown.wording import clipped, folded, named, quoted, tidy

_UNNAMED = Flaw(
    "unnamed_column",
    "A column has values and no name: {}. Name it in the header, or give the name shown here in "
    "`exclude` or `include`.",
)
_ROW_NAMES = Flaw(
    "unnamed_column",
    "The first column has no name, so it was taken for row names and left out. To use it, give "
    "{} as `id_column` or in `include`.",
)
_INDEX = Flaw(
    "stored_index",
    "A stored index is no feature, and was left out. To use it, give {} as `id_column` or in "
    "`include`.",
)
_NESTED = Flaw(
    "nested_column",
    "Lists, objects, bytes, periods and decimals of over 38 digits cannot be read as values: {}. "
    "Save each such column as plain numbers or text, or name it in `exclude`. Parquet's lists of "
    "numbers are read if all are equally long, within the limits on columns and cells.",
)


class Header:
    """Finds columns by name, in another case or spacing too if only one column fits."""

    def __init__(self, cells: Cells) -> None:
        self._names = [cells.name(column) for column in range(len(cells.names))]
        self._exact = {name: column for column, name in enumerate(self._names)}
        self._folded: dict[str, list[int]] = defaultdict(list)
        for column, name in enumerate(self._names):
            self._folded[folded(name)].append(column)

    def find(self, name: str) -> int | None:
        alike = self._folded.get(folded(name), [])
        return self._exact.get(tidy(name), alike[0] if len(alike) == 1 else None)

    def hint(self, name: str) -> str:
        if "," in name and all(self.find(part) is not None for part in name.split(",")):
            return " (repeat the option for each column)"
        close = difflib.get_close_matches(name, self._names[:1000], n=1, cutoff=0.75)
        return f" (is it {quoted(close[0])}?)" if close else ""

    def unknown(self, cure: str) -> Flaw:
        columns = named(self._names, 40).replace("{", "{{").replace("}", "}}")
        if len(self._names) == 1:
            cure += " If the header should have been split, set `delimiter`."
        return Flaw("unknown_column", f"No column is named {{}}. {cure} The header has {columns}.")


@dataclass(frozen=True)
class Selection:
    label: int
    id_column: int | None
    features: list[int]
    categorical: set[int]
    weight_column: int | None = None
    """Of weights or of counts."""
    groups: list[int] = field(default_factory=list)
    quantities: dict[str, int] = field(default_factory=dict)
    """A regression's columns, by their fields in `Table`."""
    effects: set[int] = field(default_factory=set)
    """A regression's groups. As features, those with any text are categories."""


def weight_option(options: DatasetOptions, training: Dataset | None = None) -> str:
    """The name of the option that applies. A test table that sets neither follows `training`."""
    if options.weight_column and options.count_column:
        detail = (
            "Set `weight_column`, whose rows go bad whole, or `count_column`, whose copies go bad "
            "one by one, but not both."
        )
        raise refusal("conflicting_options", "count_column", detail)
    source = options if options.weight_column or options.count_column else training or options
    return "count_column" if source.count_column else "weight_column"


def with_file_weights(cells: Cells, options: DatasetOptions) -> DatasetOptions:
    """With the weights that the file declares, unless the options name others, or that column."""
    header = Header(cells)
    used = [options.id_column, options.weight_column, options.count_column]
    used += [getattr(options, option) for option in QUANTITIES.values()]
    used += [*options.include, *options.exclude, *options.categorical]
    for column, option in cells.weights.items():
        if column in map(header.find, filter(None, used)):
            continue
        if options.weight_column or options.count_column:
            return options.model_copy(update={"exclude": [*options.exclude, cells.name(column)]})
        return options.model_copy(update={option: cells.name(column)})
    return options


def select(cells: Cells, options: DatasetOptions, findings: Findings) -> Selection:
    assert options.label is not None
    header, is_number = Header(cells), options.reads_a_number
    unknown = header.unknown(
        "Use the names in the table's first row." + f" {NO_HEADER}" * (cells.delimiter is not None)
    )

    def find(option: str, names: list[str]) -> set[int]:
        lists = cells.lists if option in ("include", "exclude") else {}
        found = {name: header.find(name) for name in names if tidy(name) not in lists}
        for rank, name in enumerate(name for name, column in found.items() if column is None):
            entry = f"{quoted(name)}, given as `{option}`{header.hint(name) if rank < 8 else ''}"
            findings.refuse(unknown, Fault(field=option, column=clipped(name), message=entry))
        spread = {column for name in names for column in lists.get(tidy(name), ())}
        return spread | {column for column in found.values() if column is not None}

    labels = find("label", [options.label])
    ids = find("id_column", [] if options.id_column is None else [options.id_column])
    weighting = weight_option(options)
    weights = find(weighting, [*filter(None, [getattr(options, weighting)])])
    include = find("include", options.include)
    exclude = find("exclude", options.exclude)
    categorical = find("categorical", options.categorical)
    groups = sorted(find("group_columns", options.group_columns))
    beside = {
        option: find(option, [getattr(options, option)])
        for option in QUANTITIES.values()
        if option != "label" and getattr(options, option)
    }
    findings.raise_errors()
    roles = {"exclude": exclude, "id_column": ids, weighting: weights, **beside}
    for option, columns in (roles | {"categorical": categorical} if is_number else roles).items():
        if labels <= columns:
            detail = f"{quoted(options.label)} is the `label`, so it cannot be in `{option}` too."
            raise refusal("conflicting_options", option, detail)

    for (option, columns), (other, others) in product(beside.items(), roles.items()):
        if other not in (option, "exclude", weighting) and columns & others:
            name = quoted(getattr(options, option))
            detail = f"{name} is the `{option}`, so it cannot be the `{other}` too."
            raise refusal("conflicting_options", option, detail)

    beside |= {"label": labels} if is_number else {}
    quantities = {
        name: min(beside[option]) for name, option in QUANTITIES.items() if option in beside
    }
    taken = {*exclude, *labels, *ids, *weights, *quantities.values()}
    chosen = sorted((include or set(range(len(cells.names)))) - taken)
    # An unnamed first column has a warning of its own, which is part of a dataset's id.
    index = {c for c in cells.index if c or cells.names[c]} & {*chosen} - include - categorical
    for name in map(cells.name, sorted(index)):
        findings.warn(_INDEX, name, quoted(name))
    chosen = [column for column in chosen if column not in index]
    unnamed = {c for c in chosen if not cells.names[c] and c not in include | categorical}
    for column in sorted(unnamed):
        rows = filled(cells.column(column)).nonzero()[0]
        if len(rows) and column == 0:
            findings.warn(_ROW_NAMES, cells.name(column), quoted(cells.name(column)))
        elif len(rows):
            findings.refuse(_UNNAMED, cells.fault(rows[0], column))
    if cells.matrix is not None:
        # Nothing beside a sparse matrix can be a feature, so naming a group's column is enough.
        chosen = [column for column in chosen if column in include or column not in groups]
    used = dict.fromkeys([*labels, *ids, *weights, *chosen, *groups, *quantities.values()])
    nested = refuse_nested(cells, [*used], findings)
    features = [column for column in chosen if column not in unnamed and column not in nested]
    return Selection(
        labels.pop(),
        ids.pop() if ids else None,
        features,
        {*categorical, *cells.categorical},
        weights.pop() if weights else None,
        groups,
        quantities,
        {*groups} if quantities else set(),
    )


def refuse_nested(cells: Cells, columns: list[int], findings: Findings) -> set[int]:
    nested = [column for column in columns if column in cells.nested]
    for name in map(cells.name, nested):
        findings.refuse(_NESTED, Fault(column=name, message=quoted(name)))
    return set(nested)
