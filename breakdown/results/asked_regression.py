"""What a regression can be asked, and that no classifier is asked for a part of one."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from breakdown.api_schemas.contamination import DropContamination, OutcomeContamination
from breakdown.api_schemas.criteria import require_feature
from breakdown.api_schemas.datasets import UNEXPANDED_GROUPS, Dataset
from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.models import BINOMIAL_LOSSES, NUMBER_LOSSES, Model
from breakdown.api_schemas.problems import refusal
from breakdown.api_schemas.routing import (
    THREATS_TO_TWO_OUTCOMES,
    has_wald_test,
    is_regression,
    wald_options,
)
from breakdown.data.encoding import Encoding
from breakdown.data.table import Table
from breakdown.model.projection import MOST_OTHER_LEVELS
from breakdown.results.suspects import require_group_column
from breakdown.wording import named, quoted

_REGRESSION_KINDS = ("fit", "breakdown", "guarantee")
_LACKING = "regression_not_supported"
_AS_A_NUMBER = "Upload the table with `outcome` set to `number`, even if its labels are 0 and 1."


def models_in(asked: JobRequest) -> dict[str, Any]:
    """By their fields."""
    given = {f"models.{at}": each for at, each in enumerate(getattr(asked, "models", None) or ())}
    return given | ({"model": model} if (model := getattr(asked, "model", None)) else {})


def check_classifiers(asked: JobRequest, dataset: Dataset | None) -> None:
    """Raises a 422 if a job or an estimator that only classifies is given a regression."""
    models = models_in(asked)
    if asked.kind not in _REGRESSION_KINDS:
        for field, cause in _signs_of_regression(asked, dataset):
            detail = (
                f"`{asked.kind}` is about classifiers, and {cause} makes this a regression. "
                "Ask a `fit`, `breakdown` or `guarantee` job about it."
            )
            raise refusal(_LACKING, field, detail)
    elif not isinstance(models["model"], Model):
        for _, cause in _signs_of_regression(asked, dataset):
            detail = (
                f"{models['model'].title} is a classifier, and {cause} makes this a regression. "
                "Give a spec, with the `loss` least_squares, poisson, logistic or probit."
            )
            raise refusal(_LACKING, "model", detail)
    if dataset is not None and dataset.outcome == "number":
        return
    if asked.kind in _REGRESSION_KINDS and getattr(models["model"], "loss", None) in NUMBER_LOSSES:
        detail = f"`{models['model'].loss}` fits a number, and this label was read as classes."
        raise refusal("loss_needs_a_number", "model.loss", f"{detail} {_AS_A_NUMBER}")
    if isinstance(getattr(asked, "contamination", None), OutcomeContamination):
        detail = (
            "`outcome` moves a number within a range, and this label was read as classes. Use "
            "`label_flip`, or upload the table with `outcome` set to `number`."
        )
        raise refusal("contamination_needs_a_number", "contamination", detail)


def _signs_of_regression(asked: JobRequest, dataset: Dataset | None) -> Iterator[tuple[str, str]]:
    """Each with its field."""
    if dataset is not None and dataset.is_for_regression:
        is_number = dataset.outcome == "number"
        yield "dataset_id", "a label that is a number" if is_number else "the `offset_column`"
    for field, model in models_in(asked).items():
        if getattr(model, "fixed_effects", None):
            yield f"{field}.fixed_effects", "`fixed_effects`"
        if getattr(model, "loss", None) in NUMBER_LOSSES:
            yield f"{field}.loss", f"the loss `{model.loss}`"
    test = wald_options(asked)
    if test.is_robust_or_t():
        yield _wald_field(asked), "`use_t`" if test.cov_type == "nonrobust" else "`cov_type`"
    for field, model in models_in(asked).items():
        alone = SimpleNamespace(model=model, criterion=getattr(asked, "criterion", None))
        if dataset is not None and is_regression(alone, dataset):
            yield field, "a probit's Wald test"


def _wald_field(asked: JobRequest, name: str = "cov_type") -> str:
    return f"criterion.{name}" if hasattr(asked, "criterion") else name


def with_regression_defaults(asked: JobRequest, dataset: Dataset) -> JobRequest:
    """Nobody publishes a regression with a penalty or a scaling that they did not choose."""
    if not isinstance(model := getattr(asked, "model", None), Model):
        return asked
    plain: dict[str, object] = {"standardize": model.standardize or False}
    update: dict[str, object] = {}
    if is_regression(asked, dataset):
        if not model.states_regularization():
            plain["regularization"] = 0.0
        if asked.kind == "breakdown" and asked.contamination is None:
            update["contamination"] = DropContamination(type="drop")
    elif not _is_changed_by_centring(model, getattr(asked, "criterion", None)):
        return asked
    return asked.model_copy(update=update | {"model": model.model_copy(update=plain)})


def _is_changed_by_centring(model: Model, criterion: object) -> bool:
    """Whether it is a probit or a ranking, such as Bradley and Terry's, with no intercept."""
    is_ranking = getattr(criterion, "minus", None) is not None
    return not model.fit_intercept and (is_ranking or model.loss == "probit")


