"""Tries to refute an answer about several classes by brute force."""

from operator import itemgetter

import numpy as np

from tests.soundness.class_world import ClassWorld
from tests.soundness.refits import require
from tests.soundness.units import count_units, new_labels, units_of

_MOST_SETS, _POINTS, _SLACK = 1200, 8, 2e-5


class _Trial:
    def __init__(self, case, result):
        self.case, self.threat = case, case.request["contamination"]["type"]
        self.rng, self.witness = np.random.default_rng(0), result["witness"] or {}
        changes = self.witness.get("replacements", []) + self.witness.get("inserted", [])
        self.points = [each["features"] for each in changes if each["features"]]
        plain = ClassWorld(case, case.rows[:0])
        self.distances = lambda rows: np.linalg.norm(
            (rows - case.rows.mean(axis=0)) / plain.scale, axis=1
        )
        self.radius = self.distances(case.rows).max()
        headings = self.rng.normal(size=(_POINTS, case.rows.shape[1]))
        headings *= self.radius / np.linalg.norm(headings, axis=1, keepdims=True)
        drawn = case.rows.mean(axis=0) + headings * plain.scale
        pool = np.vstack([*self.points, *drawn])
        self.world = ClassWorld(
            case, pool[: len(pool) * (self.threat not in ("label_flip", "drop"))]
        )
        self.clean = self.world.refit(self.world.clean)[0]

    def moves(self):
        """What one bad row or group can add to the counts."""
        world, n, units = self.world, len(self.case.rows), units_of(self.case)
        cells = np.eye(world.clean.size).reshape(*world.clean.shape, *world.clean.shape)
        gone = [-cells[unit, world.labels[unit]].sum(axis=0) for unit in units]
        new, flips, placed = cells[n:].reshape(-1, *world.clean.shape), [], []
        for unit, out in zip(units, gone, strict=True):
            relabelled = new_labels(world.labels[unit], world.count, self.rng)
            flips += [out + cells[unit, labels].sum(axis=0) for labels in relabelled]
            placed += [*(out + len(unit) * new)]
        kinds = {"label_flip": flips, "drop": gone, "insert": new}
        return np.array(kinds.get(self.threat, flips + placed))

    def refits(self, most, harm):
        """Of every set of up to `most` bad rows, or else of the most harmful sets extended."""
        sets, moves, found = self.world.clean[None], self.moves(), [self.clean[None]]
        for _ in range(most):
            sets = (sets[:, None] + moves).reshape(-1, *moves.shape[1:])
            sets = np.unique(sets[(sets >= 0).all(axis=(1, 2))], axis=0)
            if not len(sets):
                break
            require(sets.sum(axis=1) > 0, "Something is proved of rows that can empty a class.")
            found.append(self.world.refit(sets))
            worst = np.argsort(-harm(found[-1]), kind="stable")
            sets = sets[worst[: _MOST_SETS // len(moves) + 1]]
        return np.concatenate(found)

    def witness_refit(self):
        counts, n, witness = self.world.clean.copy(), len(self.case.rows), self.witness
        counts[witness["dropped_row_indices"]] = 0
        gone, size = [*witness["dropped_row_indices"]], 0
        kinds = {"drop"} if gone else set()
        for each in witness["replacements"] + witness["inserted"]:
            rows, point = each.get("row_indices", []), each["features"]
            counts[rows] = 0
            copies = each.get("count", len(rows))
            where = n + self.points.index(point) if point else rows
            counts[where, int(each["label"])] += copies if point else 1
            gone, size = gone + rows, size + each.get("count", 0)
            kinds.add("insert" if "count" in each else "bounded" if point else "label_flip")
        allowed = {"bounded", "label_flip"} if self.threat in ("bounded", "arbitrary") else set()
        require(kinds <= (allowed or {self.threat}), "The witness is not permitted.")
        if self.points and self.threat != "arbitrary":
            within = self.distances(np.array(self.points)) <= self.radius * (1 + 1e-8)
            require(within, "The witness is not permitted.")
        units = count_units(self.case, gone)
        require(units is not None, "The witness takes a trusted row, or a part of a group.")
        return size + units, self.world.refit(counts)

    def turns(self, fits):
        j, k = np.triu_indices(self.world.count, 1)
        old, new = self.clean[j, 1:] - self.clean[k, 1:], fits[:, j, 1:] - fits[:, k, 1:]
        lengths = np.linalg.norm(old, axis=1) * np.linalg.norm(new, axis=2)
        cosines = np.where(lengths > 1e-12, (old * new).sum(axis=2) / (lengths + 1e-300), 0)
        return np.degrees(np.arccos(np.clip(cosines, -1, 1))).max(axis=1)

    def leads(self, fits, rows, classes=None):
        design = self.world.designed(rows)
        classes = (design @ self.clean.T).argmax(axis=1) if classes is None else classes
        scores, own = (
            design @ fits.transpose(0, 2, 1),
            np.eye(self.world.count, dtype=bool)[classes],
        )
        return scores[:, own] - np.where(own, -np.inf, scores).max(axis=2)

    def metric(self, name, fits, edge):
        """With the rows whose lead is above `edge` counted as right."""
        labels = self.case.labels
        stakes = {"recall": labels == 1, "balanced_accuracy": 1 / np.bincount(labels)[labels]}
        stakes = stakes.get(name, np.ones(len(labels)))
        leads = self.leads(fits, self.case.rows, None if name == "agreement" else labels)
        return (leads > edge) @ (stakes / stakes.sum())

    def harm(self, fits, doubt=0.0):
        """Positive once broken. A positive doubt counts near things as broken."""
        criterion = self.case.request["criterion"]
        if criterion["type"] == "angle":
            return self.turns(fits) - criterion["degrees"] + 100 * doubt
        if criterion["type"] == "sign":
            place = int(criterion["class_value"]), int(criterion["feature"][1:])
            return doubt - np.sign(self.clean[place]) * fits[:, *place]
        if criterion["type"] == "prediction":
            return doubt - self.leads(fits, np.array([[*criterion["row"].values()]]))[:, 0]
        limit = self.metric(criterion["metric"], self.clean[None], 0) - criterion["max_drop"]
        return limit - self.metric(criterion["metric"], fits, doubt) - 1e-9


def refute_classes(case, result):
    """Raises `Refuted`, or says what stood."""
    if isinstance(result, str):
        return result
    trial = _Trial(case, result)
    stated = np.array(result["fit"]["class_coefficients"]) * trial.world.scale
    require(np.abs(stated - trial.clean[:, 1:]) < 1e-4, "The fit is not the minimiser.")
    if np.abs(trial.leads(trial.clean[None], case.rows)).min() < _SLACK:
        return "tied"
    # The hinge's intercept can be anywhere on a stretch, and a clean fit decides what is asked.
    intercepts = result["fit"]["intercepts"] + stated @ (trial.world.centre / trial.world.scale)
    if case.request["model"]["loss"] == "hinge":
        trial.clean[:, 0] = intercepts
    require(np.abs(intercepts - trial.clean[:, 0]) < 1e-4, "The fit is not the minimiser.")
    return (_bracket if result["kind"] == "breakdown" else _guarantee)(trial, result)


def _bracket(trial, result):
    lower, upper = result["rows_lower"], result["rows_upper"]
    if upper is not None:
        size, refit = trial.witness_refit()
        require(size == upper, "The witness has another size.")
        require(trial.harm(refit, _SLACK) > 0, "The witness does not break the model.")
    if lower > 1:
        fits = trial.refits(lower - 1, trial.harm)
        require(trial.harm(fits, -_SLACK) <= 0, f"rows_lower is {lower}, and fewer break it.")
    return "nothing proved" if lower < 2 else "exact" if lower == upper else "proved"


def _guarantee(trial, result):
    size, refit = trial.witness_refit()
    reached = (
        trial.metric("accuracy", refit, _SLACK) <= result["metrics"]["accuracy"]["shown"] + 1e-9
    )
    require(reached and size <= result["rows"], "The shown accuracy is not the witness's.")
    lows, highs = (np.array(result["scores"][end], float) for end in ("proved_low", "proved_high"))
    if np.isnan(lows).all():
        return "nothing proved"
    rows = trial.case.rows

    def nearness(fits):
        return ((lows - trial.leads(fits, rows)) / (highs - lows + 1e-9)).max(axis=1)

    fits = trial.refits(result["rows"], nearness)
    leads = trial.leads(fits, rows)
    require((lows - _SLACK <= leads) & (leads <= highs + _SLACK), "A score passes its limit.")
    for name, limits in filter(itemgetter(1), result["metrics"].items()):
        require(
            trial.metric(name, fits, -_SLACK) >= (limits["proved"] or 0) - 1e-9,
            f"{name} falls lower.",
        )
    turn = result["angle_degrees"]["proved"] or 180
    require(trial.turns(fits) <= turn + 100 * _SLACK, "A pair turns further.")
    ends = np.array([[c["proved_low"], c["proved_high"]] for c in result["coefficients"]], float).T
    values = (fits[:, :, 1:] / trial.world.scale).reshape(len(fits), -1)
    passes = (values < ends[0] - _SLACK) | (values > ends[1] + _SLACK)
    require(~passes, "A coefficient passes its limit.")
    return "proved"
