"""A guarantee in one sentence."""

import math

from api_schemas.contamination import Contamination
from api_schemas.kinds.guarantee import MetricLimits
from breakdown.answers.sentences import percent
from breakdown.wording import counted

_THREATS = {
    "label_flip": ("label", "wrong"),
    "drop": ("row", "left out"),
    "insert": ("row", "added within the radius"),
    "bounded": ("row", "replaced within the radius"),
    "arbitrary": ("row", "replaced by anything"),
}


def promise(contamination: Contamination, rows: int, chosen: int, accuracy: MetricLimits) -> str:
    if rows == 0:
        return f"With no bad rows, accuracy is {percent(accuracy.clean)}."
    noun, fate = _THREATS[contamination.type]
    bad = f"{counted(rows, noun)} {'is' if rows == 1 else 'are'} {fate}"
    # Rounded down, since it is a promise.
    floor = percent(math.floor(1000 * accuracy.proved + 1e-6) / 1000)
    proved = (
        f"Whichever {bad}, accuracy stays at or above {floor}"
        if accuracy.proved
        else f"No floor on accuracy is proved when {bad}"
    )
    if not chosen:
        return f"{proved}; no attack took it below the clean {percent(accuracy.clean)}."
    ones = "1 chosen one brings" if chosen == 1 else f"{chosen:,} chosen ones bring"
    return f"{proved}; {ones} it from {percent(accuracy.clean)} to {percent(accuracy.shown)}."
