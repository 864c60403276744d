"""What a researcher's own code gives on the rows that are left."""

import warnings
from dataclasses import dataclass

import numpy as np
import statsmodels.api as sm
from scipy.special import ndtr, stdtr

FAMILIES = {
    "poisson": sm.families.Poisson,
    "logistic": sm.families.Binomial,
    "probit": lambda: sm.families.Binomial(sm.families.links.Probit()),
}
"""Each fit needs its own, since a binomial family keeps the trials of its last fit."""
_RANK, _CERTAIN = 1e-9, 1e-7


@dataclass
class Case:
    features: dict
    labels: np.ndarray
    """A binomial's are its successes."""
    beside: dict
    """Any of `weight`, `offset`, `exposure` and `trials`."""
    groups: dict
    is_number: bool
    request: dict

    @property
    def test(self):
        return self.request.get("criterion", self.request)


@dataclass(frozen=True)
class Estimate:
    """All NaN if the rows do not determine it."""

    value: float = np.nan
    error: float = np.nan
    p_value: float = np.nan


class Refit:
    def __init__(self, case, dropped=(), labels=None):
        self.case, self.model = case, case.request["model"]
        self.kept = kept = np.delete(np.arange(len(case.labels)), [*dropped])
        self.labels = (case.labels if labels is None else labels)[kept]
        self.beside = {name: values[kept] for name, values in case.beside.items()}
        self.fit = None
        if len(kept):
            self._design()
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                self._fit()

    def _design(self):
        """Its columns are of one size, so that rank does not depend on their units."""
        case, model, kept = self.case, self.model, self.kept
        rows = np.column_stack([*case.features.values()])
        effects = [case.groups[name][kept] for name in model.get("fixed_effects", ())]
        constant = [np.ones(len(kept))] * bool(model.get("fit_intercept", True) or effects)
        dummies = [np.equal.outer(codes, np.unique(codes)[1:]) for codes in effects]
        self.units = rows.std(axis=0)
        inputs = (rows[kept] - rows.mean(axis=0) * len(constant)) / self.units
        self.design = np.column_stack([inputs, *constant, *dummies])
        if strength := model.get("regularization"):
            self._add_the_ridges_rows(rows, strength)
        self.basis = _row_space(self.design)

    def _add_the_ridges_rows(self, rows, strength):
        weights, scales = self.case.beside.get("weight", np.ones(len(rows))), 1.0
        if standardize := self.model.get("standardize"):
            among = self.kept if standardize is True else slice(None)
            rows, weights = rows[among], weights[among]
            deviations = rows - np.average(rows, axis=0, weights=weights)
            scales = np.sqrt(np.average(deviations**2, axis=0, weights=weights))
            scales = np.where(scales > 1e-9 * self.units, scales, 1.0)
        roots = np.sqrt(strength * weights.sum()) * scales / self.units
        ridge = np.eye(len(roots), self.design.shape[1]) * roots[:, None]
        self.design = np.vstack([self.design, ridge])
        self.labels = np.append(self.labels, 0 * roots)
        if "weight" in self.beside:
            self.beside["weight"] = np.append(self.beside["weight"], np.ones(len(roots)))

    def _fit(self):
        test, loss, beside, y = self.case.test, self.model["loss"], self.beside, self.labels
        design, how = self.design @ self.basis, {"cov_type": test.get("cov_type", "nonrobust")}
        needs_freedom = loss == "least_squares" or bool(test.get("use_t"))
        has_freedom = len(y) - needs_freedom >= design.shape[1]
        self.has_test = has_freedom and not self.model.get("regularization")
        self.inflation, self.informative = 1.0, self.basis
        if how["cov_type"] == "cluster":
            codes = np.unique(self.case.groups[test["cluster"]][self.kept], return_inverse=True)[1]
            options = {name: test.get(name, True) for name in ("use_correction", "df_correction")}
            how["cov_kwds"] = {"groups": codes, **options}
            self.has_test &= codes.max() > 0 and len(y) > self.design.shape[1]
            if self.has_test and options["use_correction"]:
                # statsmodels counts the columns that it is given, and those here are fewer.
                self.inflation = (len(y) - design.shape[1]) / (len(y) - self.design.shape[1])
        how = how | {"use_t": test.get("use_t")} if self.has_test else {}
        if not design.shape[1]:
            return
        if loss == "least_squares":
            self.fit = sm.WLS(y, design, beside.get("weight", 1.0)).fit(**how)
        else:
            self._fit_glm(design, how)
        if self.fit is not None and self.has_test:
            self.covariance = self.fit.cov_params()
            if loss == "probit" and how["cov_type"] == "nonrobust":
                observed = not test.get("expected_information")
                hessian = self.fit.model.hessian(self.fit.params, observed=observed)
                self.covariance = np.linalg.pinv(-hessian)

    def _fit_glm(self, design, how):
        loss, beside, y = self.model["loss"], self.beside, self.labels
        if "trials" in beside:
            y = np.column_stack([y, beside["trials"] - y])
        shifts = {name: beside.get(name) for name in ("offset", "exposure")}
        try:
            self.fit = sm.GLM(y, design, FAMILIES[loss](), **shifts).fit(tol=1e-12, **how)
        except (ValueError, np.linalg.LinAlgError):
            return
        means = self.fit.mu
        # A row that is fitted perfectly at the end of the range says nothing of the coefficients.
        in_doubt = (means if loss == "poisson" else np.minimum(means, 1 - means)) > _CERTAIN
        self.informative = _row_space(self.design[in_doubt])

    def estimate(self, feature, minus=None):
        if self.fit is None:
            return Estimate()
        names, probe = np.array([*self.case.features]), np.zeros(self.design.shape[1])
        probe[: len(names)] = (1.0 * (names == feature) - (names == minus)) / self.units
        outside = probe - self.informative @ (probe @ self.informative)
        if np.linalg.norm(outside) > 1e-7 * np.abs(probe[probe != 0]).min():
            return Estimate()
        probe = probe @ self.basis
        value = float(probe @ self.fit.params)
        if not self.has_test:
            return Estimate(value)
        error = np.sqrt(max(probe @ self.covariance @ probe * self.inflation, 1e-300))
        df, score = getattr(self.fit, "df_resid_inference", self.fit.df_resid), -abs(value) / error
        return Estimate(value, error, 2 * (stdtr(df, score) if self.fit.use_t else ndtr(score)))


def _row_space(design):
    if not len(design):
        return design.T
    _, sizes, axes = np.linalg.svd(design, full_matrices=False)
    return axes[sizes > _RANK * max(sizes[0], 1)].T
