"""The user's own regression on bad rows, as a witness, and how it compares with the stand-in's."""

import math
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from breakdown.api_schemas.criteria import SignificanceCriterion
from breakdown.api_schemas.models import Fit
from breakdown.api_schemas.routing import wald_options
from breakdown.api_schemas.witnesses import BadRows, Witness
from breakdown.arrays import Floats
from breakdown.data.bad_tables import NO_BAD_ROWS, BadTable, CleanRows, bad_rows_in
from breakdown.estimators.inputs import InputError, unsupported
from breakdown.estimators.own_model import SAME_FIT, scores_apart
from breakdown.estimators.own_regression import Obstacles, OwnEstimates, OwnRegression, Sample
from breakdown.library.procedure import NOT_CONVERGED
from breakdown.library.tables import Tables
from breakdown.model.wald import Estimate
from breakdown.results.guarantees import finite
from breakdown.results.obstacles import Obstacle, suspects_in
from breakdown.wording import quoted

_SIX_PLACES, _SAME_ERROR, _SOLVER_NOISE = 5e-7, 1e-4, 0.02
_OTHER_FIT = Obstacle(
    "Your fit is not the minimum that a proof would be about. Lower its `tol`, or scale X."
)
_OTHER_TEST = Obstacle(
    "Your standard errors are not those of the test that a proof would be about, as may be so if "
    "the columns are collinear."
)


def agree(own: Fit, theirs: Fit) -> bool:
    """To six places, or to as many digits of a small figure, wherever theirs is identified."""
    errors = np.array(theirs.standard_errors or [0.0] * len(own.coefficients or ()), float)
    known, values = np.isfinite(errors), np.array([own.coefficients, theirs.coefficients])
    sizes = np.minimum(np.abs(values[1]) + errors, 1)
    if not (np.abs(values[0] - values[1]) <= _SIX_PLACES * sizes + 1e-14)[known].all():
        return False
    if own.p_values is None or theirs.p_values is None:
        return own.p_values is theirs.p_values
    p_values = np.array([own.p_values, theirs.p_values], float)
    return bool((np.abs(p_values[0] - p_values[1]) <= _SIX_PLACES)[known].all())


