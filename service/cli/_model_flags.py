"""A model and a `breakdown` request as flags."""

import argparse
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, get_args

from api_schemas.models import LossName
from api_schemas.problems import ServiceError

if TYPE_CHECKING:
    from service.audit.plan import Question

_MODEL = ("loss", "rho", "regularization", "C", "regularization_grid", "l1_ratio", "standardize")
_KERNEL_OF = {"degree": "polynomial", "coef0": "polynomial", "gamma": "gaussian"}


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the model").add_argument
    losses = get_args(LossName)
    text = f"One of {', '.join(losses)}. Default: compare the usual ones."
    add("--loss", type=_word, choices=losses, metavar="LOSS", help=text)
    add("--regularization", type=float, metavar="LAMBDA", help="Default: 0.01.")
    add("--C", "-C", type=float, help="scikit-learn's C, instead of λ.")
    add("--regularization-grid", **_numbers("LAMBDA"), help="Tune λ over these.")
    add("--rho", type=float, help="Cap an unbounded loss at loss(0)/(1 − ρ).")
    add("--l1-ratio", type=float, metavar="R", help="The penalty's ℓ1 share. Default: 0.")
    add("--class-weight", action="extend", nargs="+", metavar="W", help="balanced, or CLASS=WEIGHT")
    add("--kernel", type=_word, choices=["linear", "polynomial", "gaussian"])
    add("--degree", type=int, help="Of the polynomial kernel. Default: 2.")
    add("--coef0", type=float, help="Of the polynomial kernel. Default: 1.")
    add("--gamma", type=float, help="Of the Gaussian kernel. Default: 1/features.")
    add("--standardize", action=argparse.BooleanOptionalAction, help="Default: yes.")

    add = parser.add_argument_group("the question").add_argument
    threats, text = ["label_flip", "bounded", "arbitrary"], "What a bad row is. Default: each."
    add("--contamination", type=_word, choices=threats, help=text)
    add("--radius", type=float, help="Of bounded rows. Default: that of the farthest clean row.")
    add("--angle-metric", type=_word, choices=["euclidean", "covariance"])
    add("--reference-direction", **_numbers("B"), help="Measure angles from these coefficients.")
    text = "Gate: the share of bad rows to survive, such as 0.02 or 2%%."
    add("--tolerate", dest="tolerate_fraction", type=_share, metavar="SHARE", help=text)
    text = "Default: standard with --loss, quick for a comparison."
    add("--effort", type=_word, choices=["quick", "standard", "thorough"], help=text)
    add("--seed", type=int, help="Default: 0.")
    add("--time-limit", dest="time_limit_s", type=float, metavar="SECONDS", help="For each job.")
    add("--name", help="Your own tag for the jobs.")


def question_from(arguments: argparse.Namespace) -> "Question":
    from service.audit.plan import Question

    def given(*names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(arguments, name)) is not None}

    model = given(*_MODEL) | {
        "class_weight": _class_weight(arguments.class_weight),
        "kernel": _kernel(arguments.kernel or "linear", given(*_KERNEL_OF)),
    }
    return Question(
        model,
        arguments.contamination,
        arguments.radius,
        given("angle_metric", "reference_direction", "tolerate_fraction"),
        given("effort", "seed", "time_limit_s", "name"),
    )


def _kernel(kind: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
    for name in parameters:
        if _KERNEL_OF[name] != kind:
            raise _invalid(f"--{name} needs --kernel {_KERNEL_OF[name]}.")
    return {"type": kind, **parameters}


def _class_weight(words: list[str] | None) -> str | dict[str, str] | None:
    if words is None:
        return None
    if [*map(_word, words)] == ["balanced"]:
        return "balanced"
    if not all("=" in word for word in words):
        raise _invalid("--class-weight takes `balanced`, or pairs such as yes=3 no=1.")
    return {name: weight for name, _, weight in (word.rpartition("=") for word in words)}


def _numbers(metavar: str) -> dict[str, Any]:
    return {"type": float, "action": "extend", "nargs": "+", "metavar": metavar}


def _word(text: str) -> str:
    return text.strip().lower().replace("-", "_").replace(" ", "_")


def _share(text: str) -> float:
    try:
        # Shifting the exponent keeps 29% at exactly the 0.29 that could have been typed.
        return float(text.replace("%", "e-2"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"write {text!r} as 0.02 or 2% are written") from None


def _invalid(detail: str) -> ServiceError:
    return ServiceError(422, "invalid_request", detail)
