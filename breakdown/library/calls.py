"""The library's functions. `breakdown.Client` inherits them, and has a service do the work."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from breakdown.library.result import Result

Named = str | Mapping[str, Any]


class Calls:
    def _ask(self, kind: str, arguments: dict[str, Any]) -> "Result":
        # These load numpy and numba, which a client that only submits jobs does without.
        from breakdown.library.asking import ask
        from breakdown.library.places import InProcess

        return ask(InProcess(), kind, **arguments)

    def audit(
        self,
        model: Any,
        X: Any = None,
        y: Any = None,
        contamination: Named | None = None,
        criterion: Mapping[str, Any] | None = None,
        tolerate: float | None = None,
        X_test: Any = None,
        y_test: Any = None,
        sample_weight: Any = None,
        effort: str = "standard",
        seed: int = 0,
        **fields: Any,
    ) -> "Result":
        """The fewest bad rows that break the model: `rows_lower` is proved, `rows_upper` shown.

        model: any scikit-learn classifier, pipeline or search, fitted or not; its LinearRegression,
            Ridge or PoissonRegressor; a fitted statsmodels regression, which brings its own rows
            and standard errors; or a model spec. One that no proof covers, such as a forest, is
            only refitted, and the result's `method` is "refits". Its VoteClassifier has a proof.
        X, y: the training rows, in any form that the model takes.
        contamination: "label_flip", "drop", "insert", "bounded" or "arbitrary", or an object such
            as {"type": "bounded", "radius": 5}. With "only": {"column": "vendor", "values": ["b"]}
            or "from_class": 1, the other rows are trusted. With "by": "site", whole groups go bad.
            Default: "label_flip", or "drop" for a regression, which also takes "outcome". A
            statsmodels result's own clusters are "by": "cluster".
        criterion: what broken means, such as {"type": "metric", "metric": "recall", "at_least":
            0.8}. Default: a turn by 90°, or for refits a fall of five points in accuracy or recall.
            A regression needs "sign" or "significance", as {"type": "sign", "feature": "x"}.
        tolerate: the share of rows that it must survive, such as 0.02. Gives a `verdict`.
        X_test, y_test: the rows that metrics are taken on. Default: the training rows.
        sample_weight: a row of any weight is one row, and goes bad whole. Give frequencies as
            `counts` instead: a row with the count 3 is three rows, each of which can go bad alone.
            `sample_weight_test` and `counts_test` are for X_test.
        threshold: the probability above which a row is positive or, for a model that gives none,
            the score. A spec's `threshold` and a FixedThresholdClassifier say the same.
        effort: "quick", "standard" or "thorough".
        groups, groups_test: a frame of the columns that `only` and `by` name, or an array, whose
            name is "group". A column of X itself needs neither. Your `fit` never gets them.
            A spec's `fixed_effects` and a `cluster` are among them too, and are then no features.
        offset, exposure, trials: a number for each row, for a spec. With `trials`, y is successes.
        suspect: a mask of the rows that can go bad. The others are trusted.
        fields: any other of the request's, such as `time_limit_s`; `positive`, the positive class
            for a spec; `progress`, true or false; and `n_jobs`, the processes that share the refits
            of a model that is only refitted.
        """
        return self._ask("breakdown", _arguments(locals()))

    def guarantee(
        self,
        model: Any,
        X: Any = None,
        y: Any = None,
        rows: int | None = None,
        fraction: float | None = None,
        contamination: Named | None = None,
        X_test: Any = None,
        y_test: Any = None,
        **fields: Any,
    ) -> "Result":
        """What so many bad `rows`, or this `fraction`, can do to metrics, scores and coefficients.

        The other arguments are those of `audit`.
        """
        return self._ask("guarantee", _arguments(locals()))

    def harden(
        self,
        model: Any,
        X: Any = None,
        y: Any = None,
        tolerate: float = 0.02,
        contamination: Named = "label_flip",
        criterion: Mapping[str, Any] | None = None,
        X_test: Any = None,
        y_test: Any = None,
        **fields: Any,
    ) -> "Result":
        """The model to train instead. `.estimator` is it, fitted, and takes what `model` takes.

        With a criterion it is the best cross-validated model that passes; without one, it has the
        highest proved balanced accuracy. The other arguments are those of `audit`, `losses`,
        `transforms` and `vote_parts`. A model that can only be refitted gets a `VoteClassifier`.

        max_cost: the most cross-validated balanced accuracy that it may give up against `model`,
            by default 0.03. None lifts the limit. `audit` takes it too, for its recommendations.
        """
        return self._ask("harden", _arguments(locals()))

    def pab(self, model: Any = None, X: Any = None, y: Any = None, **fields: Any) -> "Result":
        """How often a model, or each of a list, breaks as random contamination grows.

        Give `perturbation` and the rest as in the request. A `scenario` replaces X and y.
        """
        return self._ask("pab", _arguments(locals()))

    def loss_design(self, model: Any, X: Any = None, y: Any = None, **fields: Any) -> "Result":
        """The cap ρ* on the model's loss that makes it hardest to turn by 90°."""
        return self._ask("loss_design", _arguments(locals()))

    def influence(self, model: Any, X: Any = None, y: Any = None, **fields: Any) -> "Result":
        """The rows that turn the model most, and what added rows would do."""
        return self._ask("influence", _arguments(locals()))

    def overlap(self, X: Any, y: Any, **fields: Any) -> "Result":
        """Whether the unpenalised logistic fit exists, and on how few rows that hangs."""
        return self._ask("overlap", _arguments(locals()))


def _arguments(variables: dict[str, Any]) -> dict[str, Any]:
    """A call's named arguments and its other `fields`, together."""
    named = {name: value for name, value in variables.items() if name not in ("self", "fields")}
    return named | variables["fields"]


_CALLS = Calls()
audit, guarantee, harden, pab = _CALLS.audit, _CALLS.guarantee, _CALLS.harden, _CALLS.pab
influence, loss_design, overlap = _CALLS.influence, _CALLS.loss_design, _CALLS.overlap