class Replays:
    def __init__(self, request: Any, tables: Tables) -> None:
        own, table = tables.own, tables.training
        assert isinstance(own, OwnRegression)
        self.request, self.own, self.table = request, own, table
        self.criterion = criterion = getattr(request, "criterion", None)
        self._names, self._found = table.dataset.feature_names, dict[str, Witness | None]()
        self.features = getattr(request, "features", None) or self._names
        self._probe, self._of_fit = np.zeros(len(self._names)), Obstacles()
        if criterion is not None:
            self.features = [criterion.feature]
            self._probe[self._names.index(criterion.feature)] = 1
            if getattr(criterion, "minus", None):
                self._probe[self._names.index(criterion.minus)] = -1
        cluster, self._is_tested = wald_options(request).cluster, hasattr(criterion, "level")
        clusters = None if cluster is None else table.groups_of(cluster).codes.astype(np.int64)
        if clusters is not None:
            # A row of weight 0 is in no table, and makes a cluster of its own.
            clusters, known = np.full(len(own.rows), clusters.max() + 1), clusters
            clusters[table.row_indices] = known
        own.fit_clean(clusters, self._is_tested)
        self._of_fit.to_all += [NOT_CONVERGED] * (not own.clean.converged)
        self._stand_in: Fit | None = None
        self._suspects, self._own = suspects_in(table, request.contamination), cache(self._in_units)
        self.caveat = own.solver.caveat
        self._require_test()

    def _require_test(self) -> None:
        found = self.obstacles(self.features[0]).to_all
        if self._is_tested and self.own.borrows_test and found:
            reason = f"scikit-learn gives no test. {found[0].reason}"
            raise unsupported("The significance of this model's coefficient", reason)

    def obstacles(self, feature: str) -> Obstacles:
        """In the request's units of bad rows. A difference has those of both its features."""
        names = [feature, *filter(None, [getattr(self.criterion, "minus", None)])]
        parts = zip(*(each.parts for each in (self._of_fit, *map(self._own, names))), strict=True)
        return Obstacles(*([one for each in part for one in each] for part in parts))

    def _in_units(self, feature: str) -> Obstacles:
        parts = self.own.obstacles(self.request.contamination, feature).parts
        return Obstacles(*([each.in_units(self._suspects) for each in part] for part in parts))

    def is_stand_in_within(self, rows: int) -> bool:
        """Whether so many bad rows leave the user's call the stand-in's, in all that is listed."""
        parts = (part for name in self.features for part in self.obstacles(name).parts)
        return all(each.harmless_rows >= max(rows, 1) for part in parts for each in part)

    def compare_clean(self, theirs: Fit) -> None:
        """A stand-in that is another model, or has another test, proves nothing of the user's."""
        # `clean` borrows the stand-in's test, so it can be read only after this.
        self._stand_in = theirs
        own = self.clean.fit
        errors = np.array(theirs.standard_errors or [0.0] * len(self._names), float)
        values, known = np.array([own.coefficients, theirs.coefficients]), np.isfinite(errors)
        scores = values[:, known] @ self.table.features[:, known].T
        watched = np.isin(self._names, self.features) & known
        # A spread of 1 keeps the comparison free of the outcome's unit.
        scores = (scores - scores.mean(axis=1, keepdims=True)) / (scores[1].std() or 1)
        apart = np.abs(values[0] - values[1]) > _SOLVER_NOISE * (np.abs(values[1]) + errors)
        if scores_apart(*scores) > SAME_FIT or (self.criterion and apart[watched].any()):
            self._of_fit.to_all += [_OTHER_FIT] * (not self.obstacles(self.features[0]).to_all)
            self._require_test()
        if own.standard_errors is not None and theirs.standard_errors is not None:
            slack = _SOLVER_NOISE if self.caveat else _SAME_ERROR
            alike = np.isclose(np.array(own.standard_errors, float), errors, slack, 0)
            if not (alike[watched].all() or self.obstacles(self.features[0]).to_test):
                self._of_fit.to_test.append(_OTHER_TEST)

    def require_identified(self) -> None:
        if self.clean.unidentified:
            detail = (
                f"The rows do not determine the coefficient of {quoted(self.features[0])}, since "
                "its column is collinear with others. Leave one of them out."
            )
            raise InputError("unidentified_coefficient", detail)

    @cached_property
    def clean(self) -> Witness:
        return self._witness(NO_BAD_ROWS, self.own.clean, self._stand_in)

    def of(self, bad_rows: BadRows) -> Witness | None:
        """None if the user's call fails on them."""
        plain = bad_rows_in(bad_rows)
        if not plain.size:
            return self.clean
        if (key := plain.model_dump_json()) not in self._found:
            sample = self._sample(plain)
            try:
                fit = self.own.refit(sample)
            except Exception:  # The model is the user's, and may raise anything.
                self._found[key] = None
            else:
                # Only a standard error of null can say that a fit lacks a coefficient.
                is_whole = fit.covariance is not None or self.criterion or self._lacks_none(fit)
                is_real = is_whole and np.isfinite(fit.parameters).all()
                theirs = getattr(bad_rows, "fit", None)
                self._found[key] = self._witness(plain, fit, theirs) if is_real else None
        return self._found[key]

    def _lacks_none(self, fit: OwnEstimates) -> bool:
        vectors = np.eye(len(self._names))[np.isin(self._names, self.features)]
        return not (self.own.clean.identifies(vectors) & ~fit.identifies(vectors)).any()

    def confirms(self, theirs: Witness) -> bool:
        """Whether the user's call comes out as the stand-in's witness says."""
        own = self.of(theirs)
        if theirs.has_no_fit:
            return theirs.separated or own is None or own.unidentified
        return own is not None and agree(own.fit, theirs.fit)

    def _sample(self, bad_rows: BadRows) -> Sample:
        """With the rows of weight 0, which still reach whatever takes no weights."""
        clean, own = CleanRows.of(self.table), self.own
        bad = BadTable.of(clean, bad_rows)
        idle = np.setdiff1d(np.arange(len(own.rows)), clean.row_indices)
        rows = np.append(clean.row_indices[bad.origins], idle)
        order, weights = np.argsort(rows, kind="stable"), np.append(bad.weights, 0.0 * idle)
        sample = Sample(rows[order], None if own.sample_weight is None else weights[order])
        if not bad_rows.replacements:
            return sample
        if bad.outcomes is None:
            return replace(sample, outcomes=np.append(bad.labels, 0.0 * idle)[order])
        return replace(sample, outcomes=np.append(bad.outcomes, np.ravel(own.y)[idle])[order])

    def _witness(self, bad_rows: BadRows, fit: OwnEstimates, theirs: Fit | None) -> Witness:
        """`theirs` is the stand-in's fit on those rows, if it is known."""
        each = [fit.estimate(vector) for vector in np.eye(len(self._names))]
        values = np.array([one.value for one in each])
        errors, df = np.array([one.error for one in each]), fit.df
        is_tested = fit.covariance is not None
        if self.own.borrows_test and theirs is not None and theirs.standard_errors is not None:
            # Another unit leaves the statistic as it is.
            is_tested, df = (
                not self.obstacles(self.features[0]).to_all,
                theirs.degrees_of_freedom or math.inf,
            )
            with np.errstate(all="ignore"):
                errors = np.array(theirs.standard_errors, float) * np.abs(
                    values / theirs.coefficients
                )
        known = fit.identifies(np.eye(len(values)))
        errors = np.where(known, errors, np.nan)
        p_values = np.array(
            [Estimate(*pair, df).p_value for pair in zip(values, errors, strict=True)]
        )
        described = Fit(
            intercept=None if self.own.model.fixed_effects else fit.intercept,
            coefficients=np.nan_to_num(values).tolist(),
            standardized_intercept=None,
            standardized_coefficients=None,
            objective=None,
            training_error=None,
            balanced_error=None,
            norm=None,
            regularization=None,
            converged=fit.converged,
            standard_errors=finite(errors) if is_tested else None,
            p_values=finite(p_values) if is_tested else None,
            degrees_of_freedom=df if is_tested and df < math.inf else None,
        )
        return Witness(
            **dict(bad_rows),
            fit=described,
            angle_degrees=None,
            clean_error=None,
            proved=False,
            unidentified=self.criterion is not None and not fit.identifies(self._probe[None])[0],
        )

    @property
    def limit(self) -> float:
        assert self.criterion is not None
        return self.criterion.level if self._is_tested else self.criterion.value

    def reading(self, fit: Fit) -> float:
        """What the criterion watches."""
        if not isinstance(self.criterion, SignificanceCriterion):
            return float(self._probe @ np.array(fit.coefficients))
        p_values: Floats = np.array(fit.p_values or [None] * len(self._probe), float)
        return float(p_values[self._probe.argmax()])

    def side(self, fit: Fit) -> float:
        """Of the criterion's limit: −1, 0 or 1. A p-value at the level is not significant."""
        side = float(np.sign(self.reading(fit) - self.limit))
        return side or float(self._is_tested)

    def broken(self, witness: Witness) -> bool:
        is_real = not witness.has_no_fit and (witness.fit.converged or not self.clean.fit.converged)
        return is_real and self.side(witness.fit) * self.side(self.clean.fit) <= 0
