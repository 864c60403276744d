"""Where a scikit-learn model parts two classes, and whether training works that out again."""

from typing import Any

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

from breakdown.api_schemas.models import Model
from breakdown.estimators.classifier import RobustClassifier
from breakdown.results.obstacles import Obstacle
from breakdown.results.retraining.scikit import Threshold

_NEAREST_TO_CERTAIN, _LARGEST_SCORE = 1e-6, 1e6


def sets_a_threshold(model: Any) -> bool:
    if isinstance(model, RobustClassifier):
        return model.threshold is not None
    return isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV)


def own_threshold(decider: Any, scorer: Any) -> Threshold | None:
    """That of a fitted `decider`, whose responses come from the classifier `scorer`."""
    if not sets_a_threshold(decider):
        return None
    if isinstance(decider, RobustClassifier):
        return _threshold(decider.threshold, hasattr(decider, "predict_proba"), scorer)
    method, classes = decider.response_method, decider.classes_
    by_chance = hasattr(decider, "predict_proba") if method == "auto" else method == "predict_proba"
    if isinstance(decider, TunedThresholdClassifierCV):
        value, label = decider.best_threshold_, decider._curve_scorer._get_pos_label()
    elif isinstance(decider.threshold, str):
        value, label = 0.5 * by_chance, None
    else:
        value, label = decider.threshold, decider.pos_label
    # scikit-learn would object only in `predict`, if at all.
    if not (label is None or label in classes.tolist()):
        raise ValueError(f"pos_label={label!r} is none of the classes.")
    if not np.isfinite(value):
        raise ValueError(f"threshold={value!r} is not finite.")
    return _threshold(value, by_chance, scorer, of_first=bool(label == classes[0]))


def added_threshold(value: float, whole: Any, scorer: Any) -> Threshold:
    """The caller's, which takes the place of `predict`."""
    return _threshold(value, hasattr(whole, "predict_proba"), scorer, is_added=True)


def _threshold(value: Any, of_probability: bool, scorer: Any, **fields: Any) -> Threshold:
    # By the exact type, since a subclass may work out its probabilities otherwise.
    is_known = type(scorer) in (LogisticRegression, LogisticRegressionCV, RobustClassifier)
    if of_probability and is_known and 0 < value < 1:
        fields["link"] = ndtri if getattr(scorer, "loss", None) == "probit" else logit
    return Threshold(float(value), of_probability, **fields)


def in_spec(threshold: Threshold, model: Model, precision: Any) -> float | str:
    """As the spec's `threshold`, or else why no spec predicts alike.

    `precision` is the type of number in which the classifier works out its probabilities.
    """
    value, chance_of = threshold.value, ndtr if model.loss == "probit" else expit
    if not (model.gives_probabilities() or threshold.of_probability):
        return threshold.cut if abs(value) <= _LARGEST_SCORE else "it is out of range."
    # Near 1 a probability keeps too few digits of its score, and so does 1 less a probability.
    edge = max(_NEAREST_TO_CERTAIN, 1e4 * float(np.finfo(precision).eps))
    chance = value if threshold.of_probability else float(chance_of(value))
    if not edge * threshold.of_first < chance < 1 - edge:
        return "it is at or too near a probability of 0 or 1."
    if threshold.of_probability and not threshold.link:
        return (
            "its probability is not known to be the logistic function of its score. Give "
            'FixedThresholdClassifier a score, with `response_method="decision_function"`.'
        )
    return round(1 - chance, 15) if threshold.of_first else chance


def tuned_step(last: Any, searches: list[Any]) -> str | None:
    """Why no proof covers a threshold or a calibration that is fitted to the labels, if one is."""
    name = type(last).__name__
    if isinstance(last, TunedThresholdClassifierCV):
        step = f"the threshold that {name} tunes"
        cure = "give its classifier and its `best_threshold_` to FixedThresholdClassifier."
    elif isinstance(last, CalibratedClassifierCV):
        step = f"the calibration of {name}"
        cure = "give its classifier to FixedThresholdClassifier, with a threshold on its own score."
    elif search := next(filter(_varies_a_threshold, searches), None):
        step = f"the threshold that {type(search).__name__} chooses"
        cure = "give the threshold that it chose to FixedThresholdClassifier."
    else:
        return None
    return Obstacle.of_step(step, f"To freeze it, {cure}").reason


def _varies_a_threshold(search: Any) -> bool:
    """A step that selects columns may have a `threshold` too."""
    if not hasattr(search, "best_estimator_"):
        return False
    best, tried = search.best_estimator_, search.cv_results_["params"]
    owners = {"threshold": best} | {f"{at}__threshold": v for at, v in best.get_params().items()}
    return any(
        len({repr(each.get(name)) for each in tried}) > 1
        for name, owner in owners.items()
        if isinstance(owner, FixedThresholdClassifier | RobustClassifier)
    )
