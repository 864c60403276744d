"""Whether the metrics that a request names are defined for its models and its test rows."""

from breakdown.api_schemas.criteria import MetricCriterion, watched_class
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.estimators import is_vote
from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.metrics import ALWAYS_GIVEN, METRICS, any_of, needing_probabilities
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.problems import refusal
from breakdown.results.suspects import require_group_column
from breakdown.wording import named, quoted


def check_probabilities(request: JobRequest, dataset: Dataset | None) -> None:
    """Of its specs. Whether an estimator gives probabilities is known once it is fitted."""
    several = dataset is not None and dataset.has_several_classes
    needing = needing_probabilities(request, several)
    field = "models" if request.kind == "pab" else "model"
    models = request.models if request.kind == "pab" else [getattr(request, "model", None)]
    for model in models or () if needing else ():
        of_several = " of several classes" * METRICS[needing[0]].ranks
        if is_vote(model):
            detail = (
                f"The {METRICS[needing[0]].title}{of_several} needs probabilities, and shares of "
                "a vote are none. Use a metric of the predictions."
            )
            raise refusal("metric_needs_probabilities", field, detail)
        if isinstance(model, Model) and not model.is_multinomial():
            loss = f"the {model.loss} loss" if model.rho in (None, 1) else "a loss with a cap `rho`"
            lack = f"{loss} gives none"
            if model.gives_probabilities() and not several:
                lack = "it is worked out for the logistic loss's only, and not for a probit's"
            detail = (
                f"The {METRICS[needing[0]].title}{of_several} needs probabilities, and {lack}. "
                "Use the logistic loss, or a metric of the predictions."
            )
            raise refusal("metric_needs_probabilities", field, detail)


def check_test_rows(request: JobRequest, test: Dataset) -> None:
    """A guarantee does without a default metric that is undefined, but not without another."""
    asker, prefix = getattr(request, "criterion", None), "criterion."
    if isinstance(asker, MetricCriterion):
        names, value, by = [asker.metric], asker.class_value, asker.by
    elif request.kind == "guarantee":
        names = [name for name in request.metrics or () if METRICS[name].given == "on request"]
        value, by, prefix = request.class_value, request.by, ""
    else:
        return
    for name in names:
        whose = watched_class(value, test, f"{prefix}class_value")
        if whose is None and METRICS[name].of_one_class:
            detail = f"With several classes, `{name}` needs `class_value`: say whose it is."
            raise refusal("class_required", f"{prefix}class_value", detail)
        _check_classes(name, whose, test)
    if by is not None:
        require_group_column(test, by, f"{prefix}by")
        if test.group_counts[by] < 2:
            detail = (
                f"The rows that the metrics are taken on are all in one group of {quoted(by)}, so "
                "there is no gap to measure. Add rows of another group, or name another column."
            )
            raise refusal("one_group", f"{prefix}by", detail)


def _check_classes(name: str, whose: str | None, test: Dataset) -> None:
    counts = {entry.value: entry.count for entry in test.classes}
    metric, lacking = METRICS[name], []
    if metric.needs_every_class:
        one_sided = test.has_several_classes or counts[test.positive or ""] in (0, test.n_rows)
        lacking = [value for value, count in counts.items() if one_sided and not count]
    if metric.of_one_class and not metric.needs_groups and not counts[whose or ""]:
        lacking = [whose or ""]
    if lacking:
        detail = (
            f"The test table has no row of the class {named(lacking)}, so its {metric.title} is "
            f"undefined. Add such rows, or use the metric {any_of(ALWAYS_GIVEN)}."
        )
        raise refusal("test_table_lacks_class", "test_dataset_id", detail)
