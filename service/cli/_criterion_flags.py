"""What broken means, as flags."""

import argparse
import json
from typing import Any, get_args

from breakdown.api_schemas.criteria import MetricName
from breakdown.service.cli._words import invalid, share, word

WHOSE_RECALL = (
    "Whose recall. Default: --positive, or the 1 or true of labels that are 0/1, ±1 or false/true."
)
_OPTIONS_OF = {"significance": ("level",), "metric": ("at_least", "max_drop", "class_value")}


def add_criterion_flags(parser: argparse.ArgumentParser, default: str) -> None:
    group = parser.add_argument_group(f"broken means (default: {default})")
    one, add = group.add_mutually_exclusive_group().add_argument, group.add_argument
    names = get_args(MetricName)
    text = f"One of {', '.join(names)} falls too low."
    one("--metric", type=word, choices=names, metavar="METRIC", help=text)
    text = "That row, given as COLUMN=VALUE pairs or a JSON object, gets another class."
    one("--prediction", action="extend", nargs="+", metavar="COLUMN=VALUE", help=text)
    one("--sign", metavar="FEATURE", help="That coefficient is zero or has the other sign.")
    text = "That coefficient's Wald test comes out the other way. Needs --regularization 0."
    one("--significance", metavar="FEATURE", help=text)
    one("--angle", type=float, metavar="DEGREES", help="The model has turned that far.")
    add("--at-least", type=share, metavar="SHARE", help="The metric's floor, such as 90%%.")
    text = "Or the most that it may fall: 5%% is five points."
    add("--max-drop", type=share, metavar="SHARE", help=text)
    add("--class-value", metavar="CLASS", help=WHOSE_RECALL)
    add("--level", type=share, metavar="P", help="Of the Wald test. Default: 0.05.")


def criterion_from(arguments: argparse.Namespace) -> dict[str, Any] | None:
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    options = {}
    for kind, names in _OPTIONS_OF.items():
        for name in given.keys() & names:
            if kind not in given:
                raise invalid(f"--{name.replace('_', '-')} needs --{kind}.")
            options[name] = given[name]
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
