"""What may happen to one row."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from breakdown.arrays import Floats


class Edit(Enum):
    FLIP = "flip"
    """To another class."""
    DROP = "drop"
    LOWER = "lower"
    """A regression's outcome becomes the least that it may be."""
    RAISE = "raise"


@dataclass(frozen=True, eq=False)
class Point:
    """A new row, which replaces a clean one unless it is `inserted`."""

    inputs: Floats
    """Standardised."""
    features: Floats
    label: int
    inserted: bool = False

    @property
    def sign(self) -> float:
        """Of two classes."""
        return 2.0 * self.label - 1

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Point):
            return NotImplemented
        alike = (self.label, self.inserted) == (other.label, other.inserted)
        return alike and np.array_equal(self.inputs, other.inputs)


Change = Edit | Point
