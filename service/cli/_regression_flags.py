"""The flags of a regression, and what they imply, so that nobody says a thing twice."""

import argparse
from typing import Any, get_args

from breakdown.api_schemas.criteria import WaldOptions
from breakdown.api_schemas.models import NUMBER_LOSSES
from breakdown.service.cli._question_flags import given, invalid

_COV_TYPES = {
    name.lower(): name for name in get_args(WaldOptions.model_fields["cov_type"].annotation)
}
_PENALTIES = ("regularization", "C", "regularization_grid")


def add_regression_flags(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    about = (
        "The losses least_squares and poisson read the label as a number. With --outcome number, "
        "the defaults are least squares, no penalty and dropped rows. A column of fixed effects or "
        "clusters is no feature, unless another flag makes it one."
    )
    group = parser.add_argument_group("a regression", about)
    add, options = group.add_argument, WaldOptions.model_fields
    text = "Each group of these columns gets an effect of its own."
    add("--fixed-effects", action="extend", nargs="+", metavar="COLUMN", help=text)
    text = "The standard errors. Stata's `robust` is HC1, with --use-t. Default: nonrobust."
    add("--cov-type", type=_cov_type, choices=[*_COV_TYPES.values()], help=text)
    add("--cluster", metavar="COLUMN", help="Cluster the errors by this column.")
    for name in ("use_t", "use_correction", "df_correction", "expected_information"):
        text = (options[name].description or "").replace("For `cluster`", "With --cluster")
        add(f"--{name.replace('_', '-')}", action=argparse.BooleanOptionalAction, help=text)
    text = "The least that a wrong outcome can be. Default: the least observed."
    add("--low", type=float, metavar="Y", help=text)
    add("--high", type=float, metavar="Y", help="And the greatest.")
    return group


def _cov_type(text: str) -> str:
    return _COV_TYPES.get(text.strip().lower(), text)


def wald_fields(arguments: argparse.Namespace) -> dict[str, Any]:
    return given(arguments, *WaldOptions.model_fields)


def imply_regression(arguments: argparse.Namespace) -> bool:
    """Fills in the flags that follow from those given. Returns whether it is a regression."""
    if given(arguments, "low", "high"):
        if arguments.contamination not in (None, "outcome"):
            raise invalid("--low and --high belong to --contamination outcome. Leave them out.")
        arguments.contamination = "outcome"
    if arguments.cluster is not None:
        arguments.cov_type = arguments.cov_type or "cluster"
    needs_number = arguments.loss in NUMBER_LOSSES or arguments.contamination == "outcome"
    if needs_number or given(arguments, "exposure_column", "trials_column"):
        arguments.outcome = arguments.outcome or "number"
    is_number = arguments.outcome == "number"
    if not (is_number or _needs_a_regression(arguments)):
        return False
    arguments.contamination = arguments.contamination or "drop"
    if arguments.estimator is None:
        arguments.loss = arguments.loss or _usual_loss(arguments, is_number)
        if not given(arguments, *_PENALTIES):
            arguments.regularization = 0.0
    return True


def _needs_a_regression(arguments: argparse.Namespace) -> bool:
    """Of a label with two classes."""
    has_own_test = arguments.use_t or arguments.cov_type not in (None, "nonrobust")
    tests_a_probit = arguments.loss == "probit" and vars(arguments).get("significance")
    return bool(
        has_own_test or tests_a_probit or given(arguments, "fixed_effects", "offset_column")
    )


def _usual_loss(arguments: argparse.Namespace, is_number: bool) -> str:
    if not is_number:
        raise invalid(
            "These flags ask for a regression. Name its --loss: least_squares or poisson for a "
            "number, or logistic or probit for two classes."
        )
    if arguments.trials_column is not None:
        return "logistic"
    return "least_squares" if arguments.exposure_column is None else "poisson"
