"""Tries to refute what is proved of a model whose steps are trained again."""

import numpy as np

from tests.soundness.losses import Loss
from tests.soundness.measures import cut_of
from tests.soundness.refits import require
from tests.soundness.steps.threats import Threat
from tests.soundness.steps.training import Models, trained

_DOUBT = 5e-5


class _Claims:
    """Each is a floor on one quantity. `slacks` has a column for each, and none may be below 0."""

    def __init__(self, case, result):
        self.case, self.result, fit = case, result, result["fit"]
        several = case.n_classes > 2
        self.units = case.clean.scale if case.is_own else 1.0
        slopes = np.atleast_2d(fit["class_coefficients" if several else "coefficients"])
        intercepts = np.reshape(fit["intercepts" if several else "intercept"], (-1, 1))
        scores = intercepts + slopes @ case.table(case.test_raw).T
        self.clean = Models(scores[None], (slopes * self.units)[None])
        self.predicted = self._by_class(self.clean)[0].argmax(axis=0)

    def _by_class(self, models):
        scores = models.scores
        cuts = np.full_like(scores, cut_of(self.case.request["model"]))
        return scores if self.case.n_classes > 2 else np.concatenate([cuts, scores], axis=1)

    def leads(self, models, classes):
        scores, own = self._by_class(models), np.arange(self.case.n_classes)[:, None] == classes
        return (scores * own).sum(axis=1) - np.where(own, -np.inf, scores).max(axis=1)

    def degrees(self, models):
        old, new = self.clean.coefficients, models.coefficients
        if self.case.n_classes > 2:
            j, k = np.triu_indices(self.case.n_classes, 1)
            old, new = old[:, j] - old[:, k], new[:, j] - new[:, k]
        lengths = np.linalg.norm(old, axis=2) * np.linalg.norm(new, axis=2)
        # A constant model has turned by 90°.
        cosines = (old * new).sum(axis=2) / np.where(lengths > 1e-12, lengths, np.inf)
        return np.degrees(np.arccos(np.clip(cosines, -1, 1))).max(axis=1)

    def metric(self, name, models, doubt=_DOUBT):
        case, labels = self.case, self.case.test_labels
        stakes = case.weights if case.test_raw is case.raw else np.ones(len(labels))
        if name == "balanced_accuracy":
            stakes = stakes / np.bincount(labels, stakes)[labels]
        stakes = stakes * (labels == 1 if name == "recall" else 1)
        leads = self.leads(models, self.predicted if name == "agreement" else labels)
        # The trace of the leads guides the search across the metric's flat steps.
        return ((leads > -doubt) + 1e-11 * np.tanh(leads)) @ (stakes / stakes.sum())

    def slacks(self, models, doubt=_DOUBT):
        """By name. `doubt` favours the model."""
        if self.result["kind"] == "guarantee":
            return self._of_guarantee(models)
        criterion = self.case.request["criterion"]
        if criterion["type"] == "angle":
            slack = criterion["degrees"] - self.degrees(models) + 300 * doubt
        elif criterion["type"] == "sign":
            place = ..., int(self.case.n_classes > 2), int(criterion["feature"][1:]) - 1
            slack = models.coefficients[place] * np.sign(self.clean.coefficients[place]) + doubt
        elif criterion["type"] == "prediction":
            slack = self.leads(models, self.predicted)[:, 0] + doubt
        else:
            limit = self.metric(criterion["metric"], self.clean, 0) - criterion["max_drop"]
            slack = self.metric(criterion["metric"], models, doubt) - limit + 1e-9
        return {"the criterion": slack}

    def _of_guarantee(self, models):
        result, found = self.result, {}
        if (turn := result["angle_degrees"]["proved"]) is not None:
            found["the angle"] = turn - self.degrees(models) + 300 * _DOUBT
        for name, limits in result["metrics"].items():
            if limits and limits["proved"]:
                found[name] = self.metric(name, models) - limits["proved"] + 1e-9
        leads = self.leads(models, self.predicted)
        scores = leads if self.case.n_classes > 2 else models.scores[:, 0]
        coefficients = (models.coefficients / self.units).reshape(len(scores), -1)
        for end, side in (("proved_low", 1), ("proved_high", -1)):
            of_coefficients = [one[end] for one in result["coefficients"]]
            for name, values, limits in (
                ("coefficient", coefficients, of_coefficients),
                ("score", scores, result["scores"][end]),
            ):
                for at, limit in enumerate(limits):
                    if limit is not None:
                        found[f"{name} {at}'s {end}"] = side * (values[:, at] - limit) + _DOUBT
        for at, status in enumerate(result["scores"]["status"]):
            if status == "proved":
                found[f"prediction {at}"] = leads[:, at] + _DOUBT
        return found


