"""What may happen to one row."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from breakdown.arrays import Floats


class Edit(Enum):
    FLIP = -1
    DROP = -2


@dataclass(frozen=True, eq=False)
class Point:
    """A new row, which replaces a clean one unless it is `inserted`."""

    inputs: Floats
    """Standardised."""
    features: Floats
    sign: float
    inserted: bool = False

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Point):
            return NotImplemented
        alike = (self.sign, self.inserted) == (other.sign, other.inserted)
        return alike and np.array_equal(self.inputs, other.inputs)


Change = Edit | Point
