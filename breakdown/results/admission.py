"""What a request needs of its tables, checked before any work, and the warnings about both.

The API's process imports this module, so it imports no solver.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.criteria import MetricCriterion, PredictionCriterion
from breakdown.api_schemas.datasets import SAME_AS_TRAINING, Dataset
from breakdown.api_schemas.estimators import RefittedModel, trained_in
from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.kinds.base import JobResultBase
from breakdown.api_schemas.kinds.fit import ModelRequest
from breakdown.api_schemas.metrics import BY_DEFAULT_WITHOUT_A_CLASS, METRICS, OF_ONE_CLASS, any_of
from breakdown.api_schemas.models import BOUNDED_LOSSES, Model
from breakdown.api_schemas.problems import refusal
from breakdown.api_schemas.routing import is_regression
from breakdown.data.encoding import CategoryColumn, Encoding, NumericColumn, encode_row
from breakdown.data.leaks import table_warnings
from breakdown.data.table import Table
from breakdown.model.columns import find_collinearity, last_levels
from breakdown.results.asked_metrics import check_probabilities, check_test_rows
from breakdown.results.asked_regression import (
    check_classifiers,
    check_coefficients,
    check_outcomes,
    check_regression,
    models_in,
    with_regression_defaults,
)
from breakdown.results.suspects import check_suspects
from breakdown.wording import named, quoted


class Described(NamedTuple):
    """A table whose rows are read only if they are needed."""

    dataset: Dataset
    encoding: Encoding
    load: Callable[[], Table]

    @classmethod
    def of(cls, table: Table) -> "Described":
        return cls(table.dataset, table.encoding, lambda: table)


def admitted(
    asked: JobRequest, training: Described | None, test: Described | None
) -> tuple[JobRequest, list[Notice]]:
    """The resolved request, with the warnings about it and its test table. Raises a 422."""
    request, warnings = fitting_its_tables(asked, training, test)
    if training is None or not is_regression(asked, training.dataset):
        _require_penalty(asked)
    return request if training is None else _with_class_named(request, training.dataset), warnings


def _require_penalty(asked: JobRequest) -> None:
    """Under a default λ, a verdict or a floor would be about a model that nobody trains."""
    is_gate = asked.kind == "breakdown" and asked.tolerate_fraction is not None
    model = getattr(asked, "model", None) if is_gate or asked.kind == "guarantee" else None
    model = trained_in(model)
    if isinstance(model, Model) and not (model.has_bounded_loss() or model.states_regularization()):
        detail = (
            f"A {'gate' if is_gate else 'guarantee'} is about the model that you train, and its "
            "penalty decides the answer. Give `C` or `regularization`; scikit-learn's default "
            "is C = 1."
        )
        raise refusal("missing_penalty", "model", detail)


def _with_class_named(request: JobRequest, dataset: Dataset) -> JobRequest:
    """No metric is taken of a class that only sorted last. A guarantee then does without it."""
    if dataset.positive_named:
        return request
    # Of two classes, a gap is the same for either.
    needing = [
        n for n in OF_ONE_CLASS if dataset.has_several_classes or not METRICS[n].needs_groups
    ]
    criterion, field, unnamed = getattr(request, "criterion", None), "criterion.class_value", []
    if isinstance(criterion, MetricCriterion) and criterion.class_value is None:
        unnamed = [criterion.metric] * (criterion.metric in needing)
    if request.kind == "guarantee" and request.class_value is None:
        unnamed = [name for name in needing if name in (request.metrics or ())]
        field = "class_value"
        if request.metrics is None:
            request = request.model_copy(update={"metrics": [*BY_DEFAULT_WITHOUT_A_CLASS]})
    if unnamed:
        detail = (
            f"Say whose {any_of(unnamed)} is meant: {named(dataset.class_values)}. Give "
            "`class_value`, or `positive` with the table."
        )
        raise refusal("class_required", field, detail)
    return request


def fitting_its_tables(
    asked: JobRequest, training: Described | None, test: Described | None
) -> tuple[JobRequest, list[Notice]]:
    """As `admitted`, without what is asked only of a new request."""
    check_classifiers(asked, training and training.dataset)
    _check_scaling(asked, training and training.dataset)
    if training is None:
        check_probabilities(request := asked.resolved(None), None)
        return request, asked.submission_warnings()
    _check_trainable(training.dataset)
    asked = with_regression_defaults(asked, training.dataset)
    if is_regression(asked, training.dataset):
        check_regression(asked, training.dataset, training.encoding)
    if training.dataset.outcome == "number":
        check_outcomes(asked, training.load())
    check_sparse(asked, training.dataset)
    check_weights(asked, training.dataset)
    check_suspects(asked, training.dataset, training.load)
    request, criterion = asked.resolved(training.dataset), getattr(asked, "criterion", None)
    if isinstance(criterion, PredictionCriterion):
        encode_row(training.encoding, criterion.row)
    check_coefficients(request, training.dataset)
    check_probabilities(request, training.dataset)
    # `harden` chooses its model on the training rows.
    if test is None or request.kind == "harden":
        check_test_rows(request, training.dataset)
    if test is None:
        return request, asked.submission_warnings()
    _check_match(training, test)
    check_test_rows(request, test.dataset)
    # Whatever else there is to say of the training table's own rows has been said of that table.
    same = [notice for notice in test.dataset.warnings if notice.code == SAME_AS_TRAINING]
    of_test = [
        notice.model_copy(update={"message": f"In the test table: {notice.message}"})
        for notice in same or test.dataset.warnings
        if test.dataset != training.dataset
    ]
    return request, [*asked.submission_warnings(), *of_test]


def _check_scaling(asked: JobRequest, dataset: Dataset | None) -> None:
    width = None if dataset is None else len(dataset.feature_names)
    for field, model in models_in(asked).items():
        if isinstance(spec := trained_in(model), Model):
            field += ".vote" * (spec is not model)
            spec.check_width(2 if asked.kind == "prediction_map" else width, field)
            if spec.transform and dataset is None and asked.kind == "pab":
                detail = (
                    "A scenario's angles are of its own columns, so its models take no "
                    "`transform`. Leave it out, or upload a table."
                )
                raise refusal("invalid_transform", f"{field}.transform", detail)


def _check_trainable(dataset: Dataset) -> None:
    if absent := [entry.value for entry in dataset.classes if not entry.count]:
        detail = (
            f"This is a test table with no row of the class {named(absent)}, so no model can be "
            "trained on it. Give it as `test_dataset_id`."
        )
        raise refusal("one_class", "dataset_id", detail)


def check_weights(asked: JobRequest, dataset: Dataset) -> None:
    if asked.kind == "stability" and (dataset.weight_column or dataset.fractional_weights):
        detail = (
            "The classifiers of a `stability` job take no row weights. Upload the table with whole "
            f"numbers in {quoted(dataset.weighted_by or '')} as its `count_column`, or exclude it."
        )
        code = "weights_not_supported" if dataset.weight_column else "fractional_weights"
        raise refusal(code, "dataset_id", detail)


def _check_match(training: Described, test: Described) -> None:
    if cause := _mismatch(training, test):
        detail = (
            f"The test table does not match the training table: {cause}. Upload it with `like` "
            f"set to {training.dataset.id}."
        )
        raise refusal("test_table_mismatch", "test_dataset_id", detail)


def _mismatch(training: Described, test: Described) -> str | None:
    if training.encoding.sparse_columns != test.encoding.sparse_columns:
        return "its columns are not the same, or only one of the two is sparse"
    own, theirs = ({c.name: c for c in table.encoding.columns} for table in (training, test))
    if lacking := [name for name in own if name not in theirs]:
        return f"it lacks {named(lacking)}"
    if extra := [name for name in theirs if name not in own]:
        return f"it also has {named(extra)}"
    if [*own] != [*theirs]:
        return "its columns are in another order"
    if unlike := [name for name in own if not _encoded_alike(own[name], theirs[name])]:
        return f"its levels, units or imputed values differ in {named(unlike)}"
    if test.dataset.is_for_regression:
        return "it is a regression's"
    wanted, found = ([entry.value for entry in t.dataset.classes] for t in (training, test))
    if wanted != found:
        return f"its classes are {named(found)}, not {named(wanted)}"
    if test.dataset.positive != training.dataset.positive:
        return f"its positive class is not {quoted(training.dataset.positive or '')}"
    return None


def _encoded_alike(
    own: NumericColumn | CategoryColumn, theirs: NumericColumn | CategoryColumn
) -> bool:
    """A column of numbers that imputed nothing is the same whatever the training table imputes."""
    if isinstance(own, NumericColumn) and isinstance(theirs, NumericColumn):
        return own.unit == theirs.unit and theirs.fill in (None, own.fill)
    return own == theirs


SPARSE_KINDS = ("fit", "breakdown", "guarantee", "influence")
_OR_DENSE = "To ask this, keep fewer columns, or give the table as a dense one."


def model_obstacle(model: Model) -> tuple[str, str] | None:
    """The field that sparse rows do not allow, and what they need instead."""
    held = not model.fit_intercept or model.intercept_scaling is not None
    needs = {
        "loss": model.loss in BOUNDED_LOSSES and "a convex loss, such as `logistic`",
        "rho": model.rho not in (None, 1) and "a loss with no cap `rho`",
        "kernel": model.kernel and model.kernel.type != "linear" and "the linear kernel",
        "transform": model.transform and "no `transform`, since ranks and limits move the zeros",
        "l1_ratio": model.l1_ratio and "a ridge penalty alone, with `l1_ratio` 0",
        "regularization": 0 in (model.regularization, *(model.regularization_grid or ()))
        and "a `regularization` above 0",
        "standardize": held
        and model.standardize is not False
        and "`standardize` false unless the intercept is free, since centring would fill the rows",
    }
    return next(((field, need) for field, need in needs.items() if isinstance(need, str)), None)


def check_sparse(asked: JobRequest, dataset: Dataset) -> None:
    if dataset.stored_entries is None:
        return
    models = [*map(trained_in, getattr(asked, "models", None) or [getattr(asked, "model", None)])]
    moves_a_row = getattr(getattr(asked, "perturbation", None), "type", None) == "outlier"
    if all(isinstance(model, RefittedModel) for model in models) and not moves_a_row:
        return
    if asked.kind not in SPARSE_KINDS:
        detail = (
            f"This table is sparse, and a `{asked.kind}` job needs a dense one. Sparse tables take "
            f"`fit`, `breakdown`, `guarantee` and `influence`. {_OR_DENSE}"
        )
        raise refusal("sparse_not_supported", "kind", detail)
    if dataset.positive is None:
        detail = (
            f"This sparse table has {len(dataset.classes)} classes, and jobs on one compare two. "
            "Set `positive` to the class to run against the rest."
        )
        raise refusal("positive_required", "dataset_id", detail)
    assert isinstance(asked, ModelRequest)
    if isinstance(models[0], Model) and (found := model_obstacle(models[0])):
        detail = f"This table is sparse, so its model needs {found[1]}. {_OR_DENSE}"
        raise refusal("sparse_not_supported", f"model.{found[0]}", detail)


_CODE = "collinear_features"
_MOST_COLUMNS = 1000
_MOST_WORK = 2e10


def collinearity_warnings(table: Table, result: JobResultBase, request: JobRequest) -> list[Notice]:
    """None if the result has its own. A table wider than it is long is collinear by its shape."""
    n, columns = table.features.shape
    if table.dataset.stored_entries is not None or _CODE in (w.code for w in result.warnings):
        return []
    if columns >= table.dataset.n_rows or columns > _MOST_COLUMNS or n * columns**2 > _MOST_WORK:
        return []
    # A ridge is meant to be given every level of a category, though they add up to a constant.
    spare = last_levels(table.features) if _has_ridge(request) else []
    model = getattr(request, "model", None)
    effects = getattr(model, "fixed_effects", ())
    spare = sorted({*spare, *table.encoding.places_of(effects)})
    kept = np.delete(np.arange(columns), spare)
    rows = table.features[:, kept] if spare else table.features
    if isinstance(model, Model) and not (model.fit_intercept or effects or model.standardize):
        # A row of zeros rules out the relations that need the intercept, which this model lacks.
        rows = np.vstack([rows, np.zeros(len(kept))])
    if (found := find_collinearity(rows)) is None:
        return []
    names = [table.dataset.feature_names[column] for column in kept[found.involved]]
    figures = "Counts" if is_regression(request, table.dataset) else "Angles and counts"
    message = (
        f"Up to rounding, these features are constant or determine one another: {named(names)}. "
        "The table cannot tell their coefficients apart: a penalty shares the effect among them, "
        f"and without one the shortest coefficients are taken. {figures} can differ from "
        "those of the same model without the redundant features, so exclude those."
    )
    return [Notice(code=_CODE, message=message, columns=names)]


def _has_ridge(request: JobRequest) -> bool:
    """Whether each of its specs has one, at every λ that it may choose."""
    models = getattr(request, "models", None) or [getattr(request, "model", None)]
    return None not in models and all(
        model.l1_ratio < 1 and 0 not in (model.regularization, *(model.regularization_grid or ()))
        for model in models
        if isinstance(model, Model)
    )


def add_warnings(
    request: JobRequest, result: JobResultBase, of_request: Iterable[Notice], table: Table | None
) -> None:
    """Those that every kind of job shares."""
    notices = [*result.warnings, *of_request]
    if table is not None:
        notices += [*table.dataset.warnings, *table_warnings(table)]
        # An estimator that is only refitted has no spec, and no coefficients to warn of.
        has_model = getattr(result, "kind", None) in ("fit", "breakdown", "guarantee")
        if not has_model or isinstance(vars(result)["model"], Model):
            notices += collinearity_warnings(table, result, request)
    of_several = ("fit", "breakdown", "guarantee", "harden", "pab", "influence")
    if getattr(result, "kind", None) in of_several:
        # It asks for a `positive`, which these do without. Its words are part of a dataset's id.
        notices = [notice for notice in notices if notice.code != "many_classes"]
    result.warnings = list({(notice.code, notice.message): notice for notice in notices}.values())
