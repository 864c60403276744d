"""From a call's arguments to a request, and from its answer to a result."""

import sys
from collections.abc import Collection, Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from pydantic import BaseModel, TypeAdapter
from tqdm import tqdm

from breakdown.api_schemas.contamination import LabelFlipContamination
from breakdown.api_schemas.criteria import WaldOptions
from breakdown.api_schemas.datasets import Cell
from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.models import Model
from breakdown.estimators.inputs import (
    InputError,
    as_input_errors,
    checked_threshold,
    label_text,
    spec_with,
    weights_or_counts,
)
from breakdown.estimators.own_model import Estimator, OwnCode, OwnModel
from breakdown.estimators.own_regression import OwnRegression
from breakdown.library.groups import Grouping, columns_of
from breakdown.library.models import Asked, own_model, usual_threat
from breakdown.library.places import Place, Tell
from breakdown.library.result import Result
from breakdown.library.saved_values import as_it_is_now
from breakdown.library.tables import Tables, tables_of
from breakdown.results.admission import Described, admitted
from breakdown.results.obstacles import reasons
from breakdown.sparse_rows import differing_rows

_REQUESTS: TypeAdapter[JobRequest] = TypeAdapter(JobRequest)
_BY_REFITS = ("breakdown", "guarantee", "pab", "harden")
_OF_A_SPEC = (
    "needs_two_classes",
    "positive_required",
    "sparse_not_supported",
    "metric_needs_probabilities",
)
_BAR_FORMAT = "{percentage:3.0f}% |{bar:20}| {elapsed} {desc}"


def ask(
    place: Place,
    kind: str,
    progress: bool | None = None,
    n_jobs: int | None = None,
    **arguments: Any,
) -> Result:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        detail = f"`n_jobs` is {n_jobs!r}. Give a number of processes, or -1 for one on each core."
        raise InputError("invalid_request", detail)
    rows = _Rows(**{name: arguments.pop(name, None) for name in _Rows.__annotations__})
    rows = replace(rows, threshold=checked_threshold(rows.threshold))
    model = arguments.pop("model", None)
    body = _request_body(kind, arguments)
    models = body.pop("models", model) if kind == "pab" else model
    models = models if kind == "pab" and isinstance(models, list | tuple) else [models]
    if rows.threshold is not None and all(one is None for one in models):
        raise InputError("invalid_request", "`threshold` is a model's. Give one, or leave it out.")

    if kind in ("breakdown", "guarantee") and "contamination" not in body:
        body["contamination"] = {
            "type": usual_threat(model, rows.asked(body), bool(rows.quantities))
        }

    if "scenario" in body:
        if any(each is not None for each in (rows.groups, rows.groups_test, rows.suspect)):
            detail = "A `scenario` draws its own rows, so it takes no `groups` and no `suspect`."
            raise InputError("invalid_request", detail)
        specs = [_scenario_model(one, rows.threshold) for one in models if one is not None]
        request = _validated(body, specs)
        with _progress_bar(progress) as tell, as_input_errors():
            return Result(*place.run(request, None, tell), None)

    posed = _posed(body, rows, [*models] or [None])
    if reason := _needs_votes(body, *posed):
        with suppress(InputError):
            by_votes = _posed(body, rows, [model], reason)
            if (result := _answered(place, body, rows, by_votes, progress, n_jobs)).model:
                return result
    return _answered(place, body, rows, posed, progress, n_jobs)


def _answered(
    place: Place,
    body: dict[str, Any],
    rows: "_Rows",
    posed: tuple[list[Tables], JobRequest, JobRequest],
    progress: bool | None,
    n_jobs: int | None,
) -> Result:
    each, request, resolved = posed
    tables = _shared(each)

    def read(model: Any) -> Tables:
        grouping, plain = Grouping.of(body, rows.X, rows.groups, rows.groups_test, rows.suspect)
        return replace(rows, threshold=None).tables(model, plain, grouping)

    with _progress_bar(progress) as tell, as_input_errors():
        if any(isinstance(one.own, OwnCode) for one in each):
            # This loads scikit-learn, which a spec does without.
            from breakdown.library.retraining import EstimatorJobs

            row = _criterion(body).get("row")
            place.trail.arguments = rows.with_fields(body)
            job, files = EstimatorJobs(place, tables, each, row, tell, n_jobs, read).run(resolved)
        else:
            job, files = place.run(request, tables, tell)
    by = getattr(getattr(resolved, "contamination", None), "by", None)
    return Result(job, files, tables, place.trail, by)


def _needs_votes(body: dict[str, Any], each: list[Tables], _: JobRequest, resolved: Any) -> str:
    """Why `harden` tries the model's votes first. Freezing such a step would trust its labels."""
    own = each[0].own
    if body["kind"] != "harden" or not resolved.vote_parts or each[0].no_spec:
        return ""
    flips = LabelFlipContamination(type="label_flip")
    return reasons(own.step_obstacles(flips)) if isinstance(own, Estimator) else ""


