"""A tiny table and a request, from a seed."""

from dataclasses import dataclass, field

import numpy as np

from tests.soundness.losses import BOUNDED, CONVEX

LOSSES = [*CONVEX, *BOUNDED, "logistic", "sigmoid"]
QUESTIONS = ["right angle"] * 4 + ["angle", "sign", "significance", "prediction"]
QUESTIONS += ["metric"] * 2 + ["guarantee"] * 3
THREATS = ["arbitrary", "bounded", "bounded", "label_flip", "label_flip", "drop", "drop", "insert"]
METRICS = ["accuracy", "balanced_accuracy", "recall", "agreement"]
KERNELS = [{"type": "linear"}] * 4 + [
    {"type": "gaussian", "gamma": 0.4},
    {"type": "gaussian", "gamma": 0.1},
    {"type": "polynomial", "degree": 2, "coef0": 1.0},
]
INTERCEPTS = [{}] * 3 + [{"fit_intercept": False}, {"intercept_scaling": 1.0}]
INTERCEPTS += [{}] * 2 + [{"fit_intercept": False}, {"intercept_scaling": 0.3}]
CLASS_LOSSES = ["logistic"] * 5 + [
    "hinge",
    "square",
    "squared_hinge",
    "exponential",
    "modified_huber",
]
CLASS_THREATS = ["label_flip"] * 3 + ["drop", "drop", "insert", "bounded", "arbitrary"]


@dataclass
class Case:
    request: dict
    rows: np.ndarray
    signs: np.ndarray
    test_rows: np.ndarray | None = None
    """A `prediction`'s one row, or a test table."""
    test_signs: np.ndarray | None = None
    parts: np.ndarray | None = None
    """Each row weighs so many `part`s, and at most 1."""
    part: float = 1.0
    groups: dict[str, np.ndarray] = field(default_factory=dict)
    """By column, each row's."""

    def __post_init__(self):
        if self.parts is None:
            self.parts = np.ones(len(self.signs), np.int16)

    @property
    def names(self):
        return [f"x{column + 1}" for column in range(self.rows.shape[1])]


@dataclass
class ClassCase:
    request: dict
    rows: np.ndarray
    labels: np.ndarray
    groups: dict[str, np.ndarray] = field(default_factory=dict)
    """By column, each row's."""


def draw(seed):
    rng = np.random.default_rng(seed)

    def pick(options):
        return options[rng.integers(len(options))]

    question = QUESTIONS[seed % len(QUESTIONS)]
    unpenalised = question == "significance" or rng.random() < 0.1
    loss = "logistic" if unpenalised else LOSSES[seed % len(LOSSES)]
    # Other questions than a right angle are harder to prove, so most are asked where that can be.
    gentle = question != "right angle" and rng.random() < 0.8
    if gentle and loss in BOUNDED and rng.random() < 0.6:
        loss = pick([*CONVEX])
    model = _model(pick, loss, unpenalised, gentle)
    if question in ("sign", "significance"):
        model["kernel"] = {"type": "linear"}
    if question == "significance":
        model["class_weight"] = None
    bounded = model["loss"] in BOUNDED or "rho" in model
    threat = {"type": pick(THREATS[gentle:])}
    if threat["type"] in ("bounded", "insert"):
        threat["radius"] = pick([None, None, 1.0, 6.0])

    # With no penalty the classes must overlap. Under a bounded loss, few rows prove nothing.
    if unpenalised:
        n, apart = rng.integers(30, 90), rng.uniform(0.3, 0.9)
    elif gentle:
        n, apart = rng.integers(18, 45), rng.uniform(1, 3)
    else:
        n, apart = rng.integers(*((16, 30) if bounded else (10, 22))), rng.uniform(1, 4)
    rows, signs, test_rows, test_signs = _tables(rng, n, apart + bounded)
    effort = "standard" if gentle and not bounded and rng.random() < 0.15 else "quick"
    request = {"kind": "breakdown", "model": model, "contamination": threat, "effort": effort}
    case = Case(request | {"seed": seed}, rows, signs)
    if question in ("metric", "guarantee") and rng.random() < 0.6:
        case.test_rows, case.test_signs = test_rows, test_signs
    if question == "prediction":
        case.test_rows, case.test_signs = test_rows[:1], test_signs[:1]
    case.request |= _question(pick, question, case, rng)
    if model["kernel"]["type"] != "polynomial":
        model |= pick(INTERCEPTS)
    if seed % 5 == 4:
        case.parts, case.part = rng.choice([1, 3, 6, 6], n).astype(np.int16), pick([1 / 6, 0.1])
    return case


