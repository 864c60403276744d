"""How a certificate stores its arrays: in base64, as little-endian numbers of 32 bits."""

import base64
from typing import Any

import numpy as np
from numpy.typing import NDArray

from breakdown.arrays import Floats
from breakdown.proof.rigour import InvalidProof


def packed(numbers: NDArray[Any]) -> str:
    stored = numbers.astype("<f4" if numbers.dtype.kind == "f" else "<i4")
    return base64.b64encode(stored.tobytes()).decode()


def unpacked(text: str, layout: str = "<f4") -> Floats:
    """As one flat array, which may hold numbers that are not finite."""
    return np.frombuffer(base64.b64decode(text), layout).astype(float)


def as_stored(numbers: Floats) -> Floats:
    """Rounded as `packed` rounds them, so that a search and a later check see the same numbers."""
    with np.errstate(over="ignore"):
        return np.asarray(numbers, np.float32).astype(float, order="C")


def in_range(numbers: Any, limit: float = 1e100) -> Any:
    """The same numbers, unless one is too large to compute with, or is not a number."""
    if not np.all(np.abs(numbers) < limit):
        raise InvalidProof("A number in the certificate is out of range.")
    return numbers
