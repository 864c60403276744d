"""Checks a result's figures and witnesses, and then looks for bad rows that beat its proofs."""

from itertools import product

import numpy as np

from tests.soundness.refits import require
from tests.soundness.regressions.refits import Refit

_REFITS_OF_A_SIZE, _MOST_SIZE = 120, 5
_AGREE, _TIE = 1e-4, 1e-6
"""statsmodels stops short of a fixed effect that is infinite, which costs it some digits."""


def units_of(case):
    threat, n = case.request["contamination"], len(case.labels)
    suspect = np.ones(n, bool)
    if only := threat.get("only"):
        suspect = np.isin([f"g{code}" for code in case.groups[only["column"]]], only["values"])
    names = case.groups[threat["by"]] if "by" in threat else np.arange(n)
    return [np.flatnonzero(suspect & (names == name)) for name in np.unique(names[suspect])]


def ends_of(case):
    """The least and the most that each row's label can be, if it goes bad."""
    threat, labels = case.request["contamination"], case.labels
    if threat["type"] == "label_flip":
        return np.array([1 - labels] * 2)
    ends = [[threat.get("low", labels.min())], [threat.get("high", labels.max())]]
    return np.minimum(ends, case.beside.get("trials", np.full(len(labels), np.inf)))


class Referee:
    def __init__(self, case):
        self.case, self.units, self.ends = case, units_of(case), ends_of(case)
        self.drops = case.request["contamination"]["type"] == "drop"
        self.rng, self.clean = np.random.default_rng(0), Refit(case)
        self.own = self.watched(self.clean)
        # Robust errors can be 0, so the clean fit's own size takes part.
        self.size = abs(self.own.value) + np.nan_to_num(self.own.error)

    def watched(self, refit):
        return refit.estimate("x", self.case.test.get("minus"))

    def slack(self, refit):
        """Positive while the criterion holds, and NaN if the rows leave no answer."""
        test, found = self.case.test, self.watched(refit)
        if "level" in test:
            side = np.sign(test["level"] - self.own.p_value)
            return side * np.log(test["level"] / np.maximum(found.p_value, 1e-300))
        value = test.get("value", 0.0)
        return np.sign(self.own.value - value) * (found.value - value) / self.size

    def witnessed(self, witness):
        """Its refit and its size, if the threat permits it and its fit is statsmodels' own."""
        rows, labels = [*witness["dropped_row_indices"]], self.case.labels.copy()
        require(not witness["inserted"], "the witness inserts rows")
        require(not (witness["replacements"] if self.drops else rows), "not the threat's edit")
        for change in witness["replacements"]:
            rows += change["row_indices"]
            labels[change["row_indices"]] = float(change["label"])
        low, high = self.ends[:, rows]
        in_range = (low <= labels[rows]) & (labels[rows] <= high)
        require(self.drops or in_range.all(), "a witness's outcome is out of range")
        taken = [unit for unit in self.units if np.isin(unit, rows).any()]
        whole = np.sort(np.concatenate([[], *taken]))
        require(np.array_equal(whole, sorted(rows)), "a trusted row, or a part of a group")
        refit = Refit(self.case, rows * self.drops, labels)
        if not (witness["unidentified"] or witness["separated"]):
            self.require_same(witness["fit"], refit)
        return refit, len(taken)

    def require_same(self, fit, refit):
        own = refit.estimate("x")
        if np.isnan(own.value) and "minus" in self.case.test:
            return
        size = abs(own.value) + abs(self.clean.estimate("x").value) + np.nan_to_num(own.error)
        stated = fit["coefficients"][0]
        require(abs(stated - own.value) <= _TIE * size, f"coefficient {stated}, and not {own}")
        if own.error > _TIE * size:
            stated = (fit["p_values"] or [None])[0]
            agrees = stated is not None and np.isclose(stated, own.p_value, 100 * _AGREE, 1e-12)
            errors = agrees and np.isclose(fit["standard_errors"][0], own.error, 10 * _AGREE, 0)
            require(errors, f"p = {stated} with {fit['standard_errors']}, and not {own}")

    def _ways(self, unit):
        """What the unit's labels can become. A p-value may be worst inside the range."""
        low, high = self.ends[:, unit]
        if self.drops or (low == high).all():
            return [low]
        mixes = self.rng.integers(2, size=(2 * (len(unit) > 1), len(unit)))
        return [low + (high - low) * share for share in (0, 1, self.rng.random(len(unit)), *mixes)]

    def refits(self, most, harms):
        """Each with its size and rows. If a size has too many sets, the worst are extended."""
        parents = [{}]
        for size in range(1, min(most, _MOST_SIZE, len(self.units)) + 1):
            sets, ways = {}, [*map(self._ways, self.units)]
            for parent, (at, own) in product(parents, enumerate(ways)):
                if len(sets) >= _REFITS_OF_A_SIZE and not at:
                    break
                for way, labels in enumerate(own * (at not in parent)):
                    grown = parent | {at: (way, labels)}
                    sets[frozenset((unit, each[0]) for unit, each in grown.items())] = grown
            refits = [*map(self._refit, sets.values())]
            yield from ((size, rows, refit) for rows, refit in refits)
            ranks = np.argsort([harms(refit) for _, refit in refits], axis=0).argsort(axis=0)
            parents = [[*sets.values()][at] for at in np.argsort(ranks.min(axis=1))]

    def _refit(self, bad):
        rows, labels = [], self.case.labels.copy()
        for unit, (_, new) in bad.items():
            rows += self.units[unit].tolist()
            labels[self.units[unit]] = new
        return rows, Refit(self.case, rows) if self.drops else Refit(self.case, (), labels)

    def require_within(self, limits, found, claim):
        """NaN is within no bound, since rows that leave no answer stop a proof."""
        slip = _TIE * (self.size + abs(np.nan_to_num(found.value)))
        low, high = limits["proved_low"], limits["proved_high"]
        require(low is None or low <= found.value + slip, f"{claim} give {found}, below {low}")
        require(high is None or found.value - slip <= high, f"{claim} give {found}, above {high}")
        most = (limits["p_value"] or {}).get("proved_high")
        holds = most is None or most >= 1 or found.p_value <= most * (1 + 10 * _AGREE) + 1e-12
        require(holds, f"{claim} give {found}, above p = {most}")

    def require_on_curve(self, result, size, rows, refit):
        for point in result["curve"]:
            for limits in point["coefficients"].values() if point["rows"] >= size else ():
                self.require_within(limits, self.watched(refit), f"on the curve, the rows {rows}")


