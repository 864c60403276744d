"""The hints that lead the checker to a floor. A wrong hint can only lower it."""

import base64
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from breakdown.arrays import Floats

Singles = NDArray[np.float32]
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
    radius: float
    """The tree covers ‖β‖ ≤ radius and |mean score| ≤ reach."""
    reach: float
    axes: Floats
    """Directions of β to branch on: axis 0 is the mean score, 1 is w, and these follow."""
    tree: list[Split | None]
    """In preorder, the lower half first. None is a leaf."""
    hints: list[Hint]
    """One for each leaf."""

    def to_json(self) -> dict[str, Any]:
        lists = {name: getattr(self, name).tolist() for name in ("rival", "knots", "axes")}
        hints = [
            {name: _encoded(array) for name, array in vars(hint).items()} for hint in self.hints
        ]
        return vars(self) | lists | {"hints": hints}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Certificate":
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
        return cls(**content | arrays)


def _encoded(array: Singles) -> str:
    return base64.b64encode(array.astype("<f4").tobytes()).decode()


def _decoded(text: str) -> Singles:
    return np.frombuffer(base64.b64decode(text), "<f4")
