"""Which statsmodels results are covered, and what one remembers of the call that made it."""

import copy
import re
from collections.abc import Collection
from typing import Any

import numpy as np

from breakdown.api_schemas.models import BINOMIAL_LOSSES, LossName
from breakdown.arrays import Floats, Ints
from breakdown.estimators.inputs import InputError, name_of, unsupported
from breakdown.estimators.own_model import EXACT_MINIMUM, SolverRule

OUTCOME = "outcome_of_the_bad_rows"
_PASSED_ON = ("maxiter", "tol", "gtol", "ftol", "xtol", "pgtol", "factr", "m", "avextol")
"""The options of a solver that a result remembers."""
_LOSSES: dict[str, LossName] = {
    "OLS": "least_squares",
    "WLS": "least_squares",
    "Logit": "logistic",
    "Probit": "probit",
    "Poisson": "poisson",
    "GLM(Gaussian, Identity)": "least_squares",
    "GLM(Poisson, Log)": "poisson",
    "GLM(Binomial, Logit)": "logistic",
    "GLM(Binomial, Probit)": "probit",
}
_COVERED = (
    "the regressions that are covered are statsmodels' OLS, WLS, Logit, Probit and Poisson, and "
    "GLM as Gaussian with the identity link, Poisson with the log link, or binomial with the logit "
    "or probit link."
)


def is_statsmodels(model: Any) -> bool:
    """linearmodels' results count too, so that they are refused as what they are."""
    return any(_package(kind) in ("statsmodels", "linearmodels") for kind in type(model).__mro__)


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def _name(part: Any) -> str:
    """By the exact type, since a subclass may fit anything."""
    kind = type(part)
    return kind.__name__ if _package(kind) == "statsmodels" else f"{_package(kind)}.{kind.__name__}"


def is_glm(source: Any) -> bool:
    return _name(source) == "GLM"


def loss_of(source: Any) -> LossName:
    name = _name(source)
    if name == "GLM":
        # The links also have names in lower case.
        link = _name(source.family.link)
        name = f"GLM({_name(source.family)}, {link[0].upper()}{link[1:]})"
    if name not in _LOSSES:
        raise unsupported(name, _COVERED)
    return _LOSSES[name]


def require_covered(results: Any) -> None:
    if not hasattr(results, "params"):
        loss_of(results)
        raise unsupported(f"An unfitted {_name(results)}", "give the result of its `fit()`.")
    loss_of(results.model)
    if results.model.endog is None:
        raise unsupported("A result after `remove_data()`", "it has no rows. Fit it again.")
    reason = "it does not keep what it was {} with, so it cannot be repeated. Use a plain `fit()`."
    if not hasattr(results, "cov_type") or type(results).__name__.startswith("L1"):
        raise unsupported("A result of `fit_regularized`", reason.format("penalised"))
    if hasattr(results, "constraints"):
        raise unsupported("A result of `fit_constrained`", reason.format("constrained"))
    if np.ndim(results.model.endog) > 1:
        raise unsupported("A fit of several outcomes at once", "fit each on its own.")


def per_row(source: Any, name: str, neutral: float) -> Floats | None:
    """One of the model's arrays, unless it has none or it changes nothing."""
    values = getattr(source, name, None)
    if values is None or np.all(np.asarray(values) == neutral):
        return None
    return np.broadcast_to(np.asarray(values, float), len(source.endog))


def has_two_classes(source: Any) -> bool:
    is_binomial = loss_of(source) in BINOMIAL_LOSSES
    is_single = per_row(source, "n_trials", 1) is None
    return is_binomial and is_single and bool(np.isin(source.endog, (0, 1)).all())


def is_plain_classifier(source: Any) -> bool:
    extras = per_row(source, "offset", 0), per_row(source, "var_weights", 1)
    return has_two_classes(source) and all(each is None for each in extras)


def clusters_of(results: Any, taken: Collection[str]) -> dict[str, Any]:
    """As a group column, named "cluster" unless that is `taken`. Empty if it has none, or two."""
    groups = (getattr(results, "cov_kwds", None) or {}).get("groups", 0)
    if results.cov_type.lower() != "cluster" or np.ndim(groups) != 1:
        return {}
    return {name_of(None, "cluster", taken): np.asarray(groups)}


def fresh_family(source: Any) -> Any:
    """A family remembers the rows that it was last used with, so each fit gets its own."""
    return type(source.family)(copy.copy(source.family.link))


def has_converged(results: Any) -> bool:
    reported = getattr(results, "mle_retvals", {}).get("converged", True)
    return bool(getattr(results, "converged", True) and reported)


def _optimiser(results: Any) -> str:
    if is_glm(results.model):
        return results.method
    return getattr(results, "mle_settings", {}).get("optimizer", "newton")


def solver_of(results: Any) -> SolverRule:
    return SolverRule(EXACT_MINIMUM * (_optimiser(results) not in ("newton", "IRLS")))


def fit_options(results: Any) -> dict[str, Any]:
    """Those of its `fit`, but for the covariance's."""
    if _name(results.model) in ("OLS", "WLS"):
        return {}
    settings = getattr(results, "mle_settings", {})
    options = {name: settings[name] for name in _PASSED_ON if settings.get(name) is not None}
    options |= {"method": _optimiser(results), "disp": 0}
    if is_glm(results.model):
        options["scale"] = results.model.scaletype
        if results.method == "IRLS" and not has_converged(results):
            options["maxiter"] = results.fit_history["iteration"]
    return options


def mismatch() -> InputError:
    detail = (
        "The same model, fitted again on its rows, is another than yours. Most likely yours was "
        "penalised or constrained, or its data has changed since. Use a plain `fit()`."
    )
    return InputError("model_mismatch", detail)


def counts_of(source: Any) -> Floats | None:
    weights = np.asarray(source.freq_weights if is_glm(source) else 1, float)
    return None if np.all(weights == 1) else weights


def row_numbers_of(source: Any) -> Ints | None:
    """Of the rows that `missing="drop"` has left."""
    missing = getattr(source.data, "missing_row_idx", None) or []
    return np.delete(np.arange(len(source.endog) + len(missing)), missing) if missing else None


def rows_used(source: Any) -> Any:
    numbers = row_numbers_of(source)
    return source.data.frame if numbers is None else source.data.frame.iloc[numbers]


def classes_of(source: Any, outcome: Ints) -> list[Any]:
    """The user's own labels for the outcomes 0 and 1.

    A formula makes a boolean or text outcome two columns, and a GLM then models the first level.
    """
    names, given = source.endog_names, source.data.orig_endog
    formula, frame = getattr(source, "formula", None), getattr(source.data, "frame", {})
    if isinstance(formula, str) and hasattr(frame, "columns"):
        written = re.fullmatch(
            r"""\s*(?:[CQ]\(\s*)*["'`]?(.*?)["'`]?\s*\)*\s*""", formula.partition("~")[0]
        )
        if written and written[1] in frame:
            given = rows_used(source)[written[1]]
    values = np.asarray(given)
    if values.size == len(outcome) and 0 < outcome.sum() < len(outcome):
        labels = [np.ravel(values)[outcome == each][:1].tolist()[0] for each in (0, 1)]
        return [
            int(label) if isinstance(label, float) and label % 1 == 0 else label for label in labels
        ]
    levels = (
        [re.fullmatch(r".*\[(.*)\]", name) for name in names] if isinstance(names, list) else []
    )
    if len(levels) != 2 or not (levels[0] and levels[1]):
        return [0, 1]
    return [
        {"True": True, "False": False}.get(level, level) for level in (levels[1][1], levels[0][1])
    ]