def _criterion(body: dict[str, Any]) -> dict[str, Any]:
    return body["criterion"] if isinstance(body.get("criterion"), dict) else {}


def _posed(
    body: dict[str, Any], rows: "_Rows", models: list[Any], no_spec: str | None = None
) -> tuple[list[Tables], JobRequest, JobRequest]:
    """The tables for each model, and the request as it is asked and as it is resolved.

    Where the table is one that no job takes with such a spec, an estimator is still refitted.
    """
    grouping, body = Grouping.of(body, rows.X, rows.groups, rows.groups_test, rows.suspect)
    each = [rows.tables(one, body, grouping, no_spec) for one in models]
    try:
        return each, *_request_about(body, each)
    except InputError as refusal:
        problem = refusal.problem
        with_spec = [
            hasattr(m, "get_params") and not t.no_spec for m, t in zip(models, each, strict=True)
        ]
        if not (body["kind"] in _BY_REFITS and problem.code in _OF_A_SPEC and any(with_spec)):
            raise
        reason = f"No proof covers this model on such a table. {problem.detail.split('. ')[0]}."
        each = [
            rows.tables(model, body, grouping, reason) if changes else tables
            for model, tables, changes in zip(models, each, with_spec, strict=True)
        ]
        with suppress(InputError):
            return each, *_request_about(body, each)
        raise


def _request_about(body: dict[str, Any], each: list[Tables]) -> tuple[JobRequest, JobRequest]:
    """It refuses a bad request before anything of ours is fitted or uploaded."""
    if each[0].no_spec and body["kind"] not in _BY_REFITS:
        detail = (
            f"`{body['kind']}` needs a model whose objective is known. {each[0].no_spec} `audit`, "
            "`guarantee`, `pab` and `harden` take any classifier."
        )
        raise InputError("unsupported_estimator", detail)
    tables = _shared(each)
    specs = [one.own.model for one in each if one.own.model]
    body = _with_own_options(body, tables.own)
    if isinstance(features := body.get("features"), list | tuple):
        names = tables.training.dataset.feature_names
        body = body | {"features": [_feature_named(each, names) for each in features]}
    request = _validated(body | _about(tables, _criterion(body)), specs)
    test = None if tables.test is None else Described.of(tables.test)
    with as_input_errors():
        return request, admitted(request, Described.of(tables.training), test)[0]


def _with_own_options(body: dict[str, Any], own: OwnModel) -> dict[str, Any]:
    asked = Asked(body)
    if not isinstance(own, OwnRegression):
        return asked.with_test(asked.test)
    if "steps" in body:
        raise InputError("invalid_steps", "`steps` is read from your regression. Leave it out.")
    takes_steps = own.steps is not None and body["kind"] in ("breakdown", "guarantee")
    return asked.with_test(own.test or asked.test) | ({"steps": own.steps} if takes_steps else {})


def _validated(body: dict[str, Any], specs: list[Model]) -> JobRequest:
    if specs:
        body = body | ({"models": specs} if body["kind"] == "pab" else {"model": specs[0]})
    with as_input_errors(body):
        return _REQUESTS.validate_python(body)


