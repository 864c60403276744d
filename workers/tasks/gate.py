"""What a bracket means to the person who asked: the verdict, the finding, and what to try next."""

import math
from decimal import Decimal
from typing import Literal

from api_schemas.kinds.breakdown import BreakdownRequest, Recommendation
from api_schemas.models import BOUNDED_LOSSES
from workers.tasks.models import model_name, pinned

Verdict = Literal["pass", "fail", "inconclusive"]

_NOUNS = {
    "arbitrary": "arbitrary row",
    "bounded": "in-radius row",
    "label_flip": "flipped label",
}


def rows_tolerated(fraction: float | None, n_rows: int) -> int | None:
    """In decimal arithmetic, so that 0.29 of 100 rows is 29."""
    return None if fraction is None else math.floor(Decimal(repr(fraction)) * n_rows)


def _rows(count: int, request: BreakdownRequest) -> str:
    assert request.contamination is not None
    return f"{count:,} {_NOUNS[request.contamination.type]}{'' if count == 1 else 's'}"


def judge(request: BreakdownRequest, lower: int, upper: int, tolerated: int) -> tuple[Verdict, str]:
    asked = _rows(tolerated, request)
    if lower > tolerated:
        return "pass", f"It is proved that {asked} cannot break the model."
    if upper <= tolerated:
        return "fail", f"The model must survive {asked}, and a witness of {upper:,} breaks it."
    return "inconclusive", (
        f"The model must survive {asked}. Only {lower - 1:,} are proved safe, and the smallest "
        f"witness found has {upper:,}."
    )


def summarise(request: BreakdownRequest, lower: int, upper: int, n_rows: int) -> str:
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


def recommend(
    request: BreakdownRequest, regularization: float, upper: int, verdict: Verdict | None
) -> list[Recommendation]:
    """Each is worth a try, and none is promised to pass."""
    assert request.contamination is not None
    model, ideas = request.model, []

    def suggest(message: str, **changes: object) -> None:
        changed = BreakdownRequest.model_validate(request.model_dump() | changes)
        ideas.append(Recommendation(message=message, request=changed))

    if verdict == "pass" or upper == 0 or (verdict is None and upper > 1):
        return []
    if verdict == "inconclusive" and request.effort != "thorough":
        suggest("Search harder, which may narrow the bracket enough.", effort="thorough")
    unbounded = model.loss not in BOUNDED_LOSSES and model.rho in (None, 1)
    strength = regularization or 0.01
    if unbounded:
        suggest(
            "Try the sigmoid loss. It is bounded, so no single row can outweigh the rest.",
            model=pinned(model, strength, loss="sigmoid", rho=None),
        )
    if unbounded and request.contamination.type == "arbitrary":
        suggest(
            "If you reject rows outside the usual range, ask about rows within it.",
            contamination={"type": "bounded"},
        )
        suggest(
            "If only labels can be wrong, ask about flipped labels.",
            contamination={"type": "label_flip"},
        )
    elif 10 * strength <= 1e12:
        # Past λ = 0.1 a bounded loss tends to the constant classifier.
        stronger = 10 * strength if unbounded else min(10 * strength, 0.1)
        if stronger > regularization:
            suggest(
                f"Try a stronger penalty, λ = {stronger:.3g}. It leaves bad rows less room to "
                "turn the model, at some cost in accuracy.",
                model=pinned(model, stronger),
            )
    if model.class_weight is None and not unbounded and not ideas:
        suggest(
            "Try balanced class weights, which make the constant classifier a worse rival.",
            model=pinned(model, strength, class_weight="balanced"),
        )
    return ideas
