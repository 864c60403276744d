"""Small regressions with awkward tables, and questions whose answer is a few rows."""

from itertools import count

import numpy as np
from scipy.special import ndtr

from tests.soundness.regressions.refits import FAMILIES, Case, Refit

_LOSSES = ["least_squares"] * 6 + ["poisson", "poisson", "probit", "probit", "logistic"]


def draw_regression(seed, saturated=False):
    """Tables are drawn until one determines what is asked."""
    for attempt in count():
        rng = np.random.default_rng([seed, attempt, 23])
        if case := _asked(rng, _saturated(rng) if saturated or seed % 12 == 11 else _table(rng)):
            return case


def draw_saturated(seed):
    return draw_regression(seed, saturated=True)


def _pick(rng, *options):
    return options[rng.integers(len(options))]


def _groups(rng, n):
    """Their sizes differ, down to single rows."""
    levels = {"firm": rng.integers(2, 6), "year": 3, "site": rng.integers(5, 10), "vendor": 3}
    return {
        name: rng.choice(k, n, p=rng.dirichlet(np.full(k, 1.0 if name == "firm" else 5.0)))
        for name, k in levels.items()
    }


def _saturated(rng):
    """A trial, or a difference in differences."""
    n = rng.integers(10, 24)
    x, z = 1.0 * rng.integers(2, size=(2, n))
    features = _pick(rng, {"x": x}, {"x": x * z, "z": z, "v": x})
    labels = np.round(2 * features["x"] + rng.standard_t(3, n), _pick(rng, 0, 6))
    request = {"model": {"loss": "least_squares"}, "contamination": {"type": "drop"}}
    beside = _pick(rng, {}, {}, {}, {"weight": rng.uniform(0.3, 3, n)})
    groups = _groups(rng, n)
    if rng.random() < 0.4:
        request["contamination"]["only"] = {
            "column": "vendor",
            "values": [f"g{groups['vendor'][0]}"],
        }
    return Case(features, labels, beside, groups, True, request)


def _table(rng):
    model = {"loss": (loss := _pick(rng, *_LOSSES))}
    has_classes = loss in ("probit", "logistic") and rng.random() < 0.5
    n = rng.integers(30, 50) if has_classes else rng.integers(12, 30)
    groups, (x, z), beside = _groups(rng, n), rng.normal(size=(2, n)), {}
    x = _pick(rng, x, x, x + 2 * z, 1.0 * (x > 0.6), x * np.where(np.arange(n), 1, 6))
    z = _pick(rng, z, z, z, 1.0 * (np.arange(n) < 2))
    scores = rng.uniform(-1, 1) * x / (x.std() or 1) + 0.3 * z
    if effects := _pick(rng, [], [], ["firm"], ["firm"], ["firm", "year"], ["site"]):
        model["fixed_effects"] = effects
        scores += sum(rng.normal(0, 0.4, 10)[groups[name]] for name in effects)
    elif rng.random() < 0.2:
        model["fit_intercept"] = False
    if loss == "least_squares":
        labels = (2 * scores + rng.standard_t(4, n) * np.exp(0.3 * z)) * _pick(rng, 1, 1, 1e4)
        beside = _pick(rng, {}, {}, {"weight": np.exp(rng.normal(size=n))})
        if rng.random() < 0.25:
            scalings = [False, *[True, "fixed"] * model.get("fit_intercept", True)]
            model["regularization"] = _pick(rng, 0.01, 0.3)
            model["standardize"] = _pick(rng, *scalings)
    elif loss == "poisson":
        times = rng.uniform(0.5, 3, n)
        beside = _pick(rng, {}, {"exposure": times}, {"offset": np.log(times)})
        labels = 1.0 * rng.poisson(times * np.exp(np.minimum(scores, 3) + _pick(rng, -1, 0.5, 2)))
    else:
        beside = {} if has_classes else {"trials": 1.0 * rng.integers(1, 12, n)}
        trials = beside.get("trials", np.ones(n)).astype(int)
        labels = 1.0 * rng.binomial(trials, FAMILIES[loss]().fitted(scores))
        model["regularization"] = 0
    features = {"x": x, "z": z}
    features |= _pick(rng, {}, {}, {}, {"v": 2 * z}, {"v": 1.0 * (groups["firm"] % 2)})
    if rng.random() < 0.35:
        shift = 100 * model.get("fit_intercept", True)
        features = {k: (v + shift) * 2.0 ** rng.integers(-10, 14) for k, v in features.items()}
    threat = {"type": _pick(rng, "drop", "drop", "label_flip" if has_classes else "outcome")}
    if threat["type"] == "outcome" and rng.random() < 0.5:
        threat["low"], threat["high"] = np.quantile(labels, [0.2, 0.8], method="lower").tolist()
    threat |= _pick(rng, {}, {}, {"by": "site"}, {"by": "site"}, {}, {})
    if rng.random() < 0.2:
        threat["only"] = {"column": "vendor", "values": [f"g{groups['vendor'][0]}"]}
    request = {"model": model, "contamination": threat}
    return Case(features, labels, beside, groups, not has_classes, request)


def _wald_test(rng, case):
    model = case.request["model"]
    if model.get("regularization"):
        return {}
    # A table of two classes is otherwise a classifier's.
    plain = case.is_number or "fixed_effects" in model
    test = {"cov_type": _pick(rng, "HC0", "HC1", "cluster", *["nonrobust"] * 2 * plain)}
    if test["cov_type"] == "cluster":
        test |= {"cluster": "site"} | _pick(
            rng, {}, {}, {"use_correction": False}, {"df_correction": False}
        )
    if model["loss"] == "probit" and test["cov_type"] == "nonrobust":
        test["expected_information"] = _pick(rng, True, False)
    return test | _pick(rng, {}, {}, {"use_t": True})


def _asked(rng, case):
    if not all(map(np.ptp, [case.labels, *case.features.values()])):
        return None
    request, test = case.request, _wald_test(rng, case)
    question = _pick(rng, "sign", "sign", "guarantee", *["significance"] * 2 * bool(test))
    if question == "guarantee":
        request |= {"kind": "guarantee", "rows": _pick(rng, 1, 2, 2, 3), "features": ["x"], **test}
    else:
        request |= {"kind": "breakdown", "criterion": {"type": question, "feature": "x", **test}}
    if question == "sign" and "z" in case.features and rng.random() < 0.3:
        case.test["minus"] = "z"
    request["effort"] = _pick(rng, "quick", "quick", "standard")
    clean = Refit(case)
    own = clean.estimate("x", case.test.get("minus"))
    others = [clean.estimate(name).value for name in ("x", "z") if name in case.features]
    if np.isnan([own.value, own.p_value if test else 0]).any():
        return None
    if case.request["model"]["loss"] in FAMILIES and np.isnan(others).all():
        return None
    if question == "significance":
        score = abs(own.value) / own.error * _pick(rng, rng.uniform(0.2, 0.8), rng.uniform(1.3, 3))
        case.test["level"] = float(np.clip(2 * ndtr(-score), 1e-12, 0.9))
    elif question == "sign" and rng.random() < 0.7:
        spread = own.error if test else 0.3 * abs(own.value)
        case.test["value"] = own.value + spread * _pick(rng, -1, 1) * rng.uniform(0.4, 2.5)
    return case
