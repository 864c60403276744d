"""The time of day in whole seconds, for compiled code."""

import math

from numba import types

from breakdown.compiling import compiled

# Linked by name, so that a kernel that calls it can be cached.
_time = types.ExternalFunction("time", types.int64(types.intp))


@compiled()
def now() -> float:
    return float(_time(0))  # type: ignore[call-overload]


@compiled()
def is_past(moment: float) -> bool:
    return moment < math.inf and now() >= moment
