"""Whether a table has the groups, classes and suspect rows that a request names."""

import difflib
from collections.abc import Callable, Sequence

from breakdown.api_schemas.contamination import Only, SuspectRows
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.problems import refusal
from breakdown.api_schemas.spelling import class_named
from breakdown.data.suspects import most_bad, places_of
from breakdown.data.table import Groups, Table
from breakdown.wording import counted, folded, named, quoted

_MOST_COMPARED = 1000


def check_suspects(request: JobRequest, dataset: Dataset, load: Callable[[], Table]) -> None:
    """Raises a 422. It must come before `units_in`. The rows are loaded only for an `only`."""
    field = "perturbation" if request.kind == "pab" else "contamination"
    asked = getattr(request, field, None)
    if not isinstance(asked, SuspectRows):
        return
    if asked.by is not None:
        require_group_column(dataset, asked.by, f"{field}.by")
        _check_group_count(request, dataset, asked.by, field)
    if asked.from_class is not None and class_named(asked.from_class, dataset.class_values) is None:
        detail = (
            f"`from_class` is {quoted(str(asked.from_class))}, but the classes are "
            f"{named(dataset.class_values, 20)}."
        )
        raise refusal("unknown_class", f"{field}.from_class", detail)
    if asked.only is None:
        return
    require_group_column(dataset, asked.only.column, f"{field}.only.column")
    table = load()
    require_values(asked.only, table.groups_of(asked.only.column), field)
    if asked.from_class is not None and not most_bad(asked, table):
        detail = (
            f"There are no suspect rows: no training row of the class "
            f"{quoted(str(asked.from_class))} is among those that `only` names. Widen `only`, or "
            "leave `from_class` out."
        )
        raise refusal("no_suspect_rows", field, detail)


def require_group_column(dataset: Dataset, column: str, field: str) -> None:
    if column not in dataset.group_columns:
        table = "test table" if dataset.like else "table"
        detail = (
            f"{quoted(column)} is not one of the {table}'s group columns"
            f"{near_name(column, dataset.group_columns)}. It has "
            f"{named(dataset.group_columns, 20) or 'none'}. Upload it again with that column in "
            "`group_columns`, and in `exclude` too unless it is a feature."
        )
        raise refusal("unknown_column", field, detail)


def require_values(only: Only, groups: Groups, field: str) -> None:
    """A value that is misspelt would leave its rows trusted."""
    places = zip(only.values, places_of(only.values, groups), strict=True)
    if lacking := [str(value) for value, place in places if place is None]:
        detail = (
            f"`only` names {named(lacking)}, which no training row has in {quoted(only.column)}"
            f"{near_name(lacking[0], groups.names)}. "
            f"{'So there are no suspect rows. ' * (len(lacking) == len(only.values))}"
            f"Its values are {named(groups.names, 20)}."
        )
        raise refusal("unknown_group", f"{field}.only.values", detail)


def near_name(name: str, names: Sequence[str]) -> str:
    """A hint in brackets, or nothing."""
    known = {folded(each): each for each in names[:_MOST_COMPARED]}
    close = difflib.get_close_matches(folded(name), known, n=1, cutoff=0.75)
    return f" (is it {quoted(known[close[0]])}?)" if close else ""


def _check_group_count(request: JobRequest, dataset: Dataset, column: str, field: str) -> None:
    count = dataset.group_counts[column]
    if count < 2:
        detail = (
            f"Every row has the same {quoted(column)}, so its one group is the whole table. Give "
            "another column as `by`, or leave it out."
        )
        raise refusal("one_group", f"{field}.by", detail)
    if request.kind == "guarantee" and (request.rows or 0) > count:
        detail = (
            f"`rows` is {request.rows:,}, and with `by` it counts groups. {quoted(column)} has "
            f"only {counted(count, 'group')}. Lower it, or give a `fraction`."
        )
        raise refusal("too_many_rows", "rows", detail)
