"""A request's model on its table, in coordinates that also hold the test rows and new points.

Every point appears with both labels in one *pool*, so a training set, clean or contaminated, is
a vector of counts over the pool. With weights, it counts their parts.
"""

import numpy as np

from tests.soundness.losses import Loss


def coordinates(inputs, kernel):
    if kernel["type"] == "linear":
        return inputs
    if kernel["type"] == "gaussian":
        gram = np.exp(-kernel["gamma"] * ((inputs[:, None] - inputs) ** 2).sum(axis=2))
    else:
        gram = (inputs @ inputs.T + kernel["coef0"]) ** kernel["degree"]
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-14 * values[-1]
    return vectors[:, kept] * np.sqrt(values[kept])


class Scaler:
    def __init__(self, case):
        copies = np.repeat(case.rows, case.parts, axis=0)
        scaled, spread = case.request["model"]["standardize"], copies.std(axis=0)
        self.center = copies.mean(axis=0) * scaled
        self.scale = np.where(scaled & (spread > 0), spread, 1.0)
        self.mean = self(case.rows.mean(axis=0))
        threat = case.request["contamination"]
        farthest = self.distances(case.rows).max()
        self.radius = np.inf if threat["type"] == "arbitrary" else threat.get("radius") or farthest

    def __call__(self, rows):
        return (np.asarray(rows, float) - self.center) / self.scale

    def undo(self, inputs):
        return self.center + inputs * self.scale

    def distances(self, rows):
        return np.linalg.norm(self(rows) - self.mean, axis=-1)


class World:
    def __init__(self, case, new_points):
        model, n = case.request["model"], len(case.signs)
        self.case, self.n, self.scaler = case, n, Scaler(case)
        self.linear = model["kernel"]["type"] == "linear"
        self.loss = Loss(model["loss"], model.get("rho"))
        ratio, total = model["l1_ratio"], case.parts.sum() * case.part
        strength = (
            model["regularization"] if "C" not in model else 1 / total / model["C"] / (2 - ratio)
        )
        self.ridge, self.lasso = strength * (1 - ratio), strength * ratio
        self.penalised = strength > 0
        self.has_intercept = model.get("fit_intercept", True)
        self.free_intercept = self.has_intercept and not model.get("intercept_scaling")

        self.points = np.vstack([case.rows, new_points])
        scored = case.rows[:0] if case.test_rows is None else case.test_rows
        lifted = coordinates(self.scaler(np.vstack([self.points, scored])), model["kernel"])
        lifted = np.column_stack([np.full(len(lifted), float(self.has_intercept)), lifted])
        self.shrunk = np.ones(lifted.shape[1])
        """The penalty is on θ times this."""
        self.shrunk[0] = 0 if self.free_intercept else 1 / model.get("intercept_scaling", 1)
        self.design, self.size = lifted[: len(self.points)], lifted.shape[1]
        self.test_design = lifted[len(self.points) :] if len(scored) else lifted[:n]
        self.test_signs = case.test_signs if len(scored) else case.signs
        self.test_parts = np.ones(len(scored)) if len(scored) else case.parts

        self.pool = np.vstack([-self.design, self.design])
        # Over the clean n whatever is dropped or inserted, which is what keeps C as it was.
        self.weights = np.repeat(self._class_weights(model), len(self.points)) / case.parts.sum()
        self.clean = np.zeros(len(self.pool), np.int16)
        self.clean[self.slot(np.arange(n), case.signs)] = case.parts

    def _class_weights(self, model):
        given = model["class_weight"] or {}
        if given == "balanced":
            parts = self.case.parts
            return [parts.sum() / 2 / parts[self.case.signs == sign].sum() for sign in (-1, 1)]
        return [given.get(label, 1.0) for label in ("-1", "1")]

    def slot(self, point, sign):
        return point + len(self.points) * (np.asarray(sign) > 0)

    def objective(self, counts, fits):
        beta = fits * self.shrunk
        losses = (counts * self.weights * self.loss(fits @ self.pool.T)[0]).sum(axis=-1)
        return losses + self.ridge * (beta**2).sum(axis=-1) + self.lasso * np.abs(beta).sum(axis=-1)

    def stated(self, fit):
        """A linear model that a result reports in the table's units."""
        slopes = np.array(fit["coefficients"])
        return np.append(fit["intercept"] + slopes @ self.scaler.center, slopes * self.scaler.scale)
