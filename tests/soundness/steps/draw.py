"""A tiny raw table, the steps that it goes through and a request, from a seed."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tests.soundness.draw import CLASS_LOSSES, INTERCEPTS, METRICS, THREATS
from tests.soundness.losses import BOUNDED, CONVEX
from tests.soundness.steps.pipeline import Pipeline

_SCALERS = [
    {},
    {"scaler": "standard"},
    {"scaler": "standard", "weighted": True},
    {"scaler": "standard", "scales": False},
    {"scaler": "robust"},
    {"scaler": "robust", "quantiles": (10, 80)},
    {"scaler": "min_max"},
    {"scaler": "min_max", "feature_range": (-1, 1)},
]
_UNCENTRED = [{"scaler": "standard", "centres": False}, {"scaler": "max_abs", "centres": False}]


@dataclass
class StepCase:
    request: dict
    pipeline: Pipeline
    raw: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    test_raw: np.ndarray
    """A `prediction`'s one row, a test table, or `raw` itself."""
    test_labels: np.ndarray
    balanced: str | None = None
    penalty_per_row: bool = False
    is_own: bool = False
    """The product gets the raw rows, and its own `standardize` and `class_weight` are the steps."""
    is_sparse: bool = False
    groups: dict[str, np.ndarray] = field(default_factory=dict)
    """By column, each row's."""

    @cached_property
    def clean(self):
        return self.pipeline.fit(self.raw, self.weights)

    @property
    def n_classes(self):
        return self.labels.max() + 1

    def inputs(self, raw):
        return self.clean(raw)[:, self.pipeline.clean_columns]

    def table(self, raw):
        return raw if self.is_own else self.inputs(raw)


def draw_steps(seed, several=False, apart=False, is_sparse=False):
    rng = np.random.default_rng([seed, 7])

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    loss = pick(
        *CONVEX, "logistic", "logistic", "logistic", *[*BOUNDED, "sigmoid"] * (not is_sparse)
    )
    model = {"loss": pick(*CLASS_LOSSES) if several else loss, "kernel": {"type": "linear"}}
    is_own, is_bounded = seed % 3 == 0, model["loss"] in BOUNDED
    model["l1_ratio"] = 0 if several or is_sparse else pick(0, 0, 0, 0, 0, 0, 0.5, 1)
    strengths = (0.003, 0.01, 0.03) if is_bounded else (0.01, 0.03, 0.1, 0.3)
    model |= pick({"C": pick(0.1, 0.3, 1)}, {"regularization": pick(*strengths)})
    model |= {} if is_own and is_sparse else pick(*INTERCEPTS)
    threat = {"type": pick(*THREATS[1 - is_bounded :], "drop", "insert")}
    if threat["type"] in ("bounded", "insert"):
        threat["radius"] = pick(None, None, 1.0, 4.0)
    balanced = "weights" if threat["type"] == "label_flip" or rng.random() < 0.3 else None

    if is_own:
        by = "median_deviation" if is_bounded else "standard"
        model["standardize"] = not balanced or rng.random() < 0.7
        pipeline = Pipeline(
            pick(1, 2, 3), scaler=by if model["standardize"] else None, weighted=True
        )
    else:
        model["standardize"], balanced = False, balanced and pick("weights", "rows")
        pipeline = Pipeline(
            pick(1, 2, 2),
            pick(None, None, None, "mean", "median", "most_frequent"),
            pick(0, 0, 0, 2, 3),
            drops_first=pick(False, False, True),
            scales_levels=pick(False, True),
            **pick(*_UNCENTRED, *([{}] if is_sparse else _SCALERS)),
        )
    count = 3 if several else 2
    n = rng.integers(10, 22) * count
    raw, labels = _rows(rng, pipeline, n, count, 3 if apart or is_bounded else rng.uniform(1, 3))
    weights = rng.choice([0.25, 0.5, 1, 1], n) if seed % 5 == 4 else np.ones(n)
    case = StepCase({}, pipeline, raw[:n], labels[:n], weights, raw[n:], labels[n:], balanced)
    case.is_own, case.is_sparse = is_own, is_sparse
    case.penalty_per_row = "C" not in model and (is_own or rng.random() < 0.3)

    model["class_weight"] = "balanced" if balanced else None
    case.request = {"model": model, "contamination": threat, "effort": "quick", "seed": seed}
    if not is_own:
        case.request["steps"] = _described(case)
        if balanced:
            masses = np.bincount(case.labels, weights if balanced == "weights" else None)
            model["class_weight"] = {str(k): masses.mean() / masses[k] for k in range(count)}
        if "C" in model and rng.random() < 0.3:
            candidates = [
                {"C": model["C"] * each, "l1_ratio": model["l1_ratio"]} for each in (1, 3)
            ]
            case.request["steps"]["penalties"] = [*candidates, {"C": model["C"] / 2}]
    case.request |= _question(pick, case, apart)
    return case


