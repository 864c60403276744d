"""From a call's model to what the library knows of it: a spec, a classifier or a regression."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from breakdown.api_schemas.criteria import WaldOptions
from breakdown.api_schemas.estimators import NamedEstimator, Vote
from breakdown.api_schemas.models import UNPENALISED_LOSSES, Model
from breakdown.api_schemas.routing import THREATS_TO_TWO_OUTCOMES
from breakdown.estimators.inputs import InputError, column_names, is_pandas, spec_with
from breakdown.estimators.own_model import OwnModel
from breakdown.estimators.statsmodels_results import (
    is_plain_classifier,
    is_statsmodels,
    loss_of,
    require_covered,
)
from breakdown.wording import listed

_OF_A_COEFFICIENT = ("sign", "significance")


@dataclass(frozen=True)
class Asked:
    """What a call asks, as far as that decides how its model is read. Nothing is validated yet."""

    body: dict[str, Any]
    threshold: float | None = None
    has_test_rows: bool = False
    group_names: list[str] = field(default_factory=list)
    """Of the columns in `groups`."""

    @property
    def criterion(self) -> dict[str, Any]:
        return self.body["criterion"] if isinstance(self.body.get("criterion"), dict) else {}

    @property
    def threat(self) -> object:
        given = self.body.get("contamination")
        return given.get("type") if isinstance(given, dict) else None

    @property
    def seed(self) -> int:
        """The request's validation then refuses any other."""
        seed = self.body.get("seed", 0)
        return seed if isinstance(seed, int) and 0 <= seed < 2**32 - 1 else 0

    @property
    def features(self) -> list[str]:
        many = self.body.get("features")
        named = [self.criterion.get(name) for name in ("feature", "minus")]
        named += many if isinstance(many, list | tuple) else []
        return [str(each) for each in named if each is not None]

    @property
    def test(self) -> dict[str, Any]:
        """The options of a Wald test that it names."""
        holder = self.criterion if self.body["kind"] == "breakdown" else self.body
        found = {n: holder[n] for n in WaldOptions.model_fields if holder.get(n) is not None}
        return ({"cov_type": "cluster"} if "cluster" in found else {}) | found

    @property
    def is_about_coefficients(self) -> bool:
        if self.body["kind"] == "breakdown":
            return self.criterion.get("type") in _OF_A_COEFFICIENT
        of_classes = self.has_test_rows or self.threshold is not None
        of_classes |= any(name in self.body for name in ("metrics", "by", "class_value"))
        return self.body["kind"] == "guarantee" and not of_classes

    def with_test(self, test: dict[str, Any]) -> dict[str, Any]:
        """The request, with these options where it takes them."""
        if self.body["kind"] == "guarantee":
            return self.body | test
        takes_them = self.body["kind"] == "breakdown" and self.is_about_coefficients
        return self.body | ({"criterion": self.criterion | test} if takes_them else {})


def is_spec(model: Any) -> bool:
    return model is None or isinstance(model, Mapping | Model | NamedEstimator | Vote)


def usual_threat(model: Any, asked: Asked, has_quantities: bool) -> str:
    """`drop` for a regression. A logit is a classifier, unless it is asked what none answers."""
    if is_spec(model):
        fields = dict(model or {})
        drops = fields.get("loss") in UNPENALISED_LOSSES or bool(fields.get("fixed_effects"))
        drops |= has_quantities or asked.test.get("cov_type", "nonrobust") != "nonrobust"
    elif is_statsmodels(model):
        require_covered(model)
        drops = loss_of(model.model) != "logistic" or _is_regression(model, asked)
    else:
        from breakdown.estimators.sklearn_regression import is_regressor

        drops = is_regressor(model)
    return "drop" if drops else "label_flip"


