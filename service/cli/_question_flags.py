"""The flags that say what is asked: the model, the bad rows, and what broken means."""

import argparse
import csv
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import TYPE_CHECKING, Any, get_args

from pydantic import ValidationError

from breakdown.api_schemas.contamination import CONTAMINATIONS, WITH_RADIUS
from breakdown.api_schemas.criteria import WaldOptions
from breakdown.api_schemas.estimators import ESTIMATORS
from breakdown.api_schemas.kinds.harden import MAX_COST
from breakdown.api_schemas.metrics import METRICS, OF_ONE_CLASS, any_of
from breakdown.api_schemas.models import (
    UNCAPPABLE_LOSSES,
    LossName,
    ScalingConstants,
    TransformName,
)
from breakdown.api_schemas.problems import ServiceError
from breakdown.api_schemas.refits import DRAWS

_COLUMNS = ("standardize", "transform", "fixed_effects")
_MODEL = ("loss", "rho", "regularization", "C", "l1_ratio", *_COLUMNS)
_INTERCEPT = ("fit_intercept", "intercept_scaling")
_SCALINGS: dict[str, bool | str] = {"true": True, "false": False, "fixed": "fixed"}
_CONSTANTS = {"none": None, "true": True, "false": False}
_KERNEL_OF = {"degree": "polynomial", "coef0": "polynomial", "gamma": "gaussian"}
WHOSE_METRIC = (
    f"Whose {any_of(OF_ONE_CLASS)}. Default: --positive, or the 1 or true of labels that are "
    "0/1, ±1 or false/true."
)
_BETWEEN_GROUPS = [name for name, metric in METRICS.items() if metric.needs_groups]
_CRITERIA_OF = {
    "level": ("significance",),
    "at_least": ("metric",),
    "max_drop": ("metric",),
    "at_most": ("metric",),
    "max_rise": ("metric",),
    "class_value": ("metric", "sign"),
    "minus": ("sign",),
    "value": ("sign",),
    # --cluster comes before the --cov-type that it implies, so a message names what was typed.
    **dict.fromkeys(reversed(WaldOptions.model_fields), ("sign", "significance")),
}


def word(text: str) -> str:
    """A choice as the API spells it, however it was typed."""
    return text.strip().lower().replace("-", "_").replace(" ", "_")


