"""A tiny table of several classes, and refits of thousands of its contaminations at once.

A training set is a count for each row of the pool under each label. The pool is the clean rows,
followed by some points that bad rows may take.
"""

import numpy as np
from scipy.special import log_softmax

from tests.soundness.losses import CONVEX


class ClassWorld:
    def __init__(self, case, points):
        model, rows, n = case.request["model"], case.rows, len(case.rows)
        self.labels, self.count, self.loss = case.labels, case.labels.max() + 1, model["loss"]
        self.centre, self.scale = rows.mean(axis=0), rows.std(axis=0)
        if not model["standardize"]:
            self.centre, self.scale = 0 * self.centre, 1 + 0 * self.scale
        self.has_intercept = model.get("fit_intercept", True)
        self.design = self.designed(np.vstack([rows, points]))
        self.ridge = np.full(rows.shape[1] + 1, n * model["regularization"])
        self.ridge[0] /= model.get("intercept_scaling", np.inf) ** 2
        self.ridge[0] += not self.has_intercept
        self.rest, self.own = self._class_weights(model["class_weight"])
        self.clean = np.zeros((len(self.design), self.count))
        self.clean[np.arange(n), self.labels] = 1

    def _class_weights(self, given):
        n, sizes = len(self.labels), np.bincount(self.labels)
        if given != "balanced":
            named = given or {}
            return np.ones(self.count), np.array([named.get(str(k), 1) for k in range(self.count)])
        return np.ones(self.count), n / self.count / sizes

    def designed(self, rows):
        ones = np.full(len(rows), self.has_intercept)
        return np.column_stack([ones, (rows - self.centre) / self.scale])

    def _terms(self, counts, fits, width):
        """The objective, and each row's first two derivatives in its scores."""
        scores, same = self.design @ fits.transpose(0, 2, 1), np.eye(self.count)
        own, penalty = counts * self.own, (self.ridge * fits**2).sum(axis=(1, 2))
        if self.loss == "logistic":
            logs = log_softmax(scores, axis=2)
            chances, total = np.exp(logs), own.sum(axis=2, keepdims=True)
            bends = (total * chances)[..., None] * (same - chances[:, :, None])
            return penalty - (own * logs).sum(axis=(1, 2)), total * chances - own, bends
        rest = (counts.sum(axis=2, keepdims=True) - counts) * self.rest
        up, down = (CONVEX[self.loss](side * scores, width) for side in (1, -1))
        value = penalty + (own * up[0] + rest * down[0]).sum(axis=(1, 2))
        return value, own * up[1] - rest * down[1], (own * up[2] + rest * down[2])[..., None] * same

    def refit(self, counts):
        """By damped Newton steps, with a kink rounded less and less."""
        counts = np.reshape(counts, (-1, *self.clean.shape))
        fits = np.zeros((len(counts), self.count, self.design.shape[1]))
        for width in 0.1 ** np.arange(9) if self.loss == "hinge" else [0]:
            active = np.arange(len(fits))
            for _ in range(80):
                fits[active], moved = self._stepped(counts[active], fits[active], width)
                if not len(active := active[moved]):
                    break
        return fits - fits.mean(axis=1, keepdims=True) * (self.loss == "logistic")

    def _stepped(self, counts, fits, width):
        value, slopes, bends = self._terms(counts, fits, width)
        size, design = fits[0].size, self.design
        gradient = (slopes.transpose(0, 2, 1) @ design + 2 * self.ridge * fits).reshape(-1, size)
        squares = design[:, :, None] * design[:, None]
        hessian = np.tensordot(bends, squares, (1, 0)).transpose(0, 1, 3, 2, 4)
        hessian = hessian.reshape(-1, size, size) + np.diag(np.tile(2 * self.ridge, self.count))
        np.einsum("bii->bi", hessian)[...] += 1e-12 * (1 + np.einsum("bii->bi", hessian))
        steps = np.linalg.solve(hessian, gradient[..., None])[..., 0]
        steps /= np.maximum(1, np.linalg.norm(steps, axis=1, keepdims=True) / 10)
        promise, moved = (steps * gradient).sum(axis=1), np.zeros(len(fits), bool)
        trying, fits = np.flatnonzero(promise > 1e-14 + width**2 / 100), fits.copy()
        for length in 0.3 ** np.arange(25):
            if not len(trying):
                break
            trial = fits[trying] - length * steps[trying].reshape(-1, *fits.shape[1:])
            found = self._terms(counts[trying], trial, width)[0]
            better = found < value[trying] - 0.1 * length * promise[trying]
            fits[trying[better]], moved[trying[better]] = trial[better], True
            trying = trying[~better]
        return fits, moved
