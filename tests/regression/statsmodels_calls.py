"""The same regression as a question, and as a statsmodels formula with a dummy for every level."""

import warnings
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import statsmodels.api as sm

from breakdown.model.outcomes import OUTCOME_LOSSES
from breakdown.model.wald import WaldTest
from tests.regression.questions import FAMILIES, asked, panel

COV_TYPES = ["nonrobust", "HC0", "HC1", "cluster"]
DISCRETE = {"poisson": sm.Poisson, "logistic": sm.Logit, "probit": sm.Probit}


@dataclass
class Call:
    """`glm` is statsmodels' GLM, in place of WLS or a discrete model."""

    cov_type: str
    loss: str = "least_squares"
    glm: bool = False
    seed: int = 0
    n: int = 40
    levels: tuple = ()
    weighted: bool = False
    trials: int = 1
    clusters: int = 12
    nested: bool = False
    use_t: bool = False
    effect: float = 0.4
    cov_kwds: tuple = ()

    @cached_property
    def problem(self):
        rng = np.random.default_rng([self.seed, 2])
        plain = panel(self.seed, self.n, self.levels, self.weighted)
        inputs = (plain.features - plain.features.mean(axis=0)) / plain.features.std(axis=0)
        scores = inputs @ [self.effect, 0] + sum(
            rng.normal(0, 0.2, self.n)[c] for c in plain.factors
        )
        means = FAMILIES[self.loss].fitted(scores + (self.loss == "poisson"))
        if self.loss == "least_squares":
            outcomes = rng.normal(means)
        elif self.loss == "poisson":
            outcomes = 1.0 * rng.poisson(means)
        else:
            outcomes = rng.binomial(self.trials, means) / self.trials
        return replace(plain, loss=OUTCOME_LOSSES[self.loss], outcomes=outcomes)

    @cached_property
    def codes(self):
        if self.nested:
            return self.problem.factors[0]
        drawn = np.random.default_rng(self.seed + 9).integers(self.clusters, size=self.n)
        return np.unique(drawn, return_inverse=True)[1]

    def question(self, contamination=None):
        problem, is_wls = self.problem, self.loss == "least_squares" and not self.glm
        test = WaldTest(
            problem.weights * self.n * self.trials,
            "HC0" if self.cov_type == "HC1" and not is_wls else self.cov_type,
            self.use_t,
            self.codes if self.cov_type == "cluster" else None,
            columns=3 + sum(codes.max() for codes in problem.factors),
            levels=problem.factors,
            expected_information=self.glm and self.cov_type == "nonrobust",
            **dict(self.cov_kwds),
        )
        return replace(asked(problem, contamination), test=test)

    def refitted(self, dropped=(), outcomes=None):
        """The features' coefficients come first."""
        problem, kept = self.problem, np.delete(np.arange(self.n), dropped)
        y = (problem.outcomes if outcomes is None else outcomes)[kept]
        dummies = [np.equal.outer(c[kept], np.unique(c[kept])[1:]) for c in problem.factors]
        design = np.column_stack([problem.features[kept], np.ones(len(kept)), *dummies])
        weights, how = problem.weights[kept] * self.n, {"cov_type": self.cov_type}
        if self.cov_type == "cluster":
            how["cov_kwds"] = {"groups": self.codes[kept], **dict(self.cov_kwds)}
        if self.glm:
            # A binomial family keeps the trials of the last model that it was given.
            family = copy(FAMILIES[self.loss])
            y = y if self.trials == 1 else self.trials * np.column_stack([y, 1 - y])
            model, how["tol"] = sm.GLM(y, design, family, var_weights=weights), 1e-13
        elif self.loss == "least_squares":
            model = sm.WLS(y, design, weights)
        else:
            model, how["disp"] = DISCRETE[self.loss](y, design), False
        with warnings.catch_warnings(action="ignore"):
            return model.fit(use_t=self.use_t, **how)
