"""The ways in which raw rows can go bad. A change is a row that goes, a raw row and its label."""

import numpy as np

from tests.soundness.units import new_labels, units_of


class Threat:
    def __init__(self, case, along, rng):
        """`along` is a direction in the inputs that matters to the model."""
        self.case, self.rng, asked = case, rng, case.request["contamination"]
        self.kind, self.mean = asked["type"], case.inputs(case.raw).mean(axis=0)
        self.radius = asked.get("radius") or self.distances(case.raw).max()
        self.radius = np.inf if self.kind == "arbitrary" else self.radius
        self.points = case.raw
        if self.kind not in ("label_flip", "drop"):
            self.points = np.vstack([case.raw, self._new_points(along)])
            self.permitted = np.flatnonzero(self.distances(self.points) <= self.radius)

    def distances(self, raw):
        """A new row is measured as the clean steps would see it."""
        return np.linalg.norm(self.case.inputs(raw) - self.mean, axis=1)

    def _new_points(self, along):
        """At the edge of the radius and near the middle, with new levels and missing cells."""
        case, rng, count = self.case, self.rng, 90
        width, clean = case.pipeline.numbers, case.clean
        headings = np.vstack([along[:width], np.eye(width), rng.normal(size=(3, width))])
        headings = headings[rng.integers(len(headings), size=count)] * rng.choice(
            [-1, 1], (count, 1)
        )
        headings *= clean.scale[:width] / (np.linalg.norm(headings, axis=1, keepdims=True) + 1e-12)
        middles = np.tile(
            clean.centre[:width] + self.mean[:width] * clean.scale[:width], (count, 1)
        )
        middles[::9] = np.nanmedian(case.raw[:, :width], axis=0)
        if case.pipeline.imputer:
            middles[rng.random(middles.shape) < 0.2] = np.nan
        levels = rng.integers(-1, case.pipeline.levels + 1, (count, int(case.pipeline.levels > 0)))
        reach = np.zeros((count, 1))
        for step in 0.5 ** np.arange(20) * min(self.radius, 50):
            farther = np.column_stack([middles + (reach + step) * headings, levels])
            reach += step * (self.distances(farther) <= self.radius)[:, None]
        reach[::9] *= 1e-3
        return np.column_stack([middles + reach * headings, levels])

    def changes(self, count):
        """Those of each way in which a row or a group can go bad. New points are sampled."""
        case, rng, units = self.case, self.rng, units_of(self.case)
        if self.kind == "drop":
            return [[(row, -1, -1) for row in unit.tolist()] for unit in units]
        if self.kind == "label_flip":
            return [
                [*zip(unit.tolist(), unit.tolist(), labels, strict=True)]
                for unit in units
                for labels in new_labels(case.labels[unit], case.n_classes, rng).tolist()
            ]
        if not len(self.permitted):
            return []
        inserts = self.kind == "insert"
        gone = (
            [[-1]] * count
            if inserts
            else [units[at].tolist() for at in rng.choice(len(units), count)]
        )
        new = rng.choice(self.permitted, count), rng.integers(case.n_classes, size=count)
        each = zip(gone, np.column_stack(new).tolist(), strict=True)
        return [[(row, *point) for row in rows] for rows, point in each]

    def grown(self, sets, count):
        """Each set with one more row or group. The same point twice is often the worst."""
        found = set()
        for changes in sets:
            more = self.changes(count // len(sets))
            if changes and self.kind not in ("label_flip", "drop"):
                more[::2] = [
                    [(row, *changes[at % len(changes)][1:]) for row, *_ in one]
                    for at, one in enumerate(more[::2])
                ]
            gone = {row for row, *_ in changes} - {-1}
            found |= {tuple(sorted((*changes, *one))) for one in more if one[0][0] not in gone}
        return sorted(found)

    def table(self, changes):
        """A replacing row inherits its weight, and an inserted one is as heavy as the heaviest."""
        case, (gone, points, labels) = self.case, np.array(changes, int).reshape(-1, 3).T
        kept, new = np.delete(np.arange(len(case.raw)), gone[gone >= 0]), points >= 0
        weights = np.where(gone >= 0, case.weights[gone], case.weights.max())
        return (
            np.vstack([case.raw[kept], self.points[points[new]]]),
            np.append(case.labels[kept], labels[new]),
            np.append(case.weights[kept], weights[new]),
        )
