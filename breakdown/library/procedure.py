"""The user's own model as a procedure: a fresh copy of it, trained on the bad rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import issparse

from breakdown.api_schemas.criteria import MetricCriterion
from breakdown.api_schemas.datasets import Cell
from breakdown.api_schemas.models import Fit, Model
from breakdown.api_schemas.witnesses import BadRows, Insertion, Replacement
from breakdown.arrays import Floats, Ints
from breakdown.data.bad_tables import NO_BAD_ROWS, BadTable, CleanRows
from breakdown.estimators.inputs import checked_weights, dense
from breakdown.estimators.own_model import Estimator, OwnFit, Retraining
from breakdown.estimators.preimages import Preimages, RealisticRows
from breakdown.estimators.raw_rows import (
    as_cells,
    indexable,
    shaped_like,
    stacked,
    taken,
)
from breakdown.library.pool import Pool
from breakdown.library.tables import Tables, class_codes
from breakdown.model.classes import ClassProblem
from breakdown.model.predictor import Predictor
from breakdown.model.transforms import Transform
from breakdown.proof.criteria.outputs import Graded
from breakdown.results.guarantees import finite
from breakdown.results.models import balanced_weights, constants_of, describe_fit, spec_of
from breakdown.results.obstacles import Obstacle, suspects_in
from breakdown.results.retraining.bad_sets import distances, fields_of
from breakdown.results.retraining.estimators import Refitting, Task, errors_of
from breakdown.results.retraining.procedure import Retrained, Rows
from breakdown.results.retraining.specs import training_seconds
from breakdown.results.steps import collinear_obstacles
from breakdown.sparse_rows import canonical, differing_rows, point_row

_SECONDS_OF_STEPS = 0.02
NOT_CONVERGED = Obstacle(
    "Your solver does not converge on the clean rows, so a proof about the minimum would be about "
    "another model. Scale the columns, or allow it more steps."
)

_Fields = tuple[list[float], list[int] | None, dict[str, Cell]]
"""A new point's `features`, `feature_indices` and `row`."""


