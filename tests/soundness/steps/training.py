"""Trains the steps and then the model, on hundreds of tiny tables at once."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from tests.soundness.losses import Loss, rounded_abs


@dataclass
class Models:
    """Along the last axis but one of each array run the classes, of which two have one entry."""

    scores: np.ndarray
    """tables × classes × test rows"""
    coefficients: np.ndarray
    """Of the clean inputs."""


def trained(case, tables, penalty, starts=12):
    """Each table is its raw rows, labels and weights. `penalty` has a `C` or a `regularization`."""
    model, count = case.request["model"], case.n_classes
    fitted = [case.pipeline.fit(raw, weights) for raw, _, weights in tables]
    size, width = max(len(labels) for _, labels, _ in tables), len(case.clean.kept) + 1
    design = np.zeros((len(tables), size, width))
    own, rest = np.zeros((2, len(tables), size, count))
    has_intercept = model.get("fit_intercept", True)

    def designed(steps, raw):
        return np.column_stack([np.full(len(raw), has_intercept), steps(raw)])

    for at, (steps, (raw, labels, weights)) in enumerate(zip(fitted, tables, strict=True)):
        design[at, : len(raw)] = designed(steps, raw)
        of_own, of_rest = _class_weights(case, labels, weights)
        is_own = labels[:, None] == np.arange(count)
        own[at, : len(raw)] = is_own * of_own * weights[:, None]
        rest[at, : len(raw)] = ~is_own * of_rest * weights[:, None]
    if count == 2:
        own, rest = own[..., 1:], own[..., :1]

    ratio, totals = penalty.get("l1_ratio", 0), np.array([each[2].sum() for each in tables])
    totals = totals if case.penalty_per_row else np.full(len(tables), case.weights.sum())
    strengths = 0 * totals + 1 / penalty["C"] / (2 - ratio) if "C" in penalty else None
    strengths = totals * penalty["regularization"] if strengths is None else strengths
    shrunk = np.ones(width)
    shrunk[0] = 1 / model.get("intercept_scaling", np.inf) if has_intercept else 1
    ridge, lasso = np.outer(strengths * (1 - ratio), shrunk**2), np.outer(strengths * ratio, shrunk)
    fits = _Objectives(Loss(model["loss"]), design, own, rest, ridge, lasso).minimisers(starts)

    columns = case.pipeline.clean_columns
    tests = np.array([designed(steps, case.test_raw) for steps in fitted])
    factors = np.array([(case.clean.scale / steps.scale)[columns] for steps in fitted])
    return Models(fits @ tests.transpose(0, 2, 1), fits[..., columns + 1] * factors[:, None])


def _class_weights(case, labels, weights):
    """Of each class, and of the rest when it stands against them."""
    ones = np.ones(case.n_classes)
    if not case.balanced:
        return ones, ones
    masses = np.bincount(labels, weights if case.balanced == "weights" else None, case.n_classes)
    if case.is_own and case.request["model"]["loss"] != "logistic":
        return masses.sum() / 2 / masses, masses.sum() / 2 / (masses.sum() - masses)
    return masses.mean() / masses, ones


@dataclass
class _Objectives:
    loss: Loss
    design: np.ndarray
    own: np.ndarray
    rest: np.ndarray
    ridge: np.ndarray
    lasso: np.ndarray

    @property
    def is_multinomial(self):
        return self.own.shape[2] > 1 and self.loss.shape.__name__ == "logistic"

    def minimisers(self, starts):
        every = np.arange(len(self.design))
        fits = np.zeros((len(every), self.own.shape[2], self.design.shape[2]))
        widths = 0.1 ** np.arange(1, 9) if self.loss.kinked or self.lasso.any() else [1e-8]
        if not self.loss.convex:
            fits = self._best_start(every, starts, widths)
        for width in widths:
            self._descend(every, fits, width, 100)
        # A rounded kink leaves a trace where the true fit has an exact zero.
        fits[(np.abs(fits) < 1e-6) & (len(widths) > 1)] = 0
        return fits - fits.mean(axis=1, keepdims=True) * self.is_multinomial

    def _best_start(self, every, starts, widths):
        """Of the constants, and of least squares on the labels with more and more noise."""
        noise = np.random.default_rng(0).normal(size=(starts, self.design.shape[2]))
        gram = self.design.transpose(0, 2, 1) @ self.design + np.eye(self.design.shape[2])
        signs = np.sign(self.own - self.rest)
        plain = np.linalg.solve(gram, self.design.transpose(0, 2, 1) @ signs)[..., 0]
        guesses = [plain * each for each in (1, 4, -2)]
        guesses += [plain + each * at / 4 for at, each in enumerate(noise[5:], 1)]
        guesses += [0 * plain + side * (np.arange(plain.shape[1]) == 0) for side in (-9, 9)]
        fits, places = np.concatenate(guesses)[:, None], np.tile(every, len(guesses))
        for width in widths[:3]:
            self._descend(places, fits, width, 25)
        values = self._terms(places, fits, 0.0)[0].reshape(len(guesses), -1)
        return fits[values.argmin(axis=0) * len(every) + every]

    def _terms(self, at, fits, width):
        """The objective, and each row's first two derivatives in its scores."""
        scores, own = self.design[at] @ fits.transpose(0, 2, 1), self.own[at]
        penalty = (
            self.ridge[at, None] * fits**2 + self.lasso[at, None] * rounded_abs(fits, width)[0]
        )
        penalty, same = penalty.sum(axis=(1, 2)), np.eye(own.shape[2])
        if self.is_multinomial:
            logs, total = log_softmax(scores, axis=2), own.sum(axis=2, keepdims=True)
            chances = np.exp(logs)
            bends = (total * chances)[..., None] * (same - chances[:, :, None])
            return penalty - (own * logs).sum(axis=(1, 2)), total * chances - own, bends
        rest, up, down = self.rest[at], self.loss(scores, width), self.loss(-scores, width)
        bends = own * np.maximum(up[2], 0) + rest * np.maximum(down[2], 0)
        value = penalty + (own * up[0] + rest * down[0]).sum(axis=(1, 2))
        return value, own * up[1] - rest * down[1], bends[..., None] * same

    def _descend(self, places, fits, width, most_steps):
        """By damped Newton steps, in place."""
        active, size = np.arange(len(fits)), fits[0].size
        for _ in range(most_steps):
            at, theta = places[active], fits[active]
            value, slopes, bends = self._terms(at, theta, width)
            design, (_, pull, bend) = self.design[at], rounded_abs(theta, width)
            ridge, lasso = 2 * self.ridge[at, None], self.lasso[at, None]
            gradient = slopes.transpose(0, 2, 1) @ design + ridge * theta + lasso * pull
            gradient = gradient.reshape(-1, size)
            spread = bends[..., None] * design[:, :, None, None]
            hessian = design.transpose(0, 2, 1) @ spread.reshape(*design.shape[:2], -1)
            hessian = hessian.reshape(len(at), design.shape[2], -1, size).transpose(0, 2, 1, 3)
            hessian = np.ascontiguousarray(hessian).reshape(-1, size, size)
            diagonal = np.einsum("bii->bi", hessian)
            diagonal += (ridge + lasso * bend).reshape(-1, size) + 1e-11 * (1 + diagonal)
            steps = np.linalg.solve(hessian, gradient[..., None])[..., 0]
            steps /= np.maximum(1, np.linalg.norm(steps, axis=1, keepdims=True) / 5)
            promise, moved = (steps * gradient).sum(axis=1), np.zeros(len(at), bool)
            trying = np.flatnonzero(promise > 1e-13 + width**2 / 100)
            for length in 0.3 ** np.arange(22):
                if not len(trying):
                    break
                trial = theta[trying] - length * steps[trying].reshape(-1, *theta.shape[1:])
                found = self._terms(at[trying], trial, width)[0]
                better = found < value[trying] - 0.1 * length * promise[trying]
                fits[active[trying[better]]], moved[trying[better]] = trial[better], True
                trying = trying[~better]
            if not len(active := active[moved]):
                return
