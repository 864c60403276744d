"""The hints that lead the checker to a floor. A wrong hint can only lower it."""

import base64
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from breakdown.arrays import Floats, Singles
from breakdown.proof.cells.plane import PlaneCertificate

Split = tuple[int, float]
"""An axis and a cut."""


@dataclass(frozen=True)
class Hint:
    moments: Singles
    """θ in the first column; the others, V, give a row's margin the spread ‖Vᵀzᵢ‖."""
    multipliers: Singles
    """One for each axis of the box, then one for the ball."""
    signs: Singles
    """Bounds ‖β‖₁ by signs·β; empty without an ℓ1 penalty."""
    rival: Singles
    """This box's own, or empty."""


@dataclass(frozen=True)
class Certificate:
    rival: Floats
    price: float
    """Of a contaminated row; unused for a bounded loss, as are the knots."""
    knots: Floats
    spacing: float
    ball: float
    """The tree covers ‖β‖ ≤ ball and |mean score| ≤ reach. In JSON its key is `radius`."""
    reach: float
    axes: Floats
    """Directions of β to branch on: axis 0 is the mean score, 1 is the normal, and these follow."""
    tree: list[Split | None]
    """In preorder, the lower half first. None is a leaf."""
    hints: list[Hint]
    """One for each leaf."""
    first_axis: Floats = field(default_factory=lambda: np.empty(0))
    """A linear function of θ to take the mean score's place as axis 0."""

    def to_json(self) -> dict[str, Any]:
        arrays = ("rival", "knots", "axes", "first_axis")
        lists = {name: getattr(self, name).tolist() for name in arrays}
        hints = [
            {name: _encoded(array) for name, array in vars(hint).items()} for hint in self.hints
        ]
        content = vars(self) | lists | {"hints": hints}
        return {"radius" if name == "ball" else name: value for name, value in content.items()}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Certificate | PlaneCertificate":
        """Whichever kind of proof for a half-space it holds."""
        if content.get("kind") == "plane":
            return PlaneCertificate.from_json(content)
        rival = np.array(content["rival"], float)
        hints = [
            Hint(
                _decoded(hint["moments"]).reshape(len(rival), -1),
                _decoded(hint["multipliers"]),
                _decoded(hint["signs"]),
                _decoded(hint["rival"]),
            )
            for hint in content["hints"]
        ]
        axes = np.array(content["axes"], float).reshape(-1, len(rival) - 1)
        tree = [
            None if node is None else (int(node[0]), float(node[1])) for node in content["tree"]
        ]
        arrays: dict[str, Any] = {"rival": rival, "axes": axes, "tree": tree, "hints": hints}
        arrays["knots"] = np.array(content["knots"], float)
        arrays["first_axis"] = np.array(content.get("first_axis", []), float)
        named = {"ball" if name == "radius" else name: value for name, value in content.items()}
        return cls(**named | arrays)


def _encoded(array: Singles) -> str:
    return base64.b64encode(array.astype("<f4").tobytes()).decode()


def _decoded(text: str) -> Singles:
    return np.frombuffer(base64.b64decode(text), "<f4")
