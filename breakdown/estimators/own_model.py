"""What the library needs to know of a user's model, and of one fit of it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.contamination import Contamination
from breakdown.api_schemas.criteria import Criterion
from breakdown.api_schemas.estimators import SpecOrEstimator
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.steps import Steps
from breakdown.api_schemas.witnesses import Assumption
from breakdown.arrays import Floats, Ints
from breakdown.estimators.inputs import column_names
from breakdown.estimators.raw_rows import shaped_like
from breakdown.model.columns import Scaling
from breakdown.model.predictor import Predictor
from breakdown.proof.criteria.outputs import Graded
from breakdown.results.obstacles import CoveredStep, Obstacle
from breakdown.wording import joined, quoted

EXACT_MINIMUM = "The proof is about the exact minimum, which your solver only approaches."
SAME_FIT = 0.005
"""Two fits count as the same if `scores_apart` gives no more than this."""


@dataclass(frozen=True)
class SolverRule:
    """What a solver's stopping rule promises of its fit."""

    caveat: str = ""
    """For a proof that is about the exact minimum."""
    tol: float | None = None
    """The most that it leaves in any entry of the gradient, if it promises that."""
    obstacle: Obstacle | None = None


class OwnFit(ABC):
    """The user's model, fitted. Its methods take rows in the form of the user's X."""

    converged: bool
    cut: float = 0.0
    """As in `Retrained`."""
    no_spec: str | None = None
    """Why no spec has its objective. It then has only `names` and its methods."""
    model: Model
    """The spec that has this fit's objective, with a number for whatever it tuned."""
    names: list[str] | None
    """Of the columns that its classifier sees, if they are known."""
    coefficients: Floats | None
    """For those columns: a row for each class, or one for two. None for a kernel."""
    intercepts: Floats
    regularization: float | None = None
    """λ, if it is ours and may have tuned it."""
    scaling: Scaling | None = None
    """The classifier's own, if it standardises."""
    predictor: Predictor | None = None
    """A kernel's function of those columns."""
    wald_tests: tuple[Floats, Floats] | None = None
    """The standard errors and the p-values, the intercept's first."""

    @abstractmethod
    def seen(self, rows: Any) -> Any:
        """As its classifier sees them."""

    @abstractmethod
    def scores(self, rows: Any) -> Floats: ...

    @abstractmethod
    def predicted(self, rows: Any) -> Ints:
        """Places among the classes."""

    @abstractmethod
    def graded(self, kind: Graded, rows: Any) -> Floats | None:
        """None if it gives none."""


@dataclass
class Retraining:
    """What training works out again from one kind of bad row."""

    obstacles: list[Obstacle] = field(default_factory=list)
    covered: list[CoveredStep] = field(default_factory=list)
    steps: Steps = field(default_factory=Steps)
    """The `covered` ones, as a proof is told of them."""
    candidates: list[OwnFit] = field(default_factory=list)
    """Each classifier that a search may choose, fitted on the clean rows as it sees them."""


@dataclass
class OwnModel:
    """This class itself stands for a spec, which our own `fit` trains."""

    model: Model | None
    rows: Any
    """The training rows, as the classifier itself sees them."""
    y: Any
    sample_weight: Any = None
    names: list[str] | None = None
    """Of the columns of `rows`, if it is an array."""
    classes: list[Any] | None = None
    """Of two, the negative first. None for a spec, which reads a table as an upload does."""
    index: Any = None
    """pandas' index of the rows, if they have one."""
    weights_are_counts: bool = False
    """The copies that `sample_weight` stands for go bad one by one."""
    row_numbers: Ints | None = None
    """The user's own, if the model left some rows out."""
    n_left_out: int = 0
    source_frame: Any = None
    """The frame that a formula took its columns from, with the rows that were left out."""
    search: dict[str, Any] = field(default_factory=dict)
    """The `effort` and `seed` of its own fit, if it has any."""
    quantities: dict[str, Any] = field(default_factory=dict)
    """A regression's `offsets`, `exposures` and `trials`, as far as it has them."""
    groups: dict[str, Any] = field(default_factory=dict)
    """The group columns that it brings: a result's clusters, and its categories' levels."""

    def seen(self, rows: Any) -> Any:
        """Other rows, in the form of `rows`."""
        return rows

    def given_row(self, row: dict[str, Any]) -> Any:
        """One row as a table in the form of X. None if it is given in the table's features."""
        return None

    def deployable(self, classifier: Any, threat: Contamination) -> Any:
        """A model that takes what the user's takes, from a classifier that is fitted on `rows`.

        Any earlier step that such bad rows would change is frozen in it.
        """
        return classifier


@dataclass(kw_only=True)
class OwnCode(OwnModel):
    """A model that the user's own code trains."""

    solver: SolverRule = field(default_factory=SolverRule)
    warnings: list[Notice] = field(default_factory=list)
    assumptions: list[Assumption] = field(default_factory=list)


@dataclass(kw_only=True)
class Estimator(OwnCode, ABC):
    """A classifier."""

    model: SpecOrEstimator
    no_spec: str | None = None
    """Why it can only be refitted. `model` then only names it, and `rows` only measure nearness."""
    title: str = "the model"
    """As in a sentence."""
    takes_pairs: bool = False
    """Whether X has a column for each training row, as a precomputed kernel has."""
    given: Any
    """X"""
    clean: OwnFit | None
    """None if training failed. Bad rows or labels are then named first, and `failure` otherwise."""
    failure: Exception | None = None
    has_steps: bool = False
    """Whether anything comes between X and `rows`."""
    steps_draw: bool = False
    """Whether those steps draw at random, so that another seed gives another model."""
    fits_per_training: int = 1
    has_plain_test: bool = True
    """As in `Procedure`."""

    @abstractmethod
    def refit(self, rows: Any, labels: Ints, weights: Floats | None, seed: int | None) -> OwnFit:
        """A fresh copy, trained on rows in the form of X. `labels` are places in `classes`.

        A `seed` takes the place of all its own.
        """

    @abstractmethod
    def step_obstacles(self, threat: Contamination) -> list[Obstacle]:
        """Of what comes before the classifier, to a proof that takes its columns as fixed."""

    @abstractmethod
    def retraining(
        self, threat: Contamination, criterion: Criterion | None, scored: Any
    ) -> Retraining:
        """`scored` are the rows whose scores are asked about, in the form of X, or None."""

    def range_obstacles(self, threat: Contamination) -> list[Obstacle]:
        """To a proof that takes a row within each column's range to be within each feature's."""
        if not (getattr(threat, "within", None) and (names := self.steps_that_leave_ranges())):
            return []
        return [
            Obstacle(
                f"With {joined(names)}, a row within the ranges of your columns may lie outside "
                "those of the features, and no proof covers that. Leave out `within`, or transform "
                "X beforehand."
            )
        ]

    def steps_that_leave_ranges(self) -> list[str]:
        """By default, whatever makes a feature that is none of X's columns."""
        own = column_names(self.given) or ()
        return [quoted(name) for name in self.names or () if self.has_steps and name not in own][:3]

    def row_of_features(self, features: Floats) -> Any:
        """One row in the form of X, which here is that of the features."""
        return shaped_like(self.given, [features])

    def stand_in_level(self, level: float) -> float:
        """At which the plain Wald test comes out as the model's own does at this level."""
        return level

    def seen(self, rows: Any) -> Any:
        return rows if self.clean is None else self.clean.seen(rows)


def scores_apart(first: Floats, second: Floats) -> float:
    """The root mean square of their difference, over the first's spread."""
    return float(((first - second) ** 2).mean() ** 0.5 / max(first.std(), 0.02))
