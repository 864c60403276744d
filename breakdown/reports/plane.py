"""The clean and the broken boundary, with the witness, in the plane that the two models span."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from breakdown.api_schemas.kinds.breakdown import Boundary, Plane, PlanePoint
from breakdown.reports.drawing import CLASS_STYLES, INK, Plot, label, legend
from breakdown.reports.wording import number
from breakdown.wording import counted

_MOST_ADDED = 100
_WIDENING = 2.5


class _Window:
    """A square around most rows, widened for a boundary or a witness that is not far outside."""

    def __init__(self, plane: Plane) -> None:
        rows = np.array([(p.x, p.y) for p in plane.points if p.role != "added"])
        low, high = np.quantile(rows, [0.01, 0.99], axis=0)
        self._span(low, high)
        wanted = [np.array([p.x, p.y]) for p in plane.points if p.role == "added"]
        wanted += [self.foot(line) for line in (plane.clean, plane.broken) if _slopes(line).any()]
        near = [point for point in wanted if self.reach(point) <= _WIDENING]
        self._span(np.min([low, *near], axis=0), np.max([high, *near], axis=0))

    def _span(self, low: np.ndarray, high: np.ndarray) -> None:
        self.centre, self.half = (low + high) / 2, 0.6 * float(np.max(high - low)) or 1.0

    def reach(self, point: np.ndarray) -> float:
        """Above 1 outside the window."""
        return float(np.abs(point - self.centre).max() / self.half)

    def foot(self, line: Boundary) -> np.ndarray:
        """The line's nearest point to the centre."""
        slopes = _slopes(line)
        length = np.hypot(*slopes)
        return self.centre - (line.intercept + slopes @ self.centre) / length * slopes / length


def plane_plot(plane: Plane, classes: dict[bool, str], threat: str = "arbitrary") -> Plot:
    window = _Window(plane)
    lines = {"clean": plane.clean, "broken": plane.broken}
    drawn = {
        name: line
        for name, line in lines.items()
        if _slopes(line).any() and window.reach(window.foot(line)) < 1
    }
    added = [point for point in plane.points if point.role == "added"]
    notes = [f"Each arrow points to the side where that model predicts {classes[True]}."]
    for name in (name for name in lines if name not in drawn):
        side = classes[bool(lines[name].intercept + _slopes(lines[name]) @ window.centre > 0)]
        where = "here" if _slopes(lines[name]).any() else "everywhere"
        notes.append(f"The {name} model predicts {side} {where}, so it has no line to draw.")
    if far := [p for p in added if window.reach(np.array([p.x, p.y])) > 1]:
        notes.append(
            f"The witness puts {counted(sum(p.count for p in far), 'row')} up to "
            f"{number(max(np.hypot(p.x, p.y) for p in far))} units away (drawn at the edge)."
        )
    notes.append("A large table is sampled, and its most extreme rows may lie outside.")

    def draw(axes: Axes) -> None:
        _draw_rows(
            axes, plane.points, classes, "dropped row" if threat == "drop" else "corrupted row"
        )
        _draw_added(
            axes, added[:_MOST_ADDED], window, classes, "added" if threat == "insert" else "moved"
        )
        for name, line in drawn.items():
            _draw_boundary(axes, line, window, name)
        (left, bottom), (right, top) = window.centre - window.half, window.centre + window.half
        axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
        axes.set(xlabel="along the clean model", ylabel="across it")
        legend(axes)

    return Plot("The clean and the broken boundary", draw, " ".join(notes), height_inches=4.2)


def _slopes(line: Boundary) -> np.ndarray:
    return np.array([line.along, line.across])


def _draw_rows(
    axes: Axes, points: Sequence[PlanePoint], classes: dict[bool, str], ringed: str
) -> None:
    for positive, style in CLASS_STYLES.items():
        rows = [p for p in points if p.role != "added" and p.positive == positive]
        x, y, name = [p.x for p in rows], [p.y for p in rows], label(classes[positive], 21)
        axes.plot(x, y, **style, ms=3.5, alpha=0.55, mew=0, label=name)
    if replaced := [point for point in points if point.role == "replaced"]:
        x, y = [p.x for p in replaced], [p.y for p in replaced]
        axes.plot(x, y, "o", color=INK, mfc="none", ms=6, mew=0.7, label=ringed)


def _draw_added(
    axes: Axes, points: Sequence[PlanePoint], window: _Window, classes: dict[bool, str], verb: str
) -> None:
    for positive, marker in ((True, "*"), (False, "X")):
        places = [np.array([p.x, p.y]) for p in points if p.positive == positive]
        if places:
            pulled = [(at - window.centre) / max(window.reach(at) / 0.95, 1) for at in places]
            x, y = (window.centre + pulled).T
            colour, size = CLASS_STYLES[positive]["color"], 14 if positive else 11
            name = f"{verb}, as {label(classes[positive], 11)}"
            axes.plot(x, y, marker, color=colour, mec=INK, ms=size, label=name, zorder=4)


def _draw_boundary(axes: Axes, line: Boundary, window: _Window, name: str) -> None:
    normal = _slopes(line) / np.hypot(*_slopes(line))
    foot, along = window.foot(line), np.array([-normal[1], normal[0]]) * window.half
    x, y = np.array([foot - 3 * along, foot + 3 * along]).T
    axes.plot(x, y, "-" if name == "clean" else "--", color=INK, lw=1.8, label=f"{name} model")
    tail = min(foot + 0.6 * along, foot - 0.6 * along, key=window.reach)
    arrow = {"arrowstyle": "-|>", "color": INK, "shrinkA": 0}
    axes.annotate("", tuple(tail + 0.2 * window.half * normal), tuple(tail), arrowprops=arrow)
