"""What the manual says that angles, predictions, metrics and tests are, for many fits at once."""

import numpy as np
from scipy.special import expit, logit, ndtri


def cut_of(model):
    """The score above which a row is positive."""
    if "threshold" not in model:
        return 0.0
    is_probability = model["loss"] == "logistic" and model.get("rho") in (None, 1)
    return logit(model["threshold"]) if is_probability else model["threshold"]


class Measures:
    def __init__(self, world, fit):
        request, rows = world.case.request, world.design[: world.n, 1:]
        self.world, self.fit, self.reference = world, fit, fit[1:]
        if request.get("reference_direction"):
            self.reference = request["reference_direction"] * world.scaler.scale
        self.metric = np.eye(world.size - 1)
        if request.get("angle_metric") == "covariance":
            self.metric = np.atleast_2d(np.cov(rows.T))
        self.cut = cut_of(request["model"])
        self.predicted = np.where(self.scores(fit) > self.cut, 1, -1)

    def wall(self):
        """The unit normal of the half-space of models that have turned by 90°."""
        normal = np.append(0, self.metric @ self.reference)
        return normal / np.linalg.norm(normal)

    def degrees(self, fits):
        """A constant model has turned by 90°."""
        beta, image = fits[..., 1:], self.metric @ self.reference
        squares = ((beta @ self.metric) * beta).sum(axis=-1) * (self.reference @ image)
        cosine = beta @ image / np.sqrt(np.maximum(squares, 1e-300))
        return np.degrees(np.arccos(np.clip(cosine, -1, 1)))

    def scores(self, fits):
        return fits @ self.world.test_design.T

    def share(self, name, fits, doubt=0.0, sign=1):
        """A metric. A score within `doubt` of 0 is right, or wrong if `doubt` is negative."""
        truth = self.predicted if name == "agreement" else self.world.test_signs
        margins = (self.scores(fits) - self.cut) * truth + doubt
        # The trace of the margins leads a search across the metric's flat steps.
        right = (margins > 0) + 1e-11 * np.tanh(margins)

        def among(rows):
            return np.average(right, axis=-1, weights=self.world.test_parts * rows)

        if name == "balanced_accuracy":
            return (among(truth < 0) + among(truth > 0)) / 2
        return among(truth == sign if name == "recall" else True)

    def wald(self, counts, fits, column):
        pool = self.world.pool
        chance, counts = expit(fits @ pool.T), counts * self.world.case.part
        information = np.einsum("...p,pi,pj->...ij", counts * chance * (1 - chance), pool, pool)
        variance = np.linalg.inv(information + 1e-12 * np.eye(pool.shape[1]))[..., column, column]
        return np.abs(fits[..., column]) / np.sqrt(np.abs(variance))

    def slack(self, counts, fits, doubt=0.0):
        """At most 0 where the request's criterion calls a fit broken; `doubt` favours the model."""
        case = self.world.case
        criterion = case.request.get("criterion") or {"type": "angle", "degrees": 90}
        kind = criterion["type"]
        if kind == "angle":
            slack = 1 - self.degrees(fits) / criterion["degrees"]
            return np.where(fits[..., 1:].any(axis=-1), slack + doubt, min(doubt, 0))
        if kind == "prediction":
            return (self.scores(fits)[..., 0] - self.cut) * self.predicted[0] + doubt
        if kind == "metric":
            name, sign = criterion["metric"], int(criterion.get("class_value", 1))
            least = criterion.get("at_least")
            if least is None:
                least = self.share(name, self.fit, sign=sign) - criterion["max_drop"]
            return self.share(name, fits, doubt, sign) - least + 1e-9
        column = 1 + case.names.index(criterion["feature"])
        if kind == "sign":
            slack = fits[..., column] * np.sign(self.fit[column])
            return np.where(slack == 0, 0, slack + doubt)
        critical = ndtri(1 - criterion["level"] / 2)
        clean = self.wald(self.world.clean, self.fit, column) - critical
        return (self.wald(counts, fits, column) - critical) * np.sign(clean) + doubt
