"""A dataset's id: a hash of all that a job can see of it.

An upload must keep the id that the first release gave it. So a field added since then counts only
where it is not at its default, and a warning added since then does not count.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from breakdown.api_schemas.datasets import UNEXPANDED_GROUPS, Dataset
from breakdown.data.encoding import Encoding
from breakdown.data.table import Groups, Table
from breakdown.sparse_rows import stored_arrays

_FIRST_FIELDS = {
    "Dataset": "n_rows n_dropped feature_names label classes positive indicator_features warnings "
    "id_column credit",
    "ClassCount": "value count",
    "Notice": "code message columns",
    "Encoding": "columns",
    "NumericColumn": "type name fill",
    "CategoryColumn": "type name levels fill",
}
HASHED_WARNINGS = {
    "class_balance_shifted",
    "constant_column",
    "duplicate_feature",
    "empty_column",
    UNEXPANDED_GROUPS,
    "many_classes",
    "merged_spellings",
    "missing_group",
    "missing_word_as_level",
    "one_against_the_rest",
    "repeated_ids",
    "row_number_feature",
    "rows_dropped",
    "stored_index",
    "unnamed_column",
    "values_imputed",
    "zero_weights",
}


class GroupColumn(BaseModel):
    column: str
    names: list[str]
    codes: list[Annotated[int, Field(ge=0, lt=2**31)]] = Field(
        description="For each line of `table.csv`, its group's place in `names`."
    )


class Provenance(BaseModel):
    """What a dataset's id is a hash of, besides its description and `table.csv`."""

    encoding: Encoding
    row_ids: list[str] | None = Field(description="Null without an `id_column`.")
    groups: list[GroupColumn] = Field(
        default_factory=list, description="One for each of the dataset's `group_columns`."
    )

    @classmethod
    def of(cls, table: Table) -> "Provenance":
        groups = [
            GroupColumn(column=column, names=[*names], codes=codes.tolist())
            for column, names, codes in table.groups
        ]
        row_ids = None if table.row_ids is None else [*table.row_ids]
        return cls(encoding=table.encoding, row_ids=row_ids, groups=groups)

    def added_to(self, exported: Table) -> Table:
        """To what `table.csv` holds."""
        groups = tuple(Groups(g.column, g.names, np.array(g.codes, np.int32)) for g in self.groups)
        return replace(exported, given_encoding=self.encoding, row_ids=self.row_ids, groups=groups)


def dataset_id(table: Table, encoding: Encoding) -> str:
    digest = hashlib.sha256(_description(table.dataset))
    digest.update(encoding.model_dump_json(exclude=_unused_additions(encoding)).encode())
    for content in row_sections(table).values():
        digest.update(content)
    return f"ds_{digest.hexdigest()[:32]}"


def row_sections(table: Table) -> dict[str, bytes | memoryview]:
    """The rows as they are hashed and stored: raw and little-endian."""
    sections: dict[str, bytes | memoryview] = {
        **{name: _raw(part) for name, part in stored_arrays(table.features).items()},
        "class_index": _raw(table.class_index, "<i4"),
        "row_indices": _raw(table.row_indices, "<i8"),
        "row_ids": json.dumps(None if table.row_ids is None else [*table.row_ids]).encode(),
    }
    if table.weights is not None:
        sections["weights"] = _raw(table.weights, "<f8")
    sections |= {name: _raw(values, "<f8") for name, values in table.quantities().items()}
    if table.groups:
        names = [[each.column, [*each.names]] for each in table.groups]
        sections["group_names"] = json.dumps(names).encode()
        sections["group_codes"] = _raw(np.concatenate([each.codes for each in table.groups]), "<i4")
    return sections


def stored_groups(section: Callable[[str], memoryview]) -> tuple[Groups, ...]:
    """From the `row_sections` of a table that has groups."""
    columns = json.loads(bytes(section("group_names")))
    codes = np.frombuffer(section("group_codes"), "<i4").reshape(len(columns), -1)
    return tuple(Groups(column, names, codes[at]) for at, (column, names) in enumerate(columns))


def _raw(array: NDArray[Any], dtype: str | None = None) -> memoryview:
    return np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8).data


def _description(dataset: Dataset) -> bytes:
    warnings = [warning for warning in dataset.warnings if warning.code in HASHED_WARNINGS]
    dataset = dataset.model_copy(update={"warnings": warnings})
    if dataset.count_column is not None:
        # Counts are hashed under their first name. Weights differ by their `heaviest_weight`.
        renamed = {"weight_column": dataset.count_column, "count_column": None}
        dataset = dataset.model_copy(update=renamed)
    left_out = _unused_additions(dataset) | dict.fromkeys(
        ("id", "created_at", "positive_named", "file_name"), True
    )
    return dataset.model_dump_json(exclude=left_out).encode()


def _unused_additions(model: BaseModel) -> dict[str, Any]:
    """In the form of pydantic's `exclude`."""
    first = _FIRST_FIELDS.get(type(model).__name__, "").split()
    left_out: dict[str, Any] = {}
    for name, field in type(model).model_fields.items():
        value = getattr(model, name)
        if name not in first and value == field.get_default(call_default_factory=True):
            left_out[name] = True
        elif isinstance(value, list) and value and isinstance(value[0], BaseModel):
            left_out[name] = dict(enumerate(map(_unused_additions, value)))
    return left_out