def share(text: str) -> float:
    try:
        # Shifting the exponent keeps 29% at exactly the 0.29 that could have been typed.
        return float(text.replace("%", "e-2"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"write {text!r} as 0.02 or 2% are written") from None


def invalid(detail: str) -> ServiceError:
    return ServiceError(422, "invalid_request", detail)


if TYPE_CHECKING:
    from breakdown.service.audit.plan import AuditChoices


def add_model_flags(parser: argparse.ArgumentParser, *, compares: bool) -> None:
    """A command that `compares` runs the usual choices where none is named."""
    group = parser.add_argument_group("the model")
    one, add = group.add_mutually_exclusive_group(), group.add_argument
    losses = get_args(LossName)
    text = f"One of {', '.join(losses)}." + " Default: compare the usual ones." * compares
    one.add_argument("--loss", type=word, choices=losses, metavar="LOSS", help=text)
    text = f"Or one of {', '.join(ESTIMATORS)}. Without --parts, nothing is proved of it."
    one.add_argument("--estimator", choices=[*ESTIMATORS], metavar="NAME", help=text)
    text = "A parameter of that, such as max_depth=3, or a JSON object of them. Repeatable."
    add("--param", action="append", type=_params, metavar="NAME=VALUE", help=text)
    text = "Take a vote of so many copies of it, each on its own part of the rows. That is proved."
    add("--parts", type=int, metavar="K", help=text)
    text = (
        "A gate or a guarantee of a convex loss needs this, --C or a grid. Otherwise the default "
        "is 0.01, and a regression's 0. With any of the three, `none` takes back what came before."
    )
    add("--regularization", type=_number_or_none, metavar="LAMBDA", help=text)
    add("--C", "-C", type=_number_or_none, help="scikit-learn's C, instead of λ.")
    grid: dict[str, Any] = numbers("LAMBDA") | {"type": _number_or_none}
    add("--regularization-grid", **grid, help="Tune λ over these. A proof holds for each.")
    add("--rho", type=float, help="Cap an unbounded loss at loss(0)/(1 − ρ).")
    add("--l1-ratio", type=float, metavar="R", help="The penalty's ℓ1 share. Default: 0.")
    text = "balanced, none, or CLASS=WEIGHT. The first two replace any that come before."
    add("--class-weight", action="extend", nargs="+", metavar="W", help=text)
    add("--kernel", type=word, choices=["linear", "polynomial", "gaussian"])
    add("--degree", type=int, help="Of the polynomial kernel. Default: 2.")
    add("--coef0", type=float, help="Of the polynomial kernel. Default: 1.")
    add("--gamma", type=float, help="Of the Gaussian kernel. Default: 1/features.")
    text = (
        "Alone, scale the columns again at each training, which a proof then allows for. "
        "`fixed` holds this table's means and standard deviations, and "
        """{"center": [...], "scale": [...]} your own. Default: alone"""
    ) + ("; fixed in a comparison." if compares else ".")
    add("--standardize", nargs="?", const=True, type=_scaling, metavar="fixed|JSON", help=text)
    text = "Leave the columns as they are."
    add("--no-standardize", dest="standardize", action="store_const", const=False, help=text)
    text = (
        "Before the scaling, replace each value by its rank, or clip it to the 5th and 95th "
        "percentiles. --standardize fixed holds these too. Default: none."
    )
    add("--transform", type=_transform, metavar="rank|clip|JSON", help=text)
    add("--fit-intercept", action=argparse.BooleanOptionalAction, help="Default: yes.")
    text = "Penalise the intercept as liblinear does, whose default is 1."
    add("--intercept-scaling", type=_number_or_none, metavar="S", help=text)
    text = (
        "A row is positive if its probability is above this or, for a loss that gives none, its "
        "score. Default: a probability of a half, or a score of 0."
    )
    add("--threshold", type=_number_or_none, metavar="T", help=text)


def _params(text: str) -> dict[str, Any]:
    if text.lstrip().startswith("{"):
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise argparse.ArgumentTypeError(f"this is not a JSON object ({error})") from None
    name, sign, value = (part.strip() for part in text.partition("="))
    if not (name and sign):
        raise argparse.ArgumentTypeError(f"write {text!r} as max_depth=3 is written")
    for read in (json.loads, int, float):
        with suppress(ValueError, RecursionError):
            return {name: read(value)}
    return {name: _CONSTANTS.get(value.lower(), value)}


def without_bare_scaling(words: Sequence[str]) -> list[str]:
    """Gives a bare --standardize its value, or argparse would take the file's name for one."""
    return [
        f"{each}=true" if each == "--standardize" and not _is_scaling(after) else each
        for each, after in zip(words, [*words[1:], ""], strict=False)
    ]


def _is_scaling(text: str) -> bool:
    return word(text) in _SCALINGS or (text.lstrip().startswith("{") and ":" in text)


def _scaling(text: str) -> Any:
    if word(text) in _SCALINGS:
        return _SCALINGS[word(text)]
    try:
        return ScalingConstants.model_validate_json(text).model_dump()
    except ValidationError as error:
        fault = error.errors()[0]
        cause = ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]]))
        detail = f"""give fixed, or {{"center": [...], "scale": [...]}} ({cause})"""
        raise argparse.ArgumentTypeError(detail) from None


def _transform(text: str) -> Any:
    if text.lstrip().startswith("{"):
        return _params(text)
    if word(text) not in (*get_args(TransformName), "none"):
        raise argparse.ArgumentTypeError(f"give rank, clip, none or constants, and not {text!r}")
    return None if word(text) == "none" else word(text)