class OwnProcedure(Refitting):
    pool: Pool | None = None
    """The processes that share out the refits, while there are any."""

    def __init__(self, tables: Tables, criterion_row: Any = None) -> None:
        """`criterion_row` is a `prediction` criterion's, in the form of X."""
        assert isinstance(tables.own, Estimator) and tables.own.clean is not None
        self.own, self.tables, self._clean_fit = tables.own, tables, tables.own.clean
        self.caveat, self.assumptions = self.own.solver.caveat, self.own.assumptions
        self.table, self.criterion_row = tables.training, criterion_row
        training, test = tables.training, tables.tested
        self.rows = {
            "training": (self.own.given, training.row_indices[training.first_copies()]),
            "test": (
                self.own.given if tables.test is None else tables.given_test,
                test.row_indices[test.first_copies()],
            ),
        }
        if criterion_row is not None:
            self.rows["criterion"] = criterion_row, slice(None)
        self.name, self.has_plain_test = self.own.title, self.own.has_plain_test
        self._new_rows: dict[tuple[float, ...], Any] = {}
        self._found: dict[tuple[tuple[float, ...], float | None, bool], _Fields | None] = {}

    @property
    def stand_in(self) -> Model:
        """The spec with the clean fit's objective, in which nothing is worked out again."""
        fit, model, changes = self._clean_fit, self.own.model, dict[str, Any]()
        if model.standardize in (None, True) and fit.scaling is not None:
            changes["standardize"] = constants_of(fit.scaling.center, fit.scaling.scale)
        if model.regularization_grid:
            changes |= {"regularization": fit.regularization, "regularization_grid": None}
        if model.class_weight == "balanced":
            changes["class_weight"] = balanced_weights(self.tables.training, digits=17)
        return model.model_copy(update=changes).resolved(self.tables.training.dataset)

    def retraining(self, request: Any) -> Retraining:
        """With the obstacles that the model itself shows, before anything of ours is fitted."""
        own, threat = self.own, request.contamination
        criterion, scored = getattr(request, "criterion", None), self.criterion_row
        if request.kind == "guarantee" or isinstance(criterion, MetricCriterion):
            scored = self.rows["test"][0]
        found = own.retraining(threat, criterion, scored)
        suspects = suspects_in(self.tables.training, threat)
        found.obstacles = [each.in_units(suspects) for each in found.obstacles]
        of_solver = own.solver.obstacle if self.clean.converged else NOT_CONVERGED
        found.obstacles += collinear_obstacles(own.model, threat, self.tables.training)
        found.obstacles += filter(None, [of_solver])
        found.obstacles += own.range_obstacles(threat)
        return found

    @cached_property
    def clean_rows(self) -> CleanRows:
        """All of X, since a row of weight 0 still reaches the steps that take no weights."""
        table, labels = self.tables.training, class_codes(self.own.y, self.tables.training.dataset)
        weights = checked_weights(self.own.sample_weight, "sample_weight", len(labels))
        copies = None
        if table.dataset.count_column is not None:
            copies = np.zeros(len(labels), int)
            copies[self.rows["training"][1]] = table.copy_counts()
        weights = np.ones(len(labels)) if weights is None else weights
        return CleanRows(
            np.arange(len(labels)), labels, table.dataset.class_values, weights, copies
        )

    @cached_property
    def clean(self) -> Retrained:
        if self.own.no_spec:
            return self._checked_clean(self._clean_fit)
        bad = BadTable.of(self.clean_rows, NO_BAD_ROWS)
        return _OwnRetrained(self, self._clean_fit, self.own.given, bad)

    @property
    def seconds(self) -> float:
        if self.own.no_spec:
            return super().seconds
        one = training_seconds(self.own.model, self.tables.training)
        return (3 * one + _SECONDS_OF_STEPS * self.own.has_steps) * self.own.fits_per_training

    def _trained(self, bad: BadTable, seed: int | None) -> Retrained:
        rows = self.own.given
        if bad.points:
            rows = stacked([rows, *(self.row_at(point) for point in bad.points)])
        rows = taken(rows, bad.sources)
        weights = None if self.own.sample_weight is None else bad.weights
        fit = self.own.refit(rows, bad.labels, weights, seed)
        # On bad rows, a search may choose a classifier that has no spec.
        if self.own.no_spec or fit.no_spec:
            return self._outputs(fit, rows, bad)
        return _OwnRetrained(self, fit, rows, bad)

    def _attempts(self, tasks: Sequence[Task]) -> Iterator[Retrained | str]:
        if self.pool is None:
            return super()._attempts(tasks)
        return self.pool.each(self.trainer, [(*task, self._rows_in(task[0])) for task in tasks])

    def _rows_in(self, bad_rows: BadRows) -> dict[tuple[float, ...], Any]:
        points: list[Replacement | Insertion] = [*bad_rows.replacements, *bad_rows.inserted]
        return {_key(each): self.row_at(each) for each in points if each.features is not None}

    @cached_property
    def trainer(self) -> "OwnProcedure":
        """A copy for other processes, with no fitted model in it."""
        trainer = object.__new__(OwnProcedure)
        needed = {name: getattr(self, name) for name in ("table", "rows", "clean_rows", "grades")}
        vars(trainer).update(needed, own=replace(self.own, clean=None, rows=None))
        return trainer

    def attempt_elsewhere(
        self, bad_rows: BadRows, seed: int | None, new_rows: dict[tuple[float, ...], Any]
    ) -> Retrained | str:
        self._new_rows = new_rows
        return self.attempt(bad_rows, seed)

    def row_at(self, point: Replacement | Insertion) -> Any:
        if self.own.has_steps:
            return self._new_rows[_key(point)]
        row = self._features_of(point)
        return row if issparse(self.own.given) else shaped_like(self.own.given, row.toarray())

    def offered(self, rows: Any) -> Any:
        """The features of new rows in the form of X. Bad rows may then name them by those."""
        features = self.tables.encoder(self.own.seen(rows))
        for at, fields in enumerate(fields_of(features)):
            key = *fields["features"], *fields.get("feature_indices", ())
            self._new_rows.setdefault(key, taken(rows, np.array([at])))
        return features

    def _features_of(self, point: Replacement | Insertion) -> Any:
        width = self.tables.training.features.shape[1]
        return point_row(point.features or [], point.feature_indices, width)

    @cached_property
    def _preimages(self) -> Preimages:
        features = self.tables.training.features
        first = self.tables.training.first_copies()
        given = taken(self.own.given, self.rows["training"][1])
        mean = (
            self.tables.training.copy_counts()
            @ features[first]
            / self.tables.training.dataset.n_rows
        )
        if not self.own.no_spec:
            return Preimages(given, features[first], mean, self.own.seen, self.clean.scale)
        rows = RealisticRows(given, features[first], mean, self.own.seen, self.clean.scale)
        if (test := self.tables.test) is not None:
            given, places = self.rows["test"]
            rows.offer(taken(indexable(given), places), test.features[test.first_copies()])
        if self.criterion_row is not None:
            rows.offer(self.criterion_row, self.tables.encoder(self.own.seen(self.criterion_row)))
        return rows

    def possible(self, bad_rows: BadRows, radius: float | None, in_range: bool) -> BadRows | None:
        if not self.own.has_steps:
            return bad_rows
        bad_rows = bad_rows.model_copy(deep=True)
        changes: list[Replacement | Insertion] = [*bad_rows.replacements, *bad_rows.inserted]
        for change in changes:
            if change.features is None:
                continue
            if (asked := (_key(change), radius, in_range)) not in self._found:
                self._found[asked] = self._nearest(change, radius, in_range)
            if (fields := self._found[asked]) is None:
                return None
            change.features, change.feature_indices, change.row = fields
        return bad_rows

    def _nearest(
        self, asked: Replacement | Insertion, radius: float | None, in_range: bool
    ) -> _Fields | None:
        """The row that training gets for that point is kept, under the features that it has."""
        point = asked.model_copy()
        if _key(point) not in self._new_rows:
            # The steps know nothing of the classifier's own transform, where a radius is measured.
            transform, wanted = self.clean.transform, self._features_of(point).toarray()[0]
            found = self._preimages.nearest(wanted, None if transform else radius, in_range)
            if found is None:
                return None
            row, features = found
            if transform and radius:
                apart = distances(self.table, self.clean.scale, features[None], transform)[0]
                if apart > radius * (1 + 1e-9):
                    return None
            if point.feature_indices is not None:
                point.feature_indices = np.flatnonzero(features).tolist() or [0]
                features = features[point.feature_indices]
            point.features = features.tolist()
            self._new_rows.setdefault(_key(point), row)
        return point.features or [], point.feature_indices, as_cells(self.row_at(point))

    @cached_property
    def clean_features(self) -> Any:
        return _numbers(self.own.rows)