def check_regression(asked: Any, dataset: Dataset, encoding: Encoding) -> None:
    """Raises a 422. It needs only the table's description."""
    _check_table(asked, dataset)
    _check_loss(asked.model.loss, dataset)
    for field, lacking in _lacks(asked):
        if lacking:
            name = field.removeprefix("model.")
            detail = f"A regression takes no {lacking}. Leave `{name}` out."
            raise refusal(_LACKING, field, detail)
    criterion = getattr(asked, "criterion", None)
    if asked.kind == "breakdown" and getattr(criterion, "type", "") not in ("sign", "significance"):
        detail = (
            "A regression is asked about one coefficient. Give the `criterion` `sign` or "
            f"`significance`, with a `feature`: {named(dataset.feature_names)}."
        )
        raise refusal("criterion_needs_a_coefficient", "criterion", detail)
    _check_fixed_effects(asked, dataset, encoding)
    constant = _warned_of(dataset, "constant_column")
    if constant and not (asked.model.fit_intercept or asked.model.fixed_effects):
        detail = (
            f"The upload left out {named(constant)} for being constant, and this model has no "
            "intercept in its place. Set `fit_intercept` to true, or name the column in `exclude`."
        )
        raise refusal("constant_column", "model.fit_intercept", detail)
    if (threat := getattr(asked, "contamination", None)) is not None:
        _check_threat(threat, dataset)


def _warned_of(dataset: Dataset, code: str) -> list[str]:
    return [column for each in dataset.warnings if each.code == code for column in each.columns]


def _check_table(asked: JobRequest, dataset: Dataset) -> None:
    if dataset.has_several_classes:
        need = f"a number or two classes, and the label has {len(dataset.classes):,}"
        cure = "Upload it with `outcome` set to `number`, or with the `positive` class"
    elif dataset.stored_entries is not None:
        need, cure = "a dense table", "Upload it as one"
    elif dataset.folded:
        need = f"each counted row repeated, and {quoted(dataset.count_column or '')} counts many"
        cure = "Repeat the rows, or give that column as `weight_column` if a row goes bad whole"
    else:
        return
    cause = next((cause for _, cause in _signs_of_regression(asked, dataset)), "`features`")
    detail = f"With {cause} this is a regression, which needs {need}. {cure}."
    raise refusal(_LACKING, "dataset_id", detail)


def _check_loss(loss: str, dataset: Dataset) -> None:
    if dataset.outcome == "class":
        suited: tuple[str, ...] = BINOMIAL_LOSSES
        what = "With fixed effects, an offset or a `cov_type`, a label of two classes"
    elif dataset.trials_column is not None:
        suited, what = BINOMIAL_LOSSES, "A count of successes among trials"
    elif dataset.exposure_column is not None:
        suited, what = ("poisson",), "A count with an `exposure_column`"
    else:
        suited, what = NUMBER_LOSSES, "A label that is a number"
    if loss not in suited:
        detail = f"{what} takes the loss {' or '.join(f'`{n}`' for n in suited)}, not `{loss}`."
        if suited == NUMBER_LOSSES:
            detail += " For classes, upload it without `outcome`; for successes, with a "
            detail += "`trials_column`."
        raise refusal("loss_does_not_suit", "model.loss", detail)


def _lacks(asked: Any) -> list[tuple[str, object]]:
    """Fields, each with what it asks for if it is given."""
    model, steps = asked.model, getattr(asked, "steps", None)
    own_steps = steps and steps.model_dump(exclude_defaults=True, exclude={"penalty_per_row"})
    of_the_request = {
        "test_dataset_id": "test table, since its answers are about coefficients",
        "metrics": "metric of a classifier",
        "class_value": "class to watch",
        "reference_direction": "direction to measure an angle from",
        "tol": "tolerance, since it is solved exactly",
    }
    return [
        ("model.kernel", not model.is_linear() and "kernel but the linear one"),
        ("model.rho", model.rho not in (None, 1) and "cap on its loss"),
        ("model.l1_ratio", model.l1_ratio and "penalty but a ridge"),
        ("model.class_weight", model.class_weight and "class weights; upload a `weight_column`"),
        ("model.regularization_grid", model.regularization_grid and "grid, but one λ"),
        ("model.transform", model.transform and "`transform`; change the columns beforehand"),
        ("model.threshold", model.threshold is not None and "threshold"),
        ("model.intercept_scaling", model.intercept_scaling and "penalty on its intercept"),
        ("steps", own_steps and "steps that are estimated again"),
        ("angle_metric", getattr(asked, "angle_metric", None) == "covariance" and "angle"),
        *((f, getattr(asked, f, None) is not None and what) for f, what in of_the_request.items()),
    ]