def refute_steps(case, result):
    """Raises `Refuted` if any retraining beats the result. Otherwise says how much it claimed."""
    if isinstance(result, str):
        return f"refused: {result}"
    claims, model, rng = _Claims(case, result), case.request["model"], np.random.default_rng(0)
    loss, whole = Loss(model["loss"]), (case.raw, case.labels, case.weights)
    if loss.convex:
        own = trained(case, [whole], model).coefficients
        require(np.abs(own - claims.clean.coefficients) < 1e-3, "The fit is not the minimiser.")
    if case.is_own and loss.convex and not loss.kinked and result.get("rows_upper"):
        table = _witness_table(case, result["witness"])
        if len({*table[1]}) == case.n_classes:
            slack = claims.slacks(trained(case, [table], model), -_DOUBT)["the criterion"]
            require(slack <= 0, "The witness does not break the retrained model.")
    rows = result["rows"] if result["kind"] == "guarantee" else (result["rows_lower"] or 0) - 1
    if rows < 1 or not claims.slacks(claims.clean) or not result["methods"]:
        return "nothing proved"
    threat = Threat(case, claims.clean.coefficients[0, -1], rng)
    for penalty in case.request.get("steps", {}).get("penalties") or [model]:
        _search(claims, threat, penalty, rows, 250 if loss.convex else 60)
    return "proved"


def _search(claims, threat, penalty, rows, breadth):
    """Sets grow by a row at a time, from those that came closest to passing some limit."""
    case, sets = claims.case, [()]
    for size in range(1, rows + 1):
        if not (sets := threat.grown(sets, breadth)):
            return
        tables = [*map(threat.table, sets)]
        for raw, labels, _ in tables:
            has_all = len({*labels}) == case.n_classes and not np.isnan(raw).all(axis=0).any()
            require(has_all, "Something is proved of rows that leave nothing to train on.")
        named = claims.slacks(trained(case, tables, penalty))
        slacks = np.array([*named.values()])
        if len(failing := np.flatnonzero((slacks < 0).any(axis=0))[:8]):
            # A bounded loss's refit must first be shown to be the best.
            again = claims.slacks(trained(case, [tables[at] for at in failing], penalty, 100))
            for name, slack in again.items():
                changes, least = sets[failing[slack.argmin()]], slack.min()
                require(least >= 0, f"{size} rows pass {name} by {-least:.3g}: {changes}")
        nearness = (slacks - slacks.min(axis=1, keepdims=True)).argsort(axis=1)
        room = slacks.min(axis=1) / (np.ptp(slacks, axis=1) + 1e-6)
        order = nearness[room.argsort()].T.ravel()
        sets = [sets[at] for at in [*dict.fromkeys(order.tolist())][: max(breadth // 40, 2)]]


def _witness_table(case, witness):
    raw, labels, weights = case.raw.copy(), case.labels.copy(), case.weights
    for each in witness["replacements"]:
        labels[each["row_indices"]] = int(each["label"])
        if each["features"] is not None:
            raw[each["row_indices"]] = each["features"]
    for each in witness["inserted"]:
        raw = np.vstack([raw, *[each["features"]] * each["count"]])
        labels = np.append(labels, [int(each["label"])] * each["count"])
        weights = np.append(weights, [weights.max()] * each["count"])
    gone = witness["dropped_row_indices"]
    return tuple(np.delete(each, gone, axis=0) for each in (raw, labels, weights))