def _key(point: Replacement | Insertion) -> tuple[float, ...]:
    return *(point.features or ()), *(point.feature_indices or ())


def _numbers(rows: Any) -> Any:
    return canonical(rows) if issparse(rows) else np.asarray(rows, float)


class _Columns:
    """How the columns that a fit's classifier sees stand to the clean table's.

    They are matched by name. A scaler that was fitted again has made each a·x + c, and for any
    other step those are the a and c that come nearest.
    """

    def __init__(
        self, clean: Any, clean_names: list[str] | None, own: Any, names: list[str] | None
    ) -> None:
        places = {name: at for at, name in enumerate(clean_names or ())}
        if names is not None and len(places) == clean.shape[1]:
            self.places = np.array([places.get(name, -1) for name in names])
        else:
            self.places = (
                np.arange(own.shape[1]) if own.shape == clean.shape else np.full(own.shape[1], -1)
            )
        self.known = self.places >= 0
        old, new = clean[:, self.places[self.known]], own[:, np.flatnonzero(self.known)]
        means = np.zeros((2, old.shape[1]))
        if not (issparse(old) and issparse(new)):
            old, new = dense(old), dense(new)
            means = np.array([old.mean(axis=0), new.mean(axis=0)])
            old, new = old - means[0], new - means[1]
        squares, products = (np.ravel((old * each).sum(axis=0)) for each in (old, new))
        self.slopes = np.divide(products, squares, out=np.ones(len(squares)), where=squares > 0)
        self.offsets = means[1] - self.slopes * means[0]


