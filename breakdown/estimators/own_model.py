"""What the library needs to know of a user's model. This class itself stands for a spec."""

from dataclasses import dataclass, field
from typing import Any

from api_schemas.models import Model
from api_schemas.witnesses import Assumption
from breakdown.arrays import Floats

LOOSE_TOLERANCE = "its solver's tolerance is too loose here. Lower `tol`, or scale the columns"


@dataclass
class OwnModel:
    model: Model | None
    rows: Any
    """The training rows, as the classifier itself sees them."""
    y: Any
    sample_weight: Any = None
    names: list[str] | None = None
    """Of the columns of `rows`, if it is an array."""
    classes: list[Any] | None = None
    """Of two, the negative first. None for a spec, which reads a table as an upload does."""
    scores: Floats | None = None
    """The user's own fit on `rows`, if there is one."""
    index: Any = None
    """pandas' index of the rows, if they have one."""
    assumptions: list[Assumption] = field(default_factory=list)
    weights_are_counts: bool = False
    """The copies that `sample_weight` stands for go bad one by one."""

    def seen(self, rows: Any) -> Any:
        """Other rows, in the form of `rows`."""
        return rows

    def seen_row(self, row: dict[str, Any]) -> Any:
        """One row as a table in the form of `rows`. None if it is in that form already."""
        return None

    def deployable(self, classifier: Any) -> Any:
        """A model that takes what the user's takes, from a classifier that is fitted on `rows`."""
        return classifier

    def solver_fault(self) -> str | None:
        """Why the user's solver missed its minimum; None if it was fitted on other rows."""
        return None
