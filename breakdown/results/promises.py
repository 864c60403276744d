"""A guarantee in one sentence."""

import math

from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest, GuaranteeResult
from breakdown.results.sentences import giving_way, on_rows, percent
from breakdown.wording import counted

_THREATS = {
    "label_flip": ("label", "wrong"),
    "drop": ("row", "left out"),
    "insert": ("row", "added within the radius"),
    "bounded": ("row", "replaced within the radius"),
    "arbitrary": ("row", "replaced by anything"),
}


def promise(request: GuaranteeRequest, result: GuaranteeResult, caveat: str = "") -> str:
    """A `caveat` goes with what is proved."""
    rows, chosen, accuracy = result.rows, result.witness.size, result.metrics.accuracy
    metric = f"accuracy {on_rows(request)}"
    if rows == 0:
        return f"With no bad rows, {metric} is {percent(accuracy.clean)}."
    noun, fate = _THREATS[request.contamination.type]
    bad = f"{counted(rows, noun)} {'is' if rows == 1 else 'are'} {fate}"
    if accuracy.proved:
        proved = f"Whichever {bad}, {metric} stays at or above {floor_percent(accuracy.proved)}"
        note = caveat
    else:
        proved, note = f"No floor on {metric} is proved when {bad}", result.no_proof_reason or ""
    shown = f"no attack took it below the clean {percent(accuracy.clean)}"
    if chosen:
        ones = "1 chosen one brings" if chosen == 1 else f"{chosen:,} chosen ones bring"
        shown = f"{ones} it from {percent(accuracy.clean)} to {percent(accuracy.shown)}"
    return f"{proved}; {shown}.{giving_way(result.weakest_pair)} {note}".rstrip()


def floor_percent(share: float) -> str:
    """Rounded down, since it is a promise."""
    return percent(math.floor(1000 * share + 1e-6) / 1000)
