"""The fits behind a `RobustClassifier`, and behind each copy in a vote of a spec."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import ThreadpoolController

from breakdown.api_schemas.kinds.base import JobRequestBase
from breakdown.api_schemas.models import Model
from breakdown.arrays import Bools, Floats, Ints
from breakdown.budget import Budget
from breakdown.errors import MethodError
from breakdown.model.predictor import Predictor
from breakdown.model.spec import ModelSpec
from breakdown.results.admission import model_obstacle
from breakdown.results.models import in_table_units, spec_of
from breakdown.solvers.fitting import fit_model
from breakdown.sparse_rows import canonical, made_dense, stays_sparse
from breakdown.wording import named

_POOLS = ThreadpoolController()
_MOST_CELLS = 20_000_000


@dataclass(frozen=True)
class OneFit:
    predictor: Predictor
    regularization: float
    converged: bool

    @property
    def intercept(self) -> float:
        return in_table_units(self.predictor)[0]


def train(
    model: Model,
    rows: Floats,
    codes: Ints,
    classes: Sequence[str],
    job: JobRequestBase,
    row_weights: Floats | None = None,
) -> list[OneFit]:
    """One for two classes, and else one for each. Sparse rows tune each class's λ on its own."""
    model.check_width(rows.shape[1])
    weights = model.class_weight if isinstance(model.class_weight, dict) else {}
    unknown = [name for name in weights if name not in classes]
    # As in scikit-learn, a name is no slip if every class has a weight. A vote's part may lack it.
    if unknown and not {*classes} <= {*weights}:
        detail = f"`class_weight` names {named(unknown)}, but the classes are {named(classes)}."
        raise MethodError("unknown_class", detail)
    if unknown:
        model = model.model_copy(update={"class_weight": {name: weights[name] for name in classes}})
    is_sparse = stays_sparse(rows) and not model_obstacle(model)
    multinomial = len(classes) > 2 and model.is_multinomial()
    if multinomial and stays_sparse(rows) and rows.shape[0] * rows.shape[1] > _MOST_CELLS:
        detail = (
            "A multinomial fit would make these sparse rows dense. Use another loss, which is "
            "fitted one against the rest, or scikit-learn's LogisticRegression."
        )
        raise MethodError("sparse_not_supported", detail)
    is_sparse, budget = is_sparse and not multinomial, Budget(job.effort, job.seed)
    rows = canonical(rows) if is_sparse else np.ascontiguousarray(made_dense(rows))
    # As in a worker: several threads would sum in another order.
    with _POOLS.limit(limits=1):
        if len(classes) == 2:
            spec = replace(spec_of(model, rows.shape[1], classes[1]), weights=row_weights)
            return [_binary_fit(rows, codes == 1, spec, budget)]
        spec = replace(spec_of(model, rows.shape[1], None, classes), weights=row_weights)
        if is_sparse:
            pairs = spec.class_weights(codes.astype(float))
            sides = [replace(spec, n_classes=2, class_weight=(rest, own)) for rest, own in pairs]
            return [_binary_fit(rows, codes == at, side, budget) for at, side in enumerate(sides)]
        fitted = fit_model(rows, codes.astype(float), spec, budget)
    strength, solution = fitted.problem.regularization, fitted.solution
    predictors = map(fitted.space.predictor, solution.theta)
    return [OneFit(each, strength, solution.converged) for each in predictors]


def _binary_fit(rows: Floats, positive: Bools, spec: ModelSpec, budget: Budget) -> OneFit:
    fitted = fit_model(rows, np.where(positive, 1.0, -1.0), spec, budget)
    predictor = fitted.space.predictor(fitted.solution.theta)
    return OneFit(predictor, fitted.problem.regularization, fitted.solution.converged)
