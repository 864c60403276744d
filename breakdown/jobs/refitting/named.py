"""The recipe of a job whose request names an estimator or a vote."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

from breakdown.api_schemas.estimators import trained_in
from breakdown.api_schemas.kinds.fit import FitResult
from breakdown.api_schemas.models import Model
from breakdown.jobs import refitting
from breakdown.jobs.context import Context
from breakdown.model.vote_predictor import VotePredictor
from breakdown.results.caveats import rare_class_warnings
from breakdown.results.retraining.named import named_procedure
from breakdown.results.retraining.procedure import Procedure
from breakdown.results.retraining.voting import Voting
from breakdown.wording import capitalized


def run(request: Any, context: Context) -> Any:
    with _procedure(request, context) as procedure:
        if request.kind == "fit":
            assert isinstance(procedure, Voting)
            return _fitted(procedure, context)
        return refitting.run(request, context, procedure)


def run_shard(request: Any, index: int, context: Context) -> Any:
    with _procedure(request, context) as procedure:
        return refitting.run_shard(request, index, context, procedure)


def merge(request: Any, shards: Sequence[Any], context: Context) -> Any:
    with _procedure(request, context) as procedure:
        return refitting.merge(request, shards, context, procedure)


def _fitted(voting: Voting, context: Context) -> FitResult:
    """Only copies of a spec can be kept without a pickle."""
    fit, dataset = voting.clean.described(), context.table.dataset
    if isinstance(trained_in(voting.spec), Model):
        copies = tuple(filter(None, (each.copy.model for each in voting.clean.voters)))
        predictor = VotePredictor(copies, voting.precedence, voting.n_parts)
        context.attach("predictor", predictor.to_bytes())
    return FitResult.model_validate(
        {
            "summary": f"{capitalized(voting.name)} misclassifies {fit.training_error:.1%} of its "
            f"{dataset.n_rows:,} training rows.",
            "warnings": voting.notices() + rare_class_warnings(dataset),
            "fit": fit,
            "model": voting.spec,
            "center": [],
            "scale": [],
        }
    )


@contextmanager
def _procedure(request: Any, context: Context) -> Iterator[Procedure]:
    procedure = named_procedure(request.model, request, context.table, context.test_table)
    # In the library, scikit-learn's OpenMP may have been loaded after the job's own limit was set.
    with threadpool_limits(1):
        yield procedure
