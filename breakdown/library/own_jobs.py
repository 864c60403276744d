"""Each kind of job, for a model that the user's own code trains. It is always trained here."""

import math
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from breakdown.api_schemas.contamination import ArbitraryContamination, Contamination
from breakdown.api_schemas.jobs import Job
from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.kinds.fit import FitRequest
from breakdown.api_schemas.kinds.pab import PabRequest
from breakdown.api_schemas.models import Model
from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.estimators.own_model import Estimator
from breakdown.jobs.local import LocalContext
from breakdown.jobs.retrained_pab import study
from breakdown.library.hardening import FROZEN_IN_THE_CHOICE, with_own_model
from breakdown.library.here import as_a_worker, finished_job
from breakdown.library.place import Place
from breakdown.library.procedure import OwnProcedure
from breakdown.library.progress import Tell
from breakdown.library.retraining import Retraining, stand_in_for
from breakdown.library.tables import Tables
from breakdown.results.notices import add_warnings

_SHARE_OF_THE_STAND_IN = 0.8


def threat_of(request: Any) -> Contamination:
    """`loss_design` names none, and is about arbitrary rows."""
    return getattr(request, "contamination", None) or ArbitraryContamination(type="arbitrary")


@dataclass
class OwnJobs:
    place: Place
    each: list[Tables]
    """For each model. Only `pab` takes more than one."""
    criterion_row: dict[str, Any] | None
    tell: Tell

    def run(self, request: Any) -> tuple[Job, dict[str, bytes]]:
        """For a resolved request."""
        if request.kind == "pab":
            return self._pab(request), {}
        if request.kind in ("harden", "loss_design"):
            return self._search(request)
        return self._restated(request)

    def _procedure(self, tables: Tables, request: Any) -> OwnProcedure:
        own, row = tables.own, self.criterion_row
        assert isinstance(own, Estimator)
        if not getattr(request, "test_dataset_id", None):
            tables = replace(tables, test=None)
        given = None if row is None else own.given_row(row)
        if row is not None and given is None:
            given = own.row_of_features(tables.training.encode_row(request.criterion.row))
        return OwnProcedure(tables, given)

    def _deadline(self, request: JobRequest) -> float:
        return time.monotonic() + (request.time_limit_s or math.inf)

    def _restated(self, request: Any) -> tuple[Job, dict[str, bytes]]:
        tables, deadline = self.each[0], self._deadline(request)

        def our_scores(model: Model, features: Floats) -> Floats:
            # A RobustClassifier's search has an effort and a seed of its own.
            search = {"effort": request.effort, "seed": request.seed} | tables.own.search
            fit = FitRequest(kind="fit", dataset_id=request.dataset_id, model=model, **search)
            return self.place.scores(fit, tables, lambda _, stage: self.tell(0.0, stage), features)

        def tell(fraction: float, stage: str) -> None:
            self.tell(fraction * _SHARE_OF_THE_STAND_IN, stage)

        retraining = Retraining(request, self._procedure(tables, request), our_scores)
        job, files = self.place.run(retraining.stand_in_request(), tables, tell)
        budget = Budget(request.effort, request.seed, deadline, self.tell)
        result = retraining.restated(job.result, files, budget.part(_SHARE_OF_THE_STAND_IN, 1.0))
        ids = job.request.model_dump(include={"dataset_id", "test_dataset_id"})
        asked = request.model_copy(update=ids)
        return job.model_copy(update={"request": asked, "result": result}), files

    def _search(self, request: Any) -> tuple[Job, dict[str, bytes]]:
        """The choice is one of our own models, on the columns that the user's classifier sees."""
        tables = self.each[0]
        job, files = self.place.run(request, tables, self.tell)
        result: Any = job.result
        assert isinstance(tables.own, Estimator)
        if request.kind == "harden":
            procedure = self._procedure(
                tables, request.model_copy(update={"test_dataset_id": None})
            )
            with_own_model(request, result, procedure, self._answer)
        result.assumptions += tables.own.assumptions
        if result.model is not None and tables.own.step_obstacles(threat_of(request)):
            result.assumptions.append(FROZEN_IN_THE_CHOICE)
            result.summary += " The proof needs your earlier steps frozen, as `estimator` has them."
        return job, files

    def _answer(self, request: JobRequest) -> Any:
        return self._restated(request.resolved(self.each[0].training.dataset))[0].result

    def _pab(self, request: PabRequest) -> Job:
        assert request.models
        started, tables, models, procedures = datetime.now(UTC), self.each[0], [], []
        for one, model in zip(self.each, request.models, strict=True):
            procedure = self._procedure(one, request) if isinstance(one.own, Estimator) else None
            procedures.append(procedure)
            models.append(
                stand_in_for(procedure).resolved(tables.training.dataset) if procedure else model
            )
        context = LocalContext(
            tables.training, self._deadline(request), self.tell, given_test=tables.test
        )
        with as_a_worker("pab", self.tell):
            result = study(request, models, context, procedures)
        add_warnings(result, [], tables.training)
        return finished_job(request, result, tables.training, started)