class _OwnRetrained(Retrained):
    def __init__(self, procedure: OwnProcedure, fit: OwnFit, rows: Any, bad: BadTable) -> None:
        self._procedure, self._fit, self._rows, self._bad = procedure, fit, rows, bad
        self._width, self.converged = procedure.tables.training.features.shape[1], fit.converged
        self._known: dict[tuple[str, int], Any] = {}
        self.cut = fit.cut

    def scores(self, rows: Rows) -> Floats:
        return self._asked("scores", rows)

    def predicted(self, rows: Rows) -> Ints:
        return self._asked("predicted", rows)

    def graded(self, kind: Graded, rows: Rows) -> Floats | None:
        given, places = self._procedure.rows[rows]
        if (kind, id(given)) not in self._known:
            self._known[kind, id(given)] = self._fit.graded(kind, given)
        return None if (found := self._known[kind, id(given)]) is None else found[places]

    def _asked(self, method: str, rows: Rows) -> Any:
        given, places = self._procedure.rows[rows]
        if (method, id(given)) not in self._known:
            self._known[method, id(given)] = getattr(self._fit, method)(given)
        return self._known[method, id(given)][places]

    @cached_property
    def _columns(self) -> _Columns | None:
        """None if they are the clean table's own."""
        own = self._procedure.own
        if self._fit is own.clean or not own.has_steps:
            return None
        seen = _numbers(self._fit.seen(own.given))
        clean = self._procedure.clean_features
        comparable = type(seen) is type(clean) and seen.shape == clean.shape
        if comparable and not differing_rows(seen, clean).any():
            return None
        columns = _Columns(clean, own.names, seen, self._fit.names)
        if self._fit.model.transform_name() == "rank":
            # A rank has no units for a scaler to change.
            columns.slopes, columns.offsets = np.sign(columns.slopes), 0 * columns.offsets
        return columns

    def _in_clean_columns(self, values: Floats, power: int, absent: float) -> Floats:
        """From one value for each of its own columns, in units of a coefficient to this power."""
        if (columns := self._columns) is None:
            return values
        placed = np.full((*values.shape[:-1], self._width), absent)
        with np.errstate(divide="ignore"):
            units = columns.slopes if power == 1 else np.abs(columns.slopes) ** float(power)
        placed[..., columns.places[columns.known]] = values[..., columns.known] * units
        return placed

    @cached_property
    def coefficients(self) -> Floats | None:
        own = self._fit.coefficients
        return None if own is None else self._in_clean_columns(own, 1, 0.0)

    @property
    def other_coefficients(self) -> Floats | None:
        if self._columns is None or self._fit.coefficients is None or self._columns.known.all():
            return None
        return (self._fit.coefficients * self._own_scale)[:, ~self._columns.known]

    @property
    def predictor(self) -> Predictor | None:
        return self._fit.predictor if self._columns is None else None

    @property
    def transform(self) -> Transform | None:
        same = self._columns is None or np.array_equal(self._columns.places, range(self._width))
        return self._fit.predictor.transform if same and self._fit.predictor else None

    @property
    def _own_scale(self) -> Floats | float:
        return 1.0 if self._fit.scaling is None else self._fit.scaling.scale

    @property
    def scale(self) -> Floats:
        width = self._width if self._columns is None else len(self._columns.places)
        scale = self._in_clean_columns(np.broadcast_to(self._own_scale, width), -1, 1.0)
        return np.where(np.isfinite(scale), scale, 1.0)

    def described(self) -> Fit:
        return self._description

    @cached_property
    def _description(self) -> Fit:
        fit, bad, dataset = self._fit, self._bad, self._procedure.tables.training.dataset
        scaled = None if fit.coefficients is None else fit.coefficients * self._own_scale
        squares = fit.predictor.inner(fit.predictor) if scaled is None and fit.predictor else 0.0
        norm = float(np.sqrt(max(squares, 0)) if scaled is None else np.linalg.norm(scaled))
        regularization, objective = self._objective(scaled, norm)
        intercepts, centred = self._intercepts()
        coefficients = None if self.coefficients is None else self.coefficients.tolist()
        standardized = (
            None if self.coefficients is None else (self.coefficients * self.scale).tolist()
        )
        shared = {
            "objective": objective,
            **errors_of(fit.predicted(self._rows), bad.labels, bad.weights),
            "norm": norm,
            "regularization": regularization,
            "converged": self.converged,
            "kernel_rank": len(fit.predictor.coefficients)
            if scaled is None and fit.predictor
            else None,
        }
        binary = (
            "intercept",
            "coefficients",
            "standardized_intercept",
            "standardized_coefficients",
        )
        values = (
            intercepts[0],
            coefficients and coefficients[0],
            centred[0],
            standardized and standardized[0],
        )
        if not dataset.has_several_classes:
            return Fit.model_validate(
                shared | dict(zip(binary, values, strict=True)) | self._tests()
            )
        several = {"classes": dataset.class_values, "intercepts": intercepts}
        several |= {
            "class_coefficients": coefficients,
            "standardized_class_coefficients": standardized,
        }
        return Fit.model_validate(shared | dict.fromkeys(binary) | several)

    def _intercepts(self) -> tuple[list[float], list[float]]:
        """For the clean table's columns, and for the classifier's own standardised ones."""
        fit, columns = self._fit, self._columns
        intercepts = centred = fit.intercepts
        if fit.coefficients is not None and fit.scaling is not None:
            centred = centred + fit.coefficients @ fit.scaling.center
        if fit.coefficients is not None and columns is not None:
            intercepts = intercepts + fit.coefficients[:, columns.known] @ columns.offsets
        return intercepts.tolist(), centred.tolist()

    def _objective(self, scaled: Floats | None, norm: float) -> tuple[float, float]:
        """λ and the objective's value, in the terms of a spec."""
        fit, bad, dataset = self._fit, self._bad, self._procedure.tables.training.dataset
        model, scores = fit.model, fit.scores(self._rows)
        spec = spec_of(model, self._width, dataset.positive, dataset.class_values)
        spec = replace(spec, weights=bad.weights)
        if dataset.has_several_classes:
            weights = spec.class_weights(bad.labels.astype(float)) / spec.heaviest
            problem = ClassProblem(scores, bad.labels, weights, spec.loss, 0.0)
            losses = problem.losses(scores)[np.arange(len(scores)), bad.labels]
        else:
            signs = 2.0 * bad.labels - 1
            weights = np.array(spec.class_weights(signs)) / spec.heaviest
            losses = weights[bad.labels] * spec.loss.value(signs * scores)
        held = np.array(self._intercepts()[1]) / (model.intercept_scaling or np.inf)
        squares = norm**2 + held @ held
        sizes = np.abs(held).sum() + (0 if scaled is None else np.abs(scaled).sum())
        strength = (
            fit.regularization if fit.regularization is not None else spec.grid(len(scores))[0]
        )
        penalty = (1 - model.l1_ratio) * squares + model.l1_ratio * sizes
        value = np.average(losses, weights=bad.weights) + strength * penalty
        return strength, float(min(value, np.finfo(float).max))

    def _tests(self) -> dict[str, Any]:
        if (tests := self._fit.wald_tests) is None:
            tests = self._plain_wald_tests()
        if tests is None:
            return {}
        errors = np.abs(self._in_clean_columns(tests[0][1:], 1, np.nan))
        p_values = self._in_clean_columns(tests[1][1:], 0, np.nan)
        first = finite(np.array([tests[0][0], tests[1][0]]))
        moved = self._columns is not None and self._columns.offsets.any()
        return {
            "standard_errors": finite(errors),
            "p_values": finite(p_values),
            "intercept_standard_error": None if moved else first[0],
            "intercept_p_value": None if moved else first[1],
        }

    def _plain_wald_tests(self) -> tuple[Floats, Floats] | None:
        """scikit-learn gives none, so they are taken at its unpenalised fit."""
        fit, bad = self._fit, self._bad
        model, dataset = fit.model, self._procedure.tables.training.dataset
        if not model.is_multinomial() or model.regularization != 0 or dataset.has_several_classes:
            return None
        counted, signs = bad.weights > 0, 2.0 * bad.labels - 1
        rows, weights = dense(_numbers(fit.seen(self._rows)))[counted], bad.weights[counted]
        spec = spec_of(model, self._width, dataset.positive)
        spec = replace(spec, weights=weights, standardize=fit.scaling or False)
        assert fit.coefficients is not None
        space, scaled = spec.space(rows), fit.coefficients[0] * self._own_scale
        problem = spec.problem(space, signs[counted], spec.class_weights(signs[counted]))
        theta = np.append(self._intercepts()[1][0] + scaled @ space.origin, space.direction(scaled))
        found = describe_fit(space, problem, problem.at(theta), weights=weights)
        errors = [found.intercept_standard_error, *(found.standard_errors or ())]
        return np.array(errors, float), np.array(
            [found.intercept_p_value, *(found.p_values or ())], float
        )
