"""The `prediction_map` job."""

import math
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from breakdown.api_schemas.kinds.prediction_map import (
    SCENARIO_FEATURES,
    MapPoint,
    PredictionMap,
    PredictionMapRequest,
    PredictionMapResult,
)
from breakdown.api_schemas.models import Model
from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.jobs.context import Context, budget_for
from breakdown.model.predictor import cosine_on
from breakdown.model.problem import degrees_of
from breakdown.model.spec import ModelSpec
from breakdown.results.caveats import fit_warnings
from breakdown.results.models import spec_of
from breakdown.results.sentences import model_name
from breakdown.solvers.fitting import Fitted, fit_model
from breakdown.studies.scenarios import SIMULATIONS, Rows, student_t
from breakdown.wording import plural

_MOST_SHOWN = 600
_TOY_PER_CLASS = 100


def run(request: PredictionMapRequest, context: Context) -> PredictionMapResult:
    assert request.models and request.features
    budget, rng = budget_for(request, context), np.random.default_rng(request.seed)
    positive = context.table.dataset.positive if request.dataset_id else "1"
    clean = _clean_rows(request, context, rng)
    added = _added_rows(request, clean, positive)
    x, y = _sides(clean.features, added.features, request.resolution)
    grid = np.column_stack([axis.ravel() for axis in np.meshgrid(x, y)])

    maps, warnings = list[PredictionMap](), []
    for at, model in enumerate(request.models):
        if maps and budget.overdue():
            break
        budget.progress(at / len(request.models), "fitting")
        spec = replace(spec_of(model, 2, positive), weights=clean.weights)
        with budget.dispensable() if maps else nullcontext():
            before = fit_model(clean.features, clean.targets, spec, budget)
            after = _with_added(clean, added, spec, budget)
            warnings += [w for w in fit_warnings(before) + fit_warnings(after) if w not in warnings]
            maps.append(_map(model, clean.features, before, after, grid))

    shown = rng.permutation(len(clean.targets))[:_MOST_SHOWN]
    shares = ", ".join(f"{_name(m.model)} {m.changed_share:.1%}" for m in maps)
    count = len(added.targets)
    return PredictionMapResult(
        summary=f"The share of the map whose class changes on adding {count} "
        f"{plural(count, 'row')}: {shares}.",
        warnings=warnings,
        truncated=budget.truncated,
        features=request.features,
        x=x.tolist(),
        y=y.tolist(),
        sample=_map_points(Rows(clean.features[shown], clean.targets[shown])),
        added=_map_points(added),
        maps=maps,
    )


def _with_added(clean: Rows, added: Rows, spec: ModelSpec, budget: Budget) -> Fitted:
    """An added row is as heavy as the heaviest."""
    if spec.standardize == "fixed":
        scaling = spec.scaling(spec.transformed(clean.features))
        spec = replace(spec, standardize=scaling, transform=spec.transform_of(clean.features))
    if clean.weights is not None:
        heavy = np.full(len(added.targets), clean.weights.max())
        spec = replace(spec, weights=np.append(clean.weights, heavy))
    rows = np.vstack([clean.features, added.features])
    return fit_model(rows, np.append(clean.targets, added.targets), spec, budget)


def _name(model: Model) -> str:
    return model.name or model_name(model) + (f" (C = {model.C:g})" if model.C else "")


def _clean_rows(request: PredictionMapRequest, context: Context, rng: np.random.Generator) -> Rows:
    assert request.features
    if request.scenario is None:
        names, rows = (
            context.table.dataset.feature_names,
            Rows(context.table.features, context.table.signs(), context.table.weights),
        )
    else:
        toy = request.scenario == "toy"
        names = SCENARIO_FEATURES
        rows = SIMULATIONS["toy"](_TOY_PER_CLASS, 0, rng).train if toy else student_t(rng)
    return replace(rows, features=rows.features[:, [*map(names.index, request.features)]])


def _added_rows(request: PredictionMapRequest, clean: Rows, positive: str | None) -> Rows:
    if request.added_points is not None:
        features = np.array([point.features for point in request.added_points]).reshape(-1, 2)
        signs = [1.0 if str(point.label) == positive else -1.0 for point in request.added_points]
        return Rows(features, np.array(signs))
    centre, spread = clean.features.mean(axis=0), clean.features.std(axis=0)
    towards = (clean.features[clean.targets > 0].mean(axis=0) - centre) / spread + 1e-12
    offset = 8 * spread * towards / np.linalg.norm(towards)
    return Rows(np.array([centre - offset, centre + offset]), np.array([1.0, -1.0]))


def _sides(clean: Floats, added: Floats, resolution: int) -> Floats:
    """Points too far out to be drawn beside the rows do not stretch the map."""
    low, high = np.quantile(clean, [0.001, 0.999], axis=0)
    near = added[
        np.all((added > low - 2 * (high - low)) & (added < high + 2 * (high - low)), axis=1)
    ]
    corners = np.vstack([low, high, near])
    margin = 0.08 * np.where(np.ptp(corners, axis=0) > 0, np.ptp(corners, axis=0), 1.0)
    return np.linspace(corners.min(axis=0) - margin, corners.max(axis=0) + margin, resolution).T


def _map(model: Model, rows: Floats, before: Fitted, after: Fitted, grid: Floats) -> PredictionMap:
    first, second = (fitted.space.predictor(fitted.solution.theta) for fitted in (before, after))
    side, cut = math.isqrt(len(grid)), model.cut()
    rows = before.space.rows if model.transform is None else rows
    clean, contaminated = first.scores(grid) - cut, second.scores(grid) - cut
    changed = (first.scores(rows) > cut) != (second.scores(rows) > cut)
    return PredictionMap(
        model=model,
        clean_scores=_rounded(clean, side),
        contaminated_scores=_rounded(contaminated, side),
        changed_share=np.mean((clean > 0) != (contaminated > 0)),
        changed_rows_share=np.average(changed, weights=before.weights),
        angle_degrees=degrees_of(cosine_on(rows, first, second)),
    )


def _rounded(scores: Floats, side: int) -> list[list[float]]:
    return [[float(f"{score:.4g}") for score in line] for line in scores.reshape(side, side)]


def _map_points(rows: Rows) -> list[MapPoint]:
    return [
        MapPoint(x=x, y=y, positive=sign > 0)
        for (x, y), sign in zip(rows.features.tolist(), rows.targets.tolist(), strict=True)
    ]
