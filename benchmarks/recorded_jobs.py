"""The jobs whose figures are recorded. Their settings are ones at which something is proved."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.kernel_approximation import RBFSampler

from benchmarks.rig.tables import binary_table, messages, with_test_rows


@cache
def _table(name: str) -> tuple[Any, Any]:
    if name == "sms":
        texts, labels = messages()
        return TfidfVectorizer().fit_transform(texts[:1500]), labels[:1500].astype(str)
    if name == "digits":
        # Five of the ten, with pixels from 0 to 1.
        rows, labels = load_digits(n_class=5, return_X_y=True)
        return rows / 16, labels
    if name == "embedded digits":
        # All ten, as 300 random Fourier features: over 3,000 coefficients.
        rows, labels = load_digits(return_X_y=True)
        embedding = RBFSampler(gamma=0.05, n_components=300, random_state=0)
        return embedding.fit_transform(rows / 16), labels
    if name in ("iris", "wine"):
        return (load_iris if name == "iris" else load_wine)(return_X_y=True)
    return binary_table(name)


@dataclass(frozen=True)
class Job:
    function: str
    table: str
    fields: dict[str, Any]
    held_out: bool = False
    """Whether every fifth row is a test row."""
    weights: str | None = None
    """The argument that takes them: `sample_weight` or `counts`."""

    def arguments(self) -> dict[str, Any]:
        rows, labels = _table(self.table)
        given = with_test_rows(rows, labels) if self.held_out else {"X": rows, "y": labels}
        if self.weights:
            counts = np.random.default_rng(0).integers(1, 4, len(given["y"]))
            given[self.weights] = counts if self.weights == "counts" else counts / 2
        return given | {"effort": "quick", "seed": 0, "progress": False} | self.fields


def model(loss: str, regularization: float, **fields: Any) -> dict[str, Any]:
    return {"loss": loss, "regularization": regularization, "standardize": "fixed"} | fields


def bracket(
    table: str,
    spec: dict[str, Any],
    threat: str,
    criterion: dict[str, Any] | None = None,
    weights: str | None = None,
    **fields: Any,
) -> Job:
    fields |= {"model": spec, "contamination": threat, "criterion": criterion}
    return Job("audit", table, fields, "metric" in (criterion or {}), weights)


def guarantee(
    table: str,
    spec: dict[str, Any],
    threat: str,
    rows: int,
    weights: str | None = None,
    **fields: Any,
) -> Job:
    fields |= {"model": spec, "contamination": threat, "rows": rows}
    return Job("guarantee", table, fields, True, weights)


def harden(table: str, losses: list[str]) -> Job:
    fields = {"model": AT_C_1, "tolerate": 0.01, "losses": losses, "rhos": [1]}
    # The figures are of one model, so the search keeps to the candidates that it was among.
    fields |= {"transforms": [], "max_cost": None}
    return Job("harden", table, fields, held_out=True)


def pab(table: str, levels: list[int]) -> Job:
    attack = {"type": "adversarial", "levels": levels}
    return Job(
        "pab", table, {"model": [LOGISTIC, HINGE], "perturbation": attack, "replications": 3}
    )


def degrees(angle: float) -> dict[str, Any]:
    return {"type": "angle", "degrees": angle}


def drop_in(metric: str, points: float, **fields: Any) -> dict[str, Any]:
    return {"type": "metric", "metric": metric, "max_drop": points} | fields


def prediction(*row: float) -> dict[str, Any]:
    return {"type": "prediction", "row": {f"x{at}": value for at, value in enumerate(row)}}


FLIP, DROP, INSERT, BOUNDED, ARBITRARY = "label_flip", "drop", "insert", "bounded", "arbitrary"
LOGISTIC, HINGE, SQUARE = model("logistic", 0.1), model("hinge", 0.1), model("square", 0.1)
UNPENALISED, SIGMOID = model("logistic", 0), model("sigmoid", 0.01)
AT_C_1 = {"loss": "logistic", "C": 1, "standardize": "fixed"}
ELASTIC_NET = model("logistic", 0.05, l1_ratio=0.3)
GAUSSIAN = model("logistic", 0.05, kernel={"type": "gaussian"})
QUADRATIC = model("hinge", 0.3, kernel={"type": "polynomial"})
UNSCALED = model("logistic", 0.1, standardize=False)
TEXT = AT_C_1 | {"standardize": False}
ACCURACY = drop_in("accuracy", 0.05)

# A name reads <path>/<kind>/<table>-<what sets it apart>, so any part of it selects a family.
JOBS = {
    "binary/bracket/pima-logistic-flip": bracket("pima", AT_C_1, FLIP),
    "binary/bracket/wdbc-logistic-bounded": bracket("wdbc", LOGISTIC, BOUNDED),
    "binary/bracket/wdbc-hinge-flip": bracket("wdbc", HINGE, FLIP),
    "binary/bracket/haberman-logistic-drop": bracket("haberman", AT_C_1, DROP),
    "binary/bracket/banknote-sigmoid-arbitrary": bracket("swiss_banknote", SIGMOID, ARBITRARY),
    "binary/bracket/vaso-truncated-hinge-flip": bracket(
        "vaso", model("truncated_hinge", 0.1), FLIP
    ),
    "binary/bracket/pima-elastic-net-flip": bracket("pima", ELASTIC_NET, FLIP),
    "binary/bracket/pima-20-degrees-insert": bracket("pima", LOGISTIC, INSERT, degrees(20)),
    "binary/bracket/wdbc-accuracy-flip": bracket("wdbc", LOGISTIC, FLIP, ACCURACY),
    "binary/bracket/haberman-prediction-flip": bracket(
        "haberman", AT_C_1, FLIP, prediction(50, 62, 4)
    ),
    "binary/bracket/wells-sign-drop": bracket(
        "wells", UNPENALISED, DROP, {"type": "sign", "feature": "x2"}
    ),
    "binary/bracket/pima-significance-drop": bracket(
        "pima", UNPENALISED, DROP, {"type": "significance", "feature": "x0"}
    ),
    "binary/bracket/endometrial-flip-standard": bracket(
        "endometrial", AT_C_1, FLIP, effort="standard"
    ),
    "binary/bracket/haberman-counts-flip": bracket("haberman", LOGISTIC, FLIP, weights="counts"),
    "binary/guarantee/pima-logistic-flip": guarantee("pima", AT_C_1, FLIP, 6),
    "binary/guarantee/wdbc-hinge-flip": guarantee("wdbc", model("hinge", 0.5), FLIP, 2),
    "binary/guarantee/wdbc-logistic-drop": guarantee("wdbc", LOGISTIC, DROP, 4),
    "binary/guarantee/pima-logistic-flip-standard": guarantee(
        "pima", AT_C_1, FLIP, 6, effort="standard"
    ),
    "binary/guarantee/wdbc-logistic-bounded": guarantee("wdbc", LOGISTIC, BOUNDED, 2),
    "binary/guarantee/pima-elastic-net-insert": guarantee("pima", ELASTIC_NET, INSERT, 2),
    "binary/guarantee/banknote-sigmoid-arbitrary": guarantee(
        "swiss_banknote", SIGMOID, ARBITRARY, 2
    ),
    "binary/guarantee/pima-weights-flip": guarantee("pima", LOGISTIC, FLIP, 4, "sample_weight"),
    "binary/harden/banknote": harden("swiss_banknote", ["logistic", "hinge"]),
    "binary/influence/haberman": Job("influence", "haberman", {"model": LOGISTIC}),
    "binary/pab/pima": pab("pima", [5, 20]),
    "kernel/bracket/banknote-gaussian-flip": bracket("swiss_banknote", GAUSSIAN, FLIP),
    "kernel/bracket/vaso-quadratic-bounded": bracket("vaso", QUADRATIC, BOUNDED),
    "kernel/guarantee/banknote-gaussian-arbitrary": guarantee(
        "swiss_banknote", GAUSSIAN, ARBITRARY, 2
    ),
    "sparse/bracket/sms-logistic-flip": bracket("sms", TEXT, FLIP),
    "sparse/bracket/sms-squared-hinge-30-degrees-insert": bracket(
        "sms", model("squared_hinge", 0.01, standardize=False), INSERT, degrees(30)
    ),
    "sparse/guarantee/sms-logistic-flip": guarantee("sms", TEXT, FLIP, 3),
    "sparse/guarantee/sms-hinge-drop": guarantee(
        "sms", model("hinge", 0.001, standardize=False), DROP, 2
    ),
    "multinomial/bracket/iris-flip": bracket("iris", LOGISTIC, FLIP),
    "multinomial/bracket/wine-drop": bracket("wine", LOGISTIC, DROP),
    "multinomial/bracket/wine-bounded": bracket("wine", model("logistic", 0.5), BOUNDED),
    "multinomial/bracket/iris-arbitrary": bracket("iris", LOGISTIC, ARBITRARY),
    "multinomial/bracket/iris-30-degrees-insert": bracket(
        "iris", model("logistic", 0.5), INSERT, degrees(30)
    ),
    "multinomial/bracket/wine-accuracy-flip": bracket(
        "wine", model("logistic", 0.5), FLIP, drop_in("accuracy", 0.1)
    ),
    "multinomial/bracket/iris-prediction-flip": bracket(
        "iris", LOGISTIC, FLIP, prediction(5.1, 3.5, 1.4, 0.2)
    ),
    "multinomial/bracket/iris-20-degrees-drop": bracket(
        "iris", model("logistic", 0.5), DROP, degrees(20)
    ),
    "multinomial/bracket/digits-flip": bracket("digits", UNSCALED, FLIP),
    "multinomial/guarantee/iris-flip": guarantee("iris", LOGISTIC, FLIP, 2, class_value=1),
    "multinomial/guarantee/wine-drop": guarantee("wine", LOGISTIC, DROP, 3),
    "multinomial/guarantee/wine-insert": guarantee("wine", model("logistic", 0.5), INSERT, 2),
    "multinomial/guarantee/iris-counts-bounded": guarantee("iris", LOGISTIC, BOUNDED, 2, "counts"),
    "multinomial/guarantee/digits-flip": guarantee("digits", UNSCALED, FLIP, 3),
    "multinomial/harden/iris": harden("iris", ["logistic", "square"]),
    "multinomial/pab/iris": pab("iris", [3, 10]),
    "one-against-rest/bracket/iris-hinge-flip": bracket("iris", HINGE, FLIP),
    "one-against-rest/bracket/iris-squared-hinge-bounded": bracket(
        "iris", model("squared_hinge", 1), BOUNDED
    ),
    "one-against-rest/bracket/wine-squared-hinge-drop": bracket(
        "wine", model("squared_hinge", 0.5), DROP
    ),
    "one-against-rest/bracket/wine-sigmoid-arbitrary": bracket("wine", SIGMOID, ARBITRARY),
    "one-against-rest/bracket/wine-square-recall-flip": bracket(
        "wine", SQUARE, FLIP, drop_in("recall", 0.2, class_value=1)
    ),
    "one-against-rest/guarantee/iris-square-flip": guarantee("iris", SQUARE, FLIP, 2),
    "one-against-rest/guarantee/iris-hinge-drop": guarantee("iris", model("hinge", 0.5), DROP, 1),
    "one-against-rest/guarantee/iris-square-insert": guarantee(
        "iris", model("square", 0.5), INSERT, 1
    ),
    "one-against-rest/guarantee/wine-sigmoid-arbitrary": guarantee(
        "wine", model("sigmoid", 0.03), ARBITRARY, 1
    ),
    "one-against-rest/bracket/wine-elastic-net-flip": bracket(
        "wine", model("squared_hinge", 0.5, l1_ratio=0.1), FLIP
    ),
}