def add_cost_flag(group: argparse._ArgumentGroup) -> None:
    text = (
        "The most cross-validated balanced accuracy that a suggested model may give up against "
        f"yours: 5%% is five points, and none lifts the limit. Default: {MAX_COST}."
    )
    group.add_argument(
        "--max-cost", type=_share_or_none, default=argparse.SUPPRESS, metavar="AMOUNT", help=text
    )


def _share_or_none(text: str) -> float | None:
    return None if word(text) == "none" else share(text)


def cost_limit(arguments: argparse.Namespace) -> dict[str, Any]:
    """Unlike any other flag's None, this one's is not the default."""
    return {"max_cost": arguments.max_cost} if "max_cost" in arguments else {}


def _number_or_none(text: str) -> float | None:
    try:
        return None if word(text) == "none" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number") from None


def add_proof_flags(group: argparse._ArgumentGroup) -> None:
    text = "--no-prove only attacks the model: that is quicker, and proves nothing. Default: prove."
    group.add_argument("--prove", action=argparse.BooleanOptionalAction, help=text)
    text = "Your LogisticRegression's, which a metric's proof then allows for. Default: none."
    group.add_argument("--tol", type=float, help=text)
    text = f"Random sets of bad rows to refit on; in an audit, only an estimator. Default: {DRAWS}."
    group.add_argument("--draws", type=int, metavar="N", help=text)


def add_question_flags(
    parser: argparse.ArgumentParser, *, compares: bool
) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("the question")
    add, threats = group.add_argument, [*CONTAMINATIONS]
    text = "What a bad row is." + " Default: label_flip, bounded and arbitrary in turn." * compares
    add("--contamination", type=word, choices=threats, help=text)
    limited = f"For {' or '.join(WITH_RADIUS)}"
    text = "from the mean row. Default: that of the farthest clean row, or none with --within."
    add("--radius", type=float, help=f"{limited}: how far a bad row may lie {text}")
    text = "keep each column of a bad row between its least and greatest value in the table."
    add("--within", type=word, choices=["range"], help=f"{limited}: {text}")
    add("--angle-metric", type=word, choices=["euclidean", "covariance"])
    text = "Default: standard" + (
        " for a named model, quick for a comparison." if compares else "."
    )
    add("--effort", type=word, choices=["quick", "standard", "thorough"], help=text)
    add("--seed", type=int, help="Default: 0.")
    add("--time-limit", dest="time_limit_s", type=float, metavar="SECONDS", help="For each job.")
    add("--name", help="Your own tag for the jobs.")
    _add_suspect_flags(parser)
    return group


def _add_suspect_flags(parser: argparse.ArgumentParser) -> None:
    about = "A column that is named here, or by --gap-by, joins --group-columns."
    add = parser.add_argument_group("which rows can be bad (default: any)", about).add_argument
    text = 'Only rows with one of these values; the rest are trusted. Quote a comma, as in a="b,c".'
    add("--only", action="append", type=_only, metavar="COLUMN=VALUE[,...]", help=text)
    add("--from-class", metavar="CLASS", help="Only rows of that class.")
    text = "Whole groups of that column go bad, and every count and share is of groups."
    add("--by", metavar="COLUMN", help=text)


def _only(text: str) -> tuple[str, list[str]]:
    column, _, values = text.partition("=")
    if not (column and values) or "\n" in values or "\r" in values:
        raise argparse.ArgumentTypeError(f"write {text!r} as vendor=b or vendor=b,c is written")
    return column, next(csv.reader([values], skipinitialspace=True))


def _threat_fields(arguments: argparse.Namespace) -> dict[str, Any]:
    fields = given(arguments, "from_class", "by", "low", "high")
    if not arguments.only:
        return fields
    column, *others = dict(arguments.only)
    if others:
        raise invalid(f"--only takes one column, and names both {column!r} and {others[0]!r}.")
    values = [value for _, values in arguments.only for value in values]
    return fields | {"only": {"column": column, "values": values}}


