"""Tries to refute a `guarantee` result: its proved limits, its shown values and its witness."""

from operator import itemgetter

import numpy as np

from tests.soundness.measures import Measures
from tests.soundness.newton import minima, separated
from tests.soundness.refits import Undecided, counts_of, located, require
from tests.soundness.search import suspects

DOUBT = 1e-5


class Floors:
    """A result's limits, each as a floor on one quantity; a ceiling is a floor on its negative."""

    def __init__(self, measures, result):
        self.measures, scores = measures, result["scores"]
        self.metrics = [name for name, limits in result["metrics"].items() if limits]
        angle = result["angle_degrees"]
        rows = [("angle", _negated(angle["proved"]), -angle["shown"])]
        for name in self.metrics:
            limits = result["metrics"][name]
            rows.append((name, limits["proved"] or None, limits["shown"]))
        for one in result["coefficients"]:
            rows.append((f"{one['feature']} low", one["proved_low"], one["shown_low"]))
        for one in result["coefficients"]:
            rows.append(
                (f"{one['feature']} high", _negated(one["proved_high"]), -one["shown_high"])
            )
        rows += [(f"score {at} low", low, None) for at, low in enumerate(scores["proved_low"])]
        for at, high in enumerate(scores["proved_high"]):
            rows.append((f"score {at} high", _negated(high), None))
        for at, status in enumerate(scores["status"]):
            edges = (0 if status == "proved" else None, 0 if status == "changed" else None)
            rows.append((f"prediction {at}", *edges))
        self.names = np.array([name for name, *_ in rows])
        self.proved, self.shown = np.array([limits for _, *limits in rows], float).T

    def values(self, fits, doubt=0.0):
        """`doubt` favours the model."""
        measures, scores = self.measures, self.measures.scores(fits)
        beta = fits[:, 1:] / measures.world.scaler.scale if measures.world.linear else fits[:, :0]
        shares = [measures.share(name, fits, doubt) for name in self.metrics]
        leads = (scores - measures.cut) * measures.predicted
        smooth = np.hstack([beta, -beta, scores, -scores, leads])
        angle = 300 * doubt - measures.degrees(fits)
        return np.column_stack([angle, *shares, smooth + 10 * doubt]) + np.sign(doubt) * 1e-9


def _negated(limit):
    return None if limit is None else -limit


def refute_guarantee(world, fit, result, rng):
    measures, budget = Measures(world, fit), result["rows"]
    floors = Floors(measures, result)
    require(budget == world.case.request["rows"], "the budget is not the request's")
    _check_clean(measures, result)
    counts = _check_witness(measures, result, rng)

    found = suspects(world, fit, budget, lambda _, fits: floors.values(fits))
    fits, always_a_fit = [fit], True
    for one, rough in zip([counts, *found.counts], [fit, *found.fits], strict=True):
        if world.penalised or not separated(world, one):
            fits.append(minima(world, one, [fit, rough], rng)[0])
        else:
            always_a_fit = False
    proved = np.isfinite(floors.proved)
    require(always_a_fit or not proved.any(), "rows that leave no fit are proved safe")
    passed = floors.values(np.array(fits), DOUBT).min(axis=0) < floors.proved
    require(not passed.any(), f"a refit passes the proved limit on {floors.names[passed]}")
    crossed = floors.shown < floors.proved - 1e-9
    require(not crossed.any(), f"the shown {floors.names[crossed]} passes its proved limit")

    # A hinge's minimisers can tie, and the oracle knows only one of them.
    if found.exhaustive and always_a_fit and world.loss.convex and not world.loss.kinked:
        unreached = floors.values(np.array(fits), -10 * DOUBT).min(axis=0) > floors.shown
        require(not unreached.any(), f"no set of rows gives the shown {floors.names[unreached]}")
    return ("proved" if proved.any() else "no proof") + ", every set refitted" * found.exhaustive


def _check_clean(measures, result):
    scores, counted = result["scores"], result["predictions"]
    same = np.allclose(scores["scores"], measures.scores(measures.fit), atol=1e-3)
    require(same, "the clean scores are wrong")
    tally = {status: scores["status"].count(status) for status in ("proved", "changed", "unknown")}
    require(counted == tally | {"n": len(scores["scores"])}, "the predictions are miscounted")
    for name, limits in filter(itemgetter(1), result["metrics"].items()):
        require(
            _reaches(measures, name, measures.fit, limits["clean"]), f"the clean {name} is wrong"
        )


def _reaches(measures, name, fit, value):
    least, most = (measures.share(name, fit, doubt) for doubt in (-10 * DOUBT, 10 * DOUBT))
    return least - 1e-9 <= value <= most + 1e-9


def _check_witness(measures, result, rng):
    world, witness = measures.world, result["witness"]
    counts, size = counts_of(world, witness)
    require(size <= result["rows"], "the witness has more rows than the budget")
    if not world.penalised and separated(world, counts):
        require(witness["separated"], "the witness does not say that it separates the classes")
        return counts
    shown = result["metrics"]["accuracy"]["shown"]
    try:
        fit, found = located(world, counts, witness["fit"], [measures.fit], rng)
    except Undecided:
        return counts
    if world.objective(counts, found[0]) < world.objective(counts, fit) - 1e-5:
        fit = found[0]
    require(_reaches(measures, "accuracy", fit, shown), "the witness does not give accuracy.shown")
    return counts
