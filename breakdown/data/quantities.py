"""A regression's numbers beside its features: outcomes, offsets, exposures and trials."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from breakdown.api_schemas.datasets import QUANTITIES, Dataset
from breakdown.api_schemas.problems import Fault, ServiceError
from breakdown.arrays import Floats, Ints
from breakdown.data.encoding import Encoding
from breakdown.data.spelling import LARGEST
from breakdown.data.table import Groups, Table
from breakdown.data.weights import weighted
from breakdown.wording import quoted


class Breach(NamedTuple):
    quantity: str
    rows: Ints
    code: str
    rule: str


def breaches(values: Mapping[str, Floats]) -> Iterator[Breach]:
    """`values` are by their fields in `Table`. A missing one breaks no rule."""
    rules = []
    if "exposures" in values:
        rule = "An exposure must be above 0, since its logarithm is taken"
        rules.append(("exposures", values["exposures"] <= 0, "invalid_exposure", rule))
    if "trials" in values:
        successes, trials = values["outcomes"], values["trials"]
        rules.append(("trials", trials <= 0, "invalid_trials", "Trials must be above 0"))
        wrong = (successes < 0) | ((successes > trials) & (trials > 0))
        rule = "Successes must be between 0 and their row's trials"
        rules.append(("outcomes", wrong, "invalid_successes", rule))
    for quantity, wrong, code, rule in rules:
        if wrong.any():
            yield Breach(quantity, np.flatnonzero(wrong), code, rule)


def with_quantities(
    table: Table, values: Mapping[str, Floats], columns: Mapping[str, str]
) -> Table:
    """Both are by their fields in `Table`. Raises a 422 if the outcome leaves nothing to fit."""
    described: dict[str, object] = {QUANTITIES[name]: columns[name] for name in values}
    if "outcomes" in values:
        described |= {"outcome": "number", "classes": [], "positive": None}
    table = replace(table, dataset=table.dataset.model_copy(update=described))
    # Adding 0 turns −0.0 into 0.0, so that equal tables have equal bytes.
    table = table.with_quantities({name: each + 0.0 for name, each in values.items()})
    if table.outcomes is not None and table.dataset.like is None:
        _refuse_constant(table, table.outcomes)
    return table


def _refuse_constant(table: Table, outcomes: Floats) -> None:
    shares = outcomes if table.trials is None else outcomes / table.trials
    if any(np.ptp(each) for each in (shares, table.offsets, table.exposures) if each is not None):
        return
    name = table.dataset.label
    what = "is" if table.trials is None else "as a share of the trials is"
    detail = (
        f"The outcome {quoted(name)} {what} {shares[0]:g} in every row that is kept, so there is "
        "nothing to explain. Choose another `label`, or check which rows are left out."
    )
    fault = Fault(field="label", column=name, message=detail)
    raise ServiceError(422, "constant_outcome", detail, [fault])


def regression_table(
    features: ArrayLike,
    outcomes: ArrayLike,
    *,
    offsets: ArrayLike | None = None,
    exposures: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    weights: Floats | None = None,
    are_counts: bool = False,
    groups: Iterable[Groups] = (),
    encoding: Encoding | None = None,
    row_ids: Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
) -> Table:
    """An unsaved table from arrays, or a 422. With `trials`, `outcomes` count successes.

    `columns` has the names of `outcomes`, `offsets`, `exposures`, `trials`, `weights` and
    `row_ids`, where the defaults will not do. Rows of weight 0 are left out.
    """
    matrix = np.ascontiguousarray(features, dtype=np.float64)
    names = {"outcomes": "y", "offsets": "offset", "exposures": "exposure", "trials": "trials"}
    names |= {"weights": "weight", "row_ids": "id", **(columns or {})}
    given = zip(QUANTITIES, (outcomes, offsets, exposures, trials), strict=True)
    values = {name: np.asarray(each, np.float64) for name, each in given if each is not None}
    in_use = np.ones(len(matrix), bool) if weights is None else weights > 0
    check_quantities(values, names, np.flatnonzero(in_use))
    encoding = encoding or Encoding.of_numbers([f"x{j + 1}" for j in range(matrix.shape[1])])
    dataset = Dataset(
        id="unsaved",
        n_rows=len(matrix),
        n_dropped=0,
        feature_names=encoding.feature_names(),
        indicator_features=encoding.indicator_names(),
        label=names["outcomes"],
        outcome="number",
        classes=[],
        positive=None,
        id_column=None if row_ids is None else names["row_ids"],
    )
    places = np.arange(len(matrix))
    table = Table(dataset, matrix, np.zeros(len(matrix), np.int32), places, row_ids, encoding)
    if weights is not None:
        table = weighted(table, weights, names["weights"], are_counts=are_counts)
    kept = {name: each[table.row_indices] for name, each in values.items()}
    return with_quantities(table, kept, names).with_groups(groups)


def check_quantities(values: Mapping[str, Floats], names: Mapping[str, str], rows: Ints) -> None:
    used = {name: each[rows] for name, each in values.items()}
    rule = f"Numbers must be finite and at most {LARGEST:g} in size"
    infinite = (
        Breach(name, np.flatnonzero(~(np.abs(each) <= LARGEST)), "infinite_value", rule)
        for name, each in used.items()
    )
    for quantity, wrong, code, rule in (*infinite, *breaches(used)):
        if len(wrong):
            name, row = names[quantity], int(rows[wrong[0]])
            detail = f"{rule}, but {quoted(name)} has {values[quantity][row]:g} in row {row}."
            raise ServiceError(422, code, detail, [Fault(column=name, row=row, message=detail)])