def _check_fixed_effects(asked: Any, dataset: Dataset, encoding: Encoding) -> None:
    effects, field = asked.model.fixed_effects, "model.fixed_effects"
    for column in effects:
        require_group_column(dataset, column, field)
    if unused := [name for name in _warned_of(dataset, UNEXPANDED_GROUPS) if name not in effects]:
        detail = (
            f"The upload kept {named(unused)} in the model, with too many groups for a feature "
            "each. Name it in `fixed_effects`, or upload the table with it in `exclude` too."
        )
        raise refusal(UNEXPANDED_GROUPS, field, detail)
    others = sum(sorted(dataset.group_counts[column] for column in effects)[:-1])
    if others > MOST_OTHER_LEVELS:
        detail = (
            f"Besides the largest, the fixed effects have {others:,} levels, and the limit is "
            f"{MOST_OTHER_LEVELS:,}. Leave out any that is nested in another, or use coarser ones."
        )
        raise refusal("too_many_fixed_effects", field, detail)
    absorbed = {dataset.feature_names[at] for at in encoding.places_of(effects)}
    if len(absorbed) == len(dataset.feature_names):
        detail = (
            "Every feature is one of the `fixed_effects`, which leaves no coefficient to ask "
            "about. Add a feature, or take its column out of `fixed_effects`."
        )
        raise refusal("no_features", field, detail)
    for field, feature in _watched(asked).items():
        if feature in absorbed:
            detail = (
                f"{quoted(feature)} is absorbed by its own column's fixed effects, so it has no "
                "coefficient. Take that column out of `fixed_effects`, or name another feature."
            )
            raise refusal("absorbed_feature", field, detail)


def _watched(asked: JobRequest) -> dict[str, str]:
    """The features that it names, by their fields."""
    criterion, features = getattr(asked, "criterion", None), getattr(asked, "features", None)
    names = {f"features.{at}": name for at, name in enumerate(features or ())}
    names |= {f"criterion.{f}": getattr(criterion, f, None) for f in ("feature", "minus")}
    return {field: name for field, name in names.items() if name is not None}


def _check_threat(threat: Any, dataset: Dataset) -> None:
    is_number = dataset.outcome == "number"
    suited = ("drop", "outcome") if is_number else THREATS_TO_TWO_OUTCOMES
    if threat.type not in suited:
        what = "a number" if is_number else "two classes with fixed effects, an offset or this test"
        detail = (
            f"A regression of {what} takes the contamination `{suited[0]}` or `{suited[1]}`, not "
            f"`{threat.type}`."
        )
        raise refusal(_LACKING, "contamination", detail)
    if is_number and threat.from_class is not None:
        detail = "A number has no classes, so `from_class` does not apply. Use `only` instead."
        raise refusal(_LACKING, "contamination.from_class", detail)


def check_outcomes(asked: Any, table: Table) -> None:
    """Raises a 422 unless the loss allows the outcomes, and the range of wrong ones holds any."""
    outcomes, name = table.outcomes, quoted(table.dataset.label)
    assert outcomes is not None
    if asked.model.loss == "poisson" and outcomes.min() < 0:
        first = int((outcomes < 0).argmax())
        detail = (
            f"`poisson` fits counts, but {name} has {outcomes[first]:g} in the row with the index "
            f"{table.row_indices[first]}. Correct it, or use `least_squares`."
        )
        raise refusal("negative_outcome", "model.loss", detail)
    threat = getattr(asked, "contamination", None)
    if not isinstance(threat, OutcomeContamination):
        return
    least, most = outcomes.min(), outcomes.max()
    if threat.high is None and threat.low is not None and threat.low > most:
        detail = f"`low` is above {most:g}, the greatest {name}, so give `high` too."
    elif threat.low is None and threat.high is not None and threat.high < least:
        detail = f"`high` is below {least:g}, the least {name}, so give `low` too."
    elif asked.model.loss != "least_squares" and (threat.high or 0) < 0:
        detail = f"`high` is below 0, and {name} is a count. Raise it."
    else:
        return
    raise refusal("invalid_range", "contamination", detail)


def check_coefficients(request: JobRequest, dataset: Dataset) -> None:
    """Of a classifier too. Raises a 422 unless the model has the features and the Wald test."""
    test, model = wald_options(request), getattr(request, "model", None)
    lacks_test = not has_wald_test(model, dataset)
    if lacks_test and (test.is_robust_or_t() or test.expected_information):
        detail = (
            "A penalised fit has no Wald test. Set `regularization` to 0, or leave out `cov_type`, "
            "`use_t` and `expected_information`."
        )
        raise refusal("test_needs_no_penalty", _wald_field(request), detail)
    if test.cluster is not None:
        require_group_column(dataset, test.cluster, field := _wald_field(request, "cluster"))
        if dataset.group_counts[test.cluster] < 2:
            detail = f"Every row has the same {quoted(test.cluster)}. Cluster by another column."
            raise refusal("one_group", field, detail)
    for name in test.design_levels or ():
        require_group_column(dataset, name, _wald_field(request, "design_levels"))
    features = request.features or () if request.kind == "guarantee" else ()
    if features and lacks_test and not is_regression(request, dataset):
        detail = (
            "`features` is for a regression, or a logit or probit with `regularization` 0. Leave "
            "it out: every coefficient is given."
        )
        raise refusal("features_need_a_regression", "features", detail)
    for at, feature in enumerate(features):
        require_feature(feature, dataset, f"features.{at}")