def group_columns(arguments: argparse.Namespace) -> list[str] | None:
    """Those of --group-columns, and any that the question names."""
    flags = vars(arguments)
    named = [*dict(flags.get("only") or ()), flags.get("by"), flags.get("gap_by")]
    named += _effects_and_clusters(flags)
    return [*dict.fromkeys(filter(None, [*(arguments.group_columns or ()), *named]))] or None


def _effects_and_clusters(flags: Mapping[str, Any]) -> list[str]:
    return [*filter(None, [*(flags.get("fixed_effects") or ()), flags.get("cluster")])]


def excluded_columns(arguments: argparse.Namespace) -> list[str] | None:
    """Those of --exclude, and any of fixed effects or clusters that no flag makes a feature."""
    flags = vars(arguments)
    wanted = [flags.get(name) for name in ("label", "sign", "significance", "minus")]
    for name in ("include", "categorical", "group_columns", "features"):
        wanted += flags.get(name) or ()
    beside = [column for column in _effects_and_clusters(flags) if column not in wanted]
    return [*dict.fromkeys([*(arguments.exclude or ()), *beside])] or None


def add_gap_flag(group: argparse._ArgumentGroup) -> None:
    text = f"The column whose groups the {any_of(_BETWEEN_GROUPS)} compares."
    group.add_argument("--gap-by", metavar="COLUMN", help=text)


def gap_groups(arguments: argparse.Namespace, metrics: Sequence[str]) -> dict[str, str]:
    """A request calls this `by` too, so its own refusal would point at the wrong flag."""
    asked = [name for name in metrics if name in _BETWEEN_GROUPS]
    if asked and arguments.gap_by is None:
        raise invalid(f"{asked[0]} needs --gap-by: the column whose groups it compares.")
    if arguments.gap_by is not None and not asked:
        raise invalid(f"--gap-by needs the metric {' or '.join(_BETWEEN_GROUPS)}.")
    return {"by": arguments.gap_by} if asked else {}


def given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def choices_from(arguments: argparse.Namespace, **breakdown: Any) -> "AuditChoices":
    from breakdown.service.audit.plan import AuditChoices

    model = _estimator(arguments) if arguments.estimator else _spec(arguments)
    model |= given(arguments, "threshold")
    if arguments.parts is not None:
        if not (arguments.loss or arguments.estimator):
            raise invalid("--parts needs the model that votes: name its --loss or --estimator.")
        model = {"vote": model, "parts": arguments.parts}
    return AuditChoices(
        model,
        arguments.contamination,
        given(arguments, "radius", "within"),
        breakdown,
        given(arguments, "effort", "seed", "time_limit_s", "name"),
        _threat_fields(arguments),
    )


def _estimator(arguments: argparse.Namespace) -> dict[str, Any]:
    others = ("class_weight", "kernel", "regularization_grid", *_KERNEL_OF)
    for name in given(arguments, *_MODEL, *_INTERCEPT, *others):
        flag = f"--{name.replace('_', '-')}"
        raise invalid(f"{flag} belongs to --loss. Give the estimator's parameters with --param.")
    params = {name: value for each in arguments.param or () for name, value in each.items()}
    return {"estimator": arguments.estimator, "params": params}


def _spec(arguments: argparse.Namespace) -> dict[str, Any]:
    if arguments.param:
        raise invalid("--param needs --estimator.")
    model = given(arguments, *_MODEL, *_INTERCEPT) | {
        "class_weight": _class_weight(arguments.class_weight),
        "kernel": _kernel(arguments.kernel or "linear", given(arguments, *_KERNEL_OF)),
    }
    grid = arguments.regularization_grid or []
    if kept := [*takewhile(lambda value: value is not None, reversed(grid))]:
        model["regularization_grid"] = kept[::-1]
    if model.get("rho") == 1 and model.get("loss") in UNCAPPABLE_LOSSES:
        del model["rho"]  # So that --rho 1 takes back an earlier --rho, whatever the loss.
    return model


