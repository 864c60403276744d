"""A result as the first release wrote it. Stored sentences stay as they are, so these must too."""

import math
from decimal import Decimal
from typing import Any, TypeVar

from pydantic import BaseModel

from api_schemas.base import Notice
from breakdown.answers.model_names import model_name
from breakdown.answers.verification.evidence import require

Result = TypeVar("Result", bound=BaseModel)

_NOUNS = {"arbitrary": "arbitrary row", "bounded": "in-radius row", "label_flip": "flipped label"}
_SHARED = "summary warnings truncated kind n_rows rows_lower"
_FIELDS = {
    "BreakdownResult": f"{_SHARED} rows_estimate rows_upper fraction_lower fraction_upper "
    "paper_lower_bound paper_upper_bound gap fit minus_fit witness radius rows_tolerated verdict "
    "verdict_reason recommendations",
    "LossDesignResult": f"{_SHARED} rho_star model points",
    "Witness": "replacements fit angle_degrees clean_error proved",
    "Replacement": "row_indices row_ids features label",
    "Fit": "intercept coefficients standardized_intercept standardized_coefficients objective "
    "training_error balanced_error norm regularization converged kernel_rank",
}


def rewritten(request: Any, stated: Any, expected: Result) -> tuple[Result, list[str]]:
    """Today's result in that release's terms, and what its reader should know."""
    threat = getattr(request, "contamination", None)
    asked_then = getattr(request, "criterion", None) is None and (
        not threat or threat.type in _NOUNS
    )
    asked_then = asked_then and request.kind != "guarantee"
    require(asked_then, "The certificate is the first release's, which had no such request.")
    today: Any = _without_additions(expected)
    known = {warning.code for warning in stated.warnings}
    notes = [f"This version also warns: {w.message}" for w in today.warnings if w.code not in known]
    changes = {
        "warnings": [_as_worded(w) for w in today.warnings if w.code in known],
        "summary": today.summary.replace("arbitrary row breaks", "arbitrary rows break"),
    }
    if request.kind == "breakdown":
        changes |= _sentences(request, today.rows_lower, today.rows_upper, today.n_rows)
        if request.tolerate_fraction and changes["rows_tolerated"] == 0:
            notes.append("The gate's share is less than one row, so its verdict tested nothing.")
    return today.model_copy(update=changes), notes


def _as_worded(warning: Notice) -> Notice:
    if warning.code != "witness_not_categorical":
        return warning
    message = "The witness's points treat categories as numbers, so they may not be valid rows."
    return warning.model_copy(update={"message": message})


def _without_additions(model: Any) -> Any:
    if isinstance(model, list):
        return [*map(_without_additions, model)]
    if type(model).__name__ not in _FIELDS:
        return model
    fields = {name: getattr(model, name) for name in _FIELDS[type(model).__name__].split()}
    return type(model)(**{name: _without_additions(value) for name, value in fields.items()})


def _sentences(request: Any, lower: int, upper: int, n_rows: int) -> dict[str, Any]:
    tolerated = verdict = reason = None
    if request.tolerate_fraction is not None:
        tolerated = math.floor(Decimal(repr(request.tolerate_fraction)) * n_rows)
        verdict, reason = _judged(_rows(tolerated, request), lower, upper, tolerated)
    summary = _summary(request, lower, upper, n_rows)
    return {
        "summary": summary,
        "rows_tolerated": tolerated,
        "verdict": verdict,
        "verdict_reason": reason,
    }


def _rows(count: int, request: Any) -> str:
    return f"{count:,} {_NOUNS[request.contamination.type]}{'' if count == 1 else 's'}"


def _judged(asked: str, lower: int, upper: int, tolerated: int) -> tuple[str, str]:
    if lower > tolerated:
        return "pass", f"It is proved that {asked} cannot break the model."
    if upper <= tolerated:
        return "fail", f"The model must survive {asked}, and a witness of {upper:,} breaks it."
    return "inconclusive", (
        f"The model must survive {asked}. Only {lower - 1:,} are proved safe, and the smallest "
        f"witness found has {upper:,}."
    )


def _summary(request: Any, lower: int, upper: int, n_rows: int) -> str:
    model = f"the {model_name(request.model)} model"
    if upper == 0:
        return f"On the clean rows, {model} is already 90° or more from the reference direction."
    shown = f"{_rows(upper, request)} of {n_rows:,} ({upper / n_rows:.1%}) can turn {model} by 90°"
    if upper == 1:
        return f"Just {shown}."
    if lower == upper:
        return f"Exactly {shown}: it is proved that fewer cannot."
    if lower == 1:
        return f"{shown}. No smaller number is proved safe."
    return f"{shown}. It is proved that fewer than {lower:,} ({lower / n_rows:.1%}) cannot."
