"""The flags that, added to a command, make it ask about another model."""

import shlex
from collections.abc import Iterator

from api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult
from api_schemas.models import Model


def model_flags(wanted: Model, given: Model) -> list[str]:
    """A later flag replaces an earlier one, except that nothing takes back a grid."""
    words = []
    for name in ("loss", "rho", "regularization", "C", "l1_ratio"):
        value, before = getattr(wanted, name), getattr(given, name)
        if name == "rho":
            value, before = (1 if rho is None else rho for rho in (value, before))
        if value is not None and value != before:
            words += [f"--{name.replace('_', '-')}", str(value).removesuffix(".0")]
    words += ["--no-fit-intercept"] * (given.fit_intercept and not wanted.fit_intercept)
    weights = wanted.class_weight
    if weights == given.class_weight:
        return words
    if not isinstance(weights, dict):
        return [*words, "--class-weight", weights or "none"]
    # With `=`, a class such as -1 is not taken for a flag.
    pairs = [f"--class-weight={name}={weight!r}" for name, weight in weights.items()]
    return words + ["--class-weight", "none"] * bool(given.class_weight) + pairs


def after_one_bracket(asked: BreakdownRequest, result: BreakdownResult) -> Iterator[str]:
    """Of the ideas that were run, only those that pass are advice."""
    for idea in result.recommendations:
        if idea.result is None or idea.result.verdict == "pass":
            words, threat = model_flags(idea.request.model, asked.model), idea.request.contamination
            if threat is not None and threat != asked.contamination:
                words += ["--contamination", threat.type]
            yield f"{idea.message} ({shlex.join(words)})"
    if result.harden_request is not None:
        # Without a criterion, harden would look for the best floor instead.
        more = " and --angle 90 added" * (asked.criterion is None)
        yield (
            "To search for a model that passes, run this command with harden in place of "
            f"audit{more}."
        )