def _request_body(kind: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments as a request spells them."""
    body = {name: _plain(value) for name, value in arguments.items() if value is not None}
    if arguments.get("max_cost", 0) is None:
        body["max_cost"] = None  # It lifts the limit, whereas any other None means the default.
    if "tolerate" in body:
        body["tolerate_fraction"] = body.pop("tolerate")
    for name in ("contamination", "criterion"):
        if isinstance(body.get(name), str):
            body[name] = {"type": body[name]}
    return body | {"kind": kind}


@dataclass(frozen=True)
class _Rows:
    """The arguments that are data or belong to the model, and so are no fields of the request."""

    X: Any = None
    y: Any = None
    sample_weight: Any = None
    X_test: Any = None
    y_test: Any = None
    positive: Any = None
    sample_weight_test: Any = None
    counts: Any = None
    counts_test: Any = None
    threshold: Any = None
    groups: Any = None
    groups_test: Any = None
    suspect: Any = None
    offset: Any = None
    exposure: Any = None
    trials: Any = None

    @property
    def quantities(self) -> dict[str, Any]:
        given = {"offsets": self.offset, "exposures": self.exposure, "trials": self.trials}
        return {name: each for name, each in given.items() if each is not None}

    def asked(self, body: dict[str, Any]) -> Asked:
        return Asked(body, self.threshold, self.X_test is not None, [*columns_of(self.groups)])

    def with_fields(self, body: dict[str, Any]) -> dict[str, Any]:
        """The arguments that repeat the call, but for its model."""
        given = {name: as_it_is_now(each) for name, each in vars(self).items() if each is not None}
        return {name: each for name, each in body.items() if name != "kind"} | given

    def tables(
        self, model: Any, body: dict[str, Any], grouping: Grouping, no_spec: str | None = None
    ) -> Tables:
        weights = weights_or_counts(self.sample_weight, self.counts)
        asked = self.asked(body)
        own = own_model(model, self.X, self.y, *weights, asked, self.quantities, no_spec)
        grouping = grouping.for_model(own.model, getattr(own, "test", None) or asked.test)
        test_weights = weights_or_counts(self.sample_weight_test, self.counts_test, "_test")
        return tables_of(own, self.X_test, self.y_test, self.positive, *test_weights, grouping)


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        # A test's defaults must not pass for a choice, since a result brings its own.
        return value.model_dump(exclude_unset=isinstance(value, WaldOptions))
    if isinstance(value, Mapping):
        return {
            name: _only(each) if name == "only" and isinstance(each, Mapping) else _plain(each)
            for name, each in value.items()
        }
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return _plain(value.to_dict()) if getattr(value, "ndim", 0) == 1 else value


def _only(given: Mapping[str, Any]) -> dict[str, Any]:
    """Its values may be in any collection and of any type, as a group column's own are."""
    values = given.get("values")
    if not isinstance(values, Collection) or isinstance(values, str | Mapping):
        return dict(given)
    values = sorted(values, key=str) if isinstance(values, Set) else values
    return {**given, "values": [each if isinstance(each, Cell) else str(each) for each in values]}


def _scenario_model(model: Any, threshold: float | None) -> Model:
    if not isinstance(model, Mapping | Model):
        raise InputError("invalid_request", "A `scenario` takes model specs, and no estimators.")
    return spec_with(model, threshold)


def _shared(each: list[Tables]) -> Tables:
    """Those that the request is about. A model that is only refitted keeps to its own."""
    each = [one for one in each if not one.no_spec] or each[:1]
    first, *others = (one.training.features for one in each)
    if any(rows.shape != first.shape or differing_rows(rows, first).any() for rows in others):
        detail = "These models see different columns. Give them the same steps, or a call each."
        raise InputError("invalid_request", detail)
    return each[0]


def _about(tables: Tables, criterion: dict[str, Any]) -> dict[str, Any]:
    """The request's tables, and its criterion in their terms."""
    fields: dict[str, Any] = {"dataset_id": tables.training.dataset.id}
    if tables.test is not None:
        fields["test_dataset_id"] = tables.test.dataset.id
    names, criterion = tables.training.dataset.feature_names, dict(criterion)
    if isinstance(row := criterion.get("row"), dict):
        given = tables.own.given_row(row)
        seen = None if given is None else tables.encoder(tables.own.seen(given))
        cells = (row if seen is None else _entries(seen, names)).items()
        flag = {name for name in names if isinstance(row.get(name), bool)}
        criterion["row"] = {str(name): float(v) if name in flag else v for name, v in cells}
    for key in ("feature", "minus"):
        if criterion.get(key) is not None:
            criterion[key] = _feature_named(criterion[key], names)
    if criterion.get("class_value") is not None:
        criterion["class_value"] = label_text(criterion["class_value"])
    return fields | ({"criterion": criterion} if criterion else {})


def _feature_named(given: Any, names: list[str]) -> Any:
    """A ColumnTransformer writes its step's name before the column's."""
    given = str(given) if isinstance(given, int) else given
    prefixed = [name for name in names if name.endswith(f"__{given}")]
    return prefixed[0] if given not in names and len(prefixed) == 1 else given


def _entries(row: Any, names: list[str]) -> dict[str, float]:
    """A sparse row leaves out its zeros, but for one, so that it is never empty."""
    if isinstance(row, np.ndarray):
        return dict(zip(names, row[0].tolist(), strict=True))
    return {names[0]: 0.0} | {
        names[at]: v for at, v in zip(row.indices, row.data.tolist(), strict=True)
    }


@contextmanager
def _progress_bar(wanted: bool | None) -> Iterator[Tell]:
    """None shows it on a terminal and in a notebook."""
    hidden = not wanted if wanted is not None else (False if "ipykernel" in sys.modules else None)
    delay = 0 if wanted else 1
    with tqdm(
        total=1, bar_format=_BAR_FORMAT, disable=hidden, leave=False, delay=delay, miniters=0
    ) as bar:

        def tell(fraction: float, stage: str) -> None:
            bar.set_description_str(stage, refresh=False)
            bar.update(max(0.0, min(fraction, 1.0) - bar.n))

        yield tell