def _kernel(kind: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
    for name in parameters:
        if _KERNEL_OF[name] != kind:
            raise invalid(f"--{name} needs --kernel {_KERNEL_OF[name]}.")
    return {"type": kind, **parameters}


def _class_weight(words: list[str] | None) -> str | dict[str, str] | None:
    words = words or []
    resets = [at for at, each in enumerate(words) if word(each) in ("balanced", "none")]
    words = words[max(resets, default=0) :]
    if [*map(word, words)] == ["balanced"]:
        return "balanced"
    if not (words := words[1:] if words and word(words[0]) == "none" else words):
        return None
    if not all("=" in word for word in words):
        raise invalid("--class-weight takes `balanced`, or pairs such as yes=3 no=1.")
    return {name: weight for name, _, weight in (word.rpartition("=") for word in words)}


def numbers(metavar: str) -> dict[str, Any]:
    return {"type": float, "action": "extend", "nargs": "+", "metavar": metavar}


def add_criterion_flags(parser: argparse.ArgumentParser, default: str) -> None:
    group = parser.add_argument_group(f"broken means (default: {default})")
    one, add = group.add_mutually_exclusive_group().add_argument, group.add_argument
    names = [*METRICS]
    text = f"One of {', '.join(names)} gets too much worse."
    one("--metric", type=word, choices=names, metavar="METRIC", help=text)
    text = "That row, given as COLUMN=VALUE pairs or a JSON object, gets another class."
    one("--prediction", action="extend", nargs="+", metavar="COLUMN=VALUE", help=text)
    one("--sign", metavar="FEATURE", help="That coefficient is zero or has the other sign.")
    text = "That coefficient's Wald test comes out the other way. A logit needs --regularization 0."
    one("--significance", metavar="FEATURE", help=text)
    one("--angle", type=float, metavar="DEGREES", help="The model has turned that far.")
    add("--at-least", type=share, metavar="LIMIT", help="The metric's floor, such as 0.9 or 90%%.")
    text = "Or the most that it may fall: 5%% is five points."
    add("--max-drop", type=share, metavar="AMOUNT", help=text)
    lower = any_of([name for name, metric in METRICS.items() if metric.lower_is_better])
    add("--at-most", type=share, metavar="LIMIT", help=f"The ceiling of a {lower}.")
    add("--max-rise", type=share, metavar="AMOUNT", help="Or the most that it may rise.")
    add_gap_flag(group)
    text = f"{WHOSE_METRIC} Or, with --sign and several classes, whose coefficient."
    add("--class-value", metavar="CLASS", help=text)
    add("--minus", metavar="FEATURE", help="With --sign: watch the difference from this one.")
    add("--value", type=float, help="With --sign: what it must not cross. Default: 0.")
    add("--level", type=share, metavar="P", help="Of the Wald test. Default: 0.05.")


def criterion_from(arguments: argparse.Namespace) -> dict[str, Any] | None:
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    options = {name: given[name] for name in _CRITERIA_OF if name in given}
    for name in options:
        if not given.keys() & _CRITERIA_OF[name]:
            raise invalid(
                f"--{name.replace('_', '-')} needs --{' or --'.join(_CRITERIA_OF[name])}."
            )
    options |= gap_groups(arguments, [arguments.metric])
    if "metric" in given:
        return {"type": "metric", "metric": given["metric"], **options}
    if "prediction" in given:
        return {"type": "prediction", "row": _row(given["prediction"])}
    if "angle" in given:
        return {"type": "angle", "degrees": given["angle"]}
    for kind in given.keys() & {"sign", "significance"}:
        return {"type": kind, "feature": given[kind], **options}
    return None


def _row(words: list[str]) -> Any:
    if words[0].lstrip().startswith("{"):
        try:
            return json.loads(" ".join(words))
        except (ValueError, RecursionError) as error:
            raise invalid(f"--prediction is not a JSON object ({error}). Correct it.") from None
    pairs = [each.partition("=") for each in words]
    if not all(name and sign for name, sign, _ in pairs):
        raise invalid("--prediction takes pairs such as age=41 smoke=yes, or a JSON object.")
    row = {name: value for name, _, value in pairs}
    if len(row) < len(pairs):
        raise invalid("--prediction names a column twice. Give each once.")
    return row