def _rows(rng, pipeline, n, count, apart):
    """n training rows, and then some test rows."""
    shares = np.array([0.6, 0.4] if count == 2 else [0.4, 0.33, 0.27])
    labels = np.searchsorted(shares.cumsum(), (np.arange(n) + 0.5) / n)
    labels = np.append(rng.permutation(labels), np.arange(9) % count)
    turns = 2 * np.pi * labels / count + rng.uniform(0, 0.8)
    signal = np.column_stack([np.cos(turns), np.sin(turns), 0 * turns])[:, : pipeline.numbers]
    raw = apart * signal + rng.standard_t(rng.choice([3, 30]), signal.shape)
    if rng.random() < 0.3 or pipeline.imputer == "most_frequent":
        raw = raw.round()
    if pipeline.numbers > 1 and rng.random() < 0.25:
        raw[:, -1] = raw[:, -1] >= np.sort(raw[:n, -1])[-rng.choice([1, 2, 5])]
    raw = raw * rng.choice([0.3, 1, 2], pipeline.numbers) + rng.choice([0, 0, 2], pipeline.numbers)
    if pipeline.imputer:
        raw[rng.random(raw.shape) < rng.choice([0, 0.1, 0.25], pipeline.numbers)] = np.nan
        raw[n + rng.integers(3), 0] = np.nan
    if pipeline.levels:
        levels = np.where(rng.random(len(raw)) < 0.5, labels, rng.integers(0, 2, len(raw)))
        levels = np.minimum(levels, pipeline.levels - 1)
        levels[: pipeline.levels] = np.arange(pipeline.levels)
        if not pipeline.drops_first:
            levels[n + rng.integers(4)] = pipeline.levels
        raw = np.column_stack([raw, levels])
    return raw, labels


def _described(case):
    """As the manual tells a caller to fill in `steps`."""
    pipeline, clean = case.pipeline, case.clean
    width, units = len(pipeline.clean_columns), 1 / clean.scale[pipeline.clean_columns]
    steps = {"balanced": case.balanced, "penalty_per_row": case.penalty_per_row}
    if pipeline.scaler:
        scaled = width if pipeline.scales_levels else pipeline.numbers
        options = {name: vars(pipeline)[name] for name in ("centres", "scales", "weighted")}
        named = {
            "by": pipeline.scaler,
            "features": [*range(scaled)],
            "quantiles": pipeline.quantiles,
        }
        steps["scalers"] = [named | options | {"units": units[:scaled].tolist()}]
    if pipeline.imputer:
        fills = case.inputs(np.full((1, case.raw.shape[1]), np.nan))[0]
        missing = np.isnan(case.raw).sum(axis=0).tolist()
        is_known = case.request["seed"] % 4 > 0
        steps["imputers"] = [
            {"by": pipeline.imputer, "feature": at, "fill": fills[at]}
            | {"missing": missing[at] if is_known else None}
            for at in range(pipeline.numbers)
        ]
    if pipeline.levels:
        features = [*range(pipeline.numbers, width)]
        steps["categories"] = [{"features": features, "drops_one": pipeline.drops_first}]
    return steps


def _question(pick, case, apart):
    kinds = ["right angle"] * 3 + ["angle", "sign", "sign", "prediction", "prediction", "metric"]
    kind = "right angle" if apart else pick(*kinds, *["guarantee"] * 5)
    if kind == "prediction":
        case.test_raw, case.test_labels = case.test_raw[:1], case.test_labels[:1]
    elif kind not in ("metric", "guarantee") or case.n_classes > 2 or pick(True, False):
        case.test_raw, case.test_labels = case.raw, case.labels
    of_class = {"class_value": "1"} if case.n_classes > 2 else {}
    if kind == "guarantee":
        return {"kind": "guarantee", "rows": pick(1, 1, 2, 3), **of_class}
    row = {f"x{at}": value for at, value in enumerate(case.table(case.test_raw)[0].tolist(), 1)}
    criterion = {
        "right angle": {"type": "angle", "degrees": 90},
        "angle": {"type": "angle", "degrees": pick(15, 45)},
        "sign": {"type": "sign", "feature": pick("x1", *row), **of_class},
        "prediction": {"type": "prediction", "row": row},
        "metric": {"type": "metric", "metric": pick(*METRICS), "max_drop": pick(0.05, 0.25)},
    }[kind]
    if criterion.get("metric") == "recall":
        criterion |= of_class
    return {"kind": "breakdown", "criterion": criterion}
