"""The flags that, added to a command, make it ask about another model."""

import shlex
from collections.abc import Iterator

from breakdown.api_schemas.criteria import Criterion, MetricCriterion
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult
from breakdown.api_schemas.models import Model

_NUMBERS = ("regularization", "C", "l1_ratio", "intercept_scaling")


def model_flags(wanted: Model, given: Model) -> list[str]:
    """A later flag replaces an earlier one, and `none` takes one back."""
    words = ["--loss", wanted.loss] * (wanted.loss != given.loss)
    rho, before = (1 if each.rho is None else each.rho for each in (wanted, given))
    words += ["--rho", _typed(rho)] * (rho != before)
    for name in _NUMBERS:
        if (value := getattr(wanted, name)) != getattr(given, name):
            words += [f"--{name.replace('_', '-')}", _typed(value)]
    if wanted.regularization_grid != given.regularization_grid:
        words += ["--regularization-grid", "none", *map(_typed, wanted.regularization_grid or ())]
    if wanted.fit_intercept != given.fit_intercept:
        words.append("--fit-intercept" if wanted.fit_intercept else "--no-fit-intercept")
    return [*words, *_scaling_flags(wanted, given), *_weight_flags(wanted, given)]


def _typed(value: float | None) -> str:
    return "none" if value is None else str(value).removesuffix(".0")


def _scaling_flags(wanted: Model, given: Model) -> list[str]:
    """Constants that the user did not give are the table's own, and `fixed` gives them again."""
    if wanted.has_frozen_scaling():
        return ["--standardize", "fixed"] * (not given.has_frozen_scaling())
    return ["--no-standardize"] * (wanted.standardize is False and given.standardize is not False)


def _weight_flags(wanted: Model, given: Model) -> list[str]:
    weights = wanted.class_weight
    if weights == given.class_weight:
        return []
    if not isinstance(weights, dict):
        return ["--class-weight", weights or "none"]
    # With `=`, a class such as -1 is not taken for a flag.
    pairs = [f"--class-weight={name}={weight!r}" for name, weight in weights.items()]
    return ["--class-weight", "none"] * bool(given.class_weight) + pairs


def after_one_bracket(asked: BreakdownRequest, result: BreakdownResult) -> Iterator[str]:
    """Of the ideas that were run, only those that pass are advice."""
    for idea in result.recommendations:
        if idea.result is None or idea.result.verdict == "pass":
            words, threat = model_flags(idea.request.model, asked.model), idea.request.contamination
            if threat is not None and threat != asked.contamination:
                words += ["--contamination", threat.type]
            words += ["--effort", idea.request.effort] * (idea.request.effort != asked.effort)
            yield f"{idea.message} ({shlex.join(words)})"
    if (search := result.harden_request) is not None:
        # Without a criterion, harden would look for the best floor instead.
        more = "" if asked.criterion else f" and {_what_failed(search.criterion)} added"
        unknown = " or ".join(["--no-prove"] * (not asked.prove) + ["--tol"] * bool(asked.tol))
        more += f", and without {unknown}" * bool(unknown)
        yield (
            "To search for a model that passes, run this command with harden in place of "
            f"audit{more}."
        )


def _what_failed(criterion: Criterion | None) -> str:
    """Of a gate with no criterion, that is a fall in a metric or else the turn."""
    if not isinstance(criterion, MetricCriterion):
        return "--angle 90"
    whose = [f"--class-value={criterion.class_value}"] * (criterion.class_value is not None)
    return shlex.join(
        ["--metric", criterion.metric, *whose, "--max-drop", _typed(criterion.max_drop)]
    )