def own_model(
    model: Any,
    X: Any,
    y: Any,
    weights: Any,
    are_counts: bool,
    asked: Asked,
    quantities: dict[str, Any],
    no_spec: str | None = None,
) -> OwnModel:
    """`no_spec` is a reason to only refit a scikit-learn classifier that has a spec."""
    if is_spec(model):
        spec = None if model is None else spec_with(model, asked.threshold)
        own = OwnModel(spec, _features(X, spec, asked), y, weights, quantities=quantities)
        own.index, own.weights_are_counts = X.index if is_pandas(X) else None, are_counts
        return own
    if quantities:
        detail = (
            "`offset`, `exposure` and `trials` go with a model spec. A statsmodels result brings "
            "its own, and scikit-learn takes none."
        )
        raise InputError("invalid_request", detail)
    if is_statsmodels(model):
        own = _read_results(model, asked)
        if weights is not None or (X is not None and len(X) < len(own.rows)):
            detail = "A statsmodels result brings its own rows. Leave out X, y, weights and counts."
            raise InputError("invalid_table", detail)
        return own
    # Late: a spec needs no scikit-learn.
    from breakdown.estimators.from_sklearn import read_estimator
    from breakdown.estimators.sklearn_regression import is_regressor, read_regressor

    if not is_regressor(model):
        return read_estimator(
            model, X, y, weights, are_counts, asked.seed, no_spec, asked.threshold
        )
    _require_no_threshold(asked)
    return read_regressor(model, X, y, weights, are_counts, asked.seed)


def _features(X: Any, spec: Any, asked: Asked) -> Any:
    """The columns of X that are its fixed effects or its clusters are no features."""
    names = [*getattr(spec, "fixed_effects", ()), asked.test.get("cluster")]
    own = column_names(X) or []
    kept = [at for at, name in enumerate(own) if name not in names or name in asked.features]
    if len(kept) == len(own):
        return X
    if not kept:
        raise InputError("no_features", f"X has no column but its groups, {listed(own)}.")
    return X.iloc[:, kept] if is_pandas(X) else X[:, kept]


def _require_no_threshold(asked: Asked) -> None:
    if asked.threshold is not None:
        raise InputError("invalid_request", "A regression has no `threshold`. Leave it out.")


def _is_regression(results: Any, asked: Asked) -> bool:
    """A plain logit or probit is one only where a classifier's answer would lack something."""
    from breakdown.estimators.statsmodels_regression import effects_of

    source, test = results.model, asked.test
    if not is_plain_classifier(source) or asked.threat == "outcome":
        return True
    if not asked.is_about_coefficients:
        return False
    is_probit, is_robust = loss_of(source) == "probit", results.cov_type != "nonrobust"
    usual = WaldOptions().model_dump()
    if any(value != usual[name] or is_robust for name, value in test.items()):
        return True
    if asked.criterion.get("type") == "significance" and (is_probit or is_robust):
        return True
    # Flips are what a logit is asked about by default, and its metrics then lead.
    if asked.threat not in (THREATS_TO_TWO_OUTCOMES if is_probit or asked.features else ("drop",)):
        return False
    if asked.body["kind"] == "guarantee" and (is_probit or is_robust):
        return True
    if not (is_probit or (asked.threat == "drop" and asked.features)):
        return False
    named = [at for at, name in enumerate(source.exog_names) if name in asked.features]
    return is_probit or bool((effects := effects_of(source)) and effects.absorbed(named))


def _read_results(results: Any, asked: Asked) -> OwnModel:
    from breakdown.estimators.from_statsmodels import read_results
    from breakdown.estimators.statsmodels_regression import read_regression

    require_covered(results)
    frame = getattr(results.model.data, "frame", None)
    taken = [*asked.group_names, *(column_names(frame) or ())]
    if not _is_regression(results, asked):
        return read_results(results, taken, asked.threshold)
    _require_no_threshold(asked)
    own = read_regression(results, asked.features, taken, asked.threat == "outcome")
    own.tested_as(asked.test, taken, asked.criterion.get("type") == "significance")
    is_marked = own.model.fixed_effects or own.test["cov_type"] != "nonrobust"
    if own.classes is not None and not (is_marked or own.quantities):
        # Two classes with an offset are a regression to every job, and zeros change no fit.
        own.quantities["offsets"] = np.zeros(len(own.rows))
    return own