def draw_counted(seed):
    """A case whose rows come in runs of equal ones."""
    case, rng = draw(seed), np.random.default_rng(seed)
    counts = rng.choice([0, 0, 1, 1, 2, 5], len(case.signs))
    for sign in (1, -1):
        counts[np.flatnonzero(case.signs == sign)[:2]] = 3, 1
    rows, signs = case.rows.repeat(counts, axis=0), case.signs.repeat(counts)
    return Case(case.request, rows, signs, case.test_rows, case.test_signs)


def draw_sparse(seed):
    """Mostly zeros, with repeated rows as texts have, and any model that such a table takes."""
    rng = np.random.default_rng(seed)

    def pick(options):
        return options[rng.integers(len(options))]

    n, columns = rng.integers(12, 30), rng.integers(2, 12)
    signs = np.append(rng.permutation(np.where(np.arange(n) < 0.4 * n, 1, -1)), [1, -1] * 4)
    telling = np.outer(signs, (-1) ** np.arange(columns)) > 0
    rows = rng.normal(1, pick([0.1, 1]), telling.shape)
    rows *= rng.random(telling.shape) < np.where(telling, 0.6, pick([0.02, 0.2]))
    rows[:columns:2, 0] += signs[:columns:2] > 0
    if rng.random() < 0.5:
        rows[[1, 2, n]], signs[[1, 2, n]] = rows[0], signs[0]
    model = {"loss": [*CONVEX, "logistic"][seed % 7], "l1_ratio": 0, "kernel": {"type": "linear"}}
    model |= {"C": pick([0.03, 0.1, 0.3, 1, 5]), **(intercept := pick(INTERCEPTS))}
    model["class_weight"] = pick([None, None, "balanced", {"-1": 1.5, "1": 0.8}])
    model["standardize"] = not intercept and pick([True, False, False])
    threat = {"type": pick([*THREATS, "label_flip"])}
    if threat["type"] in ("bounded", "insert"):
        threat["radius"] = pick([None, 0.5, 3.0])
    request = {"kind": "breakdown", "model": model, "contamination": threat, "effort": "quick"}
    case = Case(request | {"seed": seed}, rows[:n], signs[:n])
    question = pick(["right angle", "angle", "sign", "prediction", "metric", *["guarantee"] * 4])
    if question == "prediction":
        case.test_rows, case.test_signs = rows[-1:], signs[-1:]
    elif question in ("metric", "guarantee") and rng.random() < 0.5:
        case.test_rows, case.test_signs = rows[n:], signs[n:]
    case.request |= _question(pick, question, case, rng)
    return case


def draw_classes(seed):
    rng = np.random.default_rng([seed, 3])

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    count, width = pick(3, 3, 4), pick(1, 2, 2, 3)
    labels = np.repeat(np.arange(count), rng.integers(4, 12, count))
    rows = rng.normal(size=(count, width))[labels] * pick(1, 3, 6)
    rows += rng.standard_t(pick(3, 30), size=rows.shape) + pick(0, 0, 2)
    model = {
        "loss": pick(*CLASS_LOSSES),
        "regularization": pick(0.01, 0.1, 0.3, 1, 10),
        "standardize": pick(True, True, False),
        "class_weight": pick(None, None, "balanced", {"0": 2.0, "2": 0.6}),
        **pick({}, {}, {"fit_intercept": False}, {"intercept_scaling": 0.5}),
    }
    row = {f"x{at}": value for at, value in enumerate(pick(*rows) + rng.normal(size=width), 1)}
    metric = {"type": "metric", "max_drop": pick(0.1, 0.3)}
    criterion = pick(
        {"type": "angle", "degrees": 90},
        {"type": "angle", "degrees": pick(15, 45)},
        {"type": "prediction", "row": row},
        metric | {"metric": pick("accuracy", "balanced_accuracy", "agreement")},
        metric | {"metric": "recall", "class_value": "1"},
    )
    question = pick(
        {"kind": "breakdown", "criterion": criterion},
        {"kind": "guarantee", "rows": pick(1, 2, 2, 3), "class_value": "1"},
    )
    threat = {"contamination": {"type": pick(*CLASS_THREATS)}, "effort": "quick"}
    return ClassCase(question | threat | {"model": model}, rows, labels)