def refute_regression(case, result):
    if isinstance(result, str):
        return f"refused: {result}"
    referee = Referee(case)
    referee.require_same(result["fit"], referee.clean)
    return (_guarantee if result["kind"] == "guarantee" else _bracket)(referee, result)


def _bracket(referee, result):
    lower, upper, witness = result["rows_lower"], result["rows_upper"], result["witness"]
    require(lower > 0 or referee.slack(referee.clean) < _TIE, "it is not broken already")
    if witness is not None:
        refit, size = referee.witnessed(witness)
        slack = referee.slack(refit)
        require(lower <= size == upper, "the witness's size is not the bracket's")
        if witness["unidentified"] or witness["separated"]:
            require(np.isnan(slack), "the witness leaves an answer, and is said not to")
        else:
            require(slack < 10 * _AGREE if "level" in referee.case.test else slack < _TIE, "intact")
    for size, rows, refit in referee.refits(lower - 1, lambda refit: [referee.slack(refit)]):
        tie = 10 * _AGREE if "level" in referee.case.test else _TIE
        require(referee.slack(refit) > -tie, f"the rows {rows} give {referee.watched(refit)}")
        referee.require_on_curve(result, size, rows, refit)
    return "only shown" if lower < 2 else "exact" if lower == upper else "proved"


def _guarantee(referee, result):
    def harms(refit):
        found = referee.watched(refit)
        return [found.value, -found.value, *[-found.p_value] * (own["p_value"] is not None)]

    listed = {each["feature"]: each for each in result["coefficients"]}
    own = listed["x"]
    for witness in [result["witness"], *result["witnesses"].values()]:
        require(referee.witnessed(witness)[1] <= result["rows"], "a witness is too large")
    is_proved = own["proved_low"] is not None or own["proved_high"] is not None
    for size, rows, refit in referee.refits(result["rows"] * is_proved, harms):
        for name, limits in listed.items():
            referee.require_within(limits, refit.estimate(name), f"for {name}, the rows {rows}")
        referee.require_on_curve(result, size, rows, refit)
    return "proved" if is_proved else "only shown"