def draw_apart(seed):
    """A right angle between classes that lie on a wide circle, where several rows can be proved."""
    case = draw_classes(seed)
    turns = 2 * np.pi * case.labels / (case.labels.max() + 1)
    rows = np.pad(case.rows / case.rows.std(), ((0, 0), (0, int(case.rows.shape[1] < 2))))
    rows[:, :2] += 4 * np.column_stack([np.cos(turns), np.sin(turns)])
    asked = {name: case.request[name] for name in ("model", "contamination", "effort")}
    asked |= {"kind": "breakdown", "criterion": {"type": "angle", "degrees": 90}}
    return ClassCase(asked, rows, case.labels)


def draw_sign(seed):
    """The sign of one class's coefficient."""
    case = draw_classes(seed)
    asked = {name: case.request[name] for name in ("model", "contamination", "effort")}
    criterion = {"type": "sign", "feature": "x1", "class_value": str(seed % 3)}
    return ClassCase(asked | {"kind": "breakdown", "criterion": criterion}, case.rows, case.labels)


def _model(pick, loss, unpenalised, gentle):
    model = {"loss": loss, "l1_ratio": 0, "kernel": {"type": "linear"}}
    model["class_weight"] = pick([None, None, "balanced", {"-1": 1.5, "1": 0.8}])
    model["standardize"] = pick([True, True, False])
    if unpenalised:
        return model | {"regularization": 0}
    if loss in CONVEX and loss != "square" and not gentle and pick([True, False, False, False]):
        model["rho"] = pick([0, 0.3, 0.7])
    model["kernel"] = pick(KERNELS)
    if model["kernel"]["type"] == "linear" and not gentle:
        model["l1_ratio"] = pick([0, 0, 0, 0, 0.5, 1])
    if loss in BOUNDED or "rho" in model:
        return model | {"regularization": pick([0.003, 0.01, 0.03, 0.1])}
    strengths = (0.03, 0.1, 0.3, 1.0) if gentle else (0.01, 0.03, 0.1, 0.3)
    return model | pick([{"C": 0.3}, *({"regularization": one} for one in strengths)])


def _tables(rng, n, apart):
    columns, spread = rng.integers(1, 4), rng.choice([0.3, 0.7, 1.2])
    signs = np.where(np.arange(n) < rng.integers(n // 3 + 1, n // 2 + 1), 1, -1)
    signs = np.append(rng.permutation(signs), rng.permutation([1, 1, 1, -1, -1, -1, -1]))
    rows = rng.normal(size=(len(signs), columns))
    rows[:, 0] += signs * apart
    rows = rows * spread + rng.normal(size=columns)
    if rng.random() < 0.15:
        rows = (2 * rows / spread).round() * spread / 2
    return rows[:n], signs[:n], rows[n:], signs[n:]


def _question(pick, question, case, rng):
    if question == "guarantee":
        return {"kind": "guarantee", "rows": pick([1, 1, 2, 3])}
    if question == "metric":
        limit = pick([{"at_least": 0.5}, {"at_least": 0.75}, {"max_drop": 0}, {"max_drop": 0.25}])
        criterion = {"type": "metric", "metric": pick(METRICS), **limit}
        if criterion["metric"] == "recall":
            criterion |= pick([{}, {"class_value": "-1"}])
        return {"criterion": criterion}
    if question == "prediction":
        row = dict(zip(case.names, case.test_rows[0].tolist(), strict=True))
        return {"criterion": {"type": "prediction", "row": row}}
    if question in ("sign", "significance"):
        level = {"level": pick([0.05, 0.3])} if question == "significance" else {}
        return {
            "criterion": {"type": question, "feature": pick(["x1", "x1", *case.names]), **level}
        }
    fields = {"angle_metric": pick(["euclidean", "covariance"])}
    if case.request["model"]["kernel"]["type"] == "linear" and rng.random() < 0.2:
        direction = np.eye(len(case.names))[0] + 0.4 * rng.normal(size=len(case.names))
        fields["reference_direction"] = direction.tolist()
    if question == "angle":
        fields["criterion"] = {"type": "angle", "degrees": pick([10, 30, 60])}
    return fields
