"""Answers a request about the user's estimator, which is always trained in this process.

The job is run on a stand-in: the spec that has the objective of the estimator's clean fit. Every
witness is then replayed through the estimator's own `Procedure`, and a proof is kept only if that
has no obstacle.
"""

import math
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from breakdown.api_schemas.jobs import Job
from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.kinds.pab import PabRequest
from breakdown.budget import Budget
from breakdown.estimators.own_model import Estimator
from breakdown.jobs.kinds.pab import retrained_study
from breakdown.jobs.running import LocalContext
from breakdown.library.hardening import FROZEN_IN_THE_CHOICE, threat_of, with_own_model
from breakdown.library.places import Place, Tell, as_a_worker, finished_job
from breakdown.library.procedure import OwnProcedure
from breakdown.library.stand_in import StandIn
from breakdown.library.tables import Tables
from breakdown.results.admission import add_warnings

_SHARE_OF_THE_STAND_IN = 0.8


@dataclass
class EstimatorJobs:
    """Each kind of job, for a model that the user's own code trains."""

    place: Place
    each: list[Tables]
    """For each model. Only `pab` takes more than one."""
    criterion_row: dict[str, Any] | None
    """That of a `prediction` criterion, as the user gave it."""
    tell: Tell

    def run(self, request: Any) -> tuple[Job, dict[str, bytes]]:
        """For a resolved request."""
        if request.kind == "pab":
            return self._pab(request), {}
        if request.kind in ("harden", "loss_design"):
            return self._search(request)
        return self._restated(request)

    def _restated(self, request: Any) -> tuple[Job, dict[str, bytes]]:
        """An `audit`, a `guarantee` or an `influence`."""
        tables = self.each[0]
        budget = Budget(request.effort, request.seed, _deadline(request), self.tell)
        stand_in = StandIn(request, self._procedure(tables, request), self.place, self.tell)
        searching = budget.part(0.0, _SHARE_OF_THE_STAND_IN)
        job, files = self.place.run(stand_in.request(), tables, searching.progress)
        result = stand_in.restated(job.result, files, budget.part(_SHARE_OF_THE_STAND_IN, 1.0))
        ids = job.request.model_dump(include={"dataset_id", "test_dataset_id"})
        asked = request.model_copy(update=ids)
        return job.model_copy(update={"request": asked, "result": result}), files

    def _procedure(self, tables: Tables, request: Any) -> OwnProcedure:
        own, row = tables.own, self.criterion_row
        assert isinstance(own, Estimator)
        given = None if row is None else own.given_row(row)
        if row is not None and given is None:
            given = own.row_of_features(tables.training.encode_row(request.criterion.row))
        return OwnProcedure(tables.used_by(request), given)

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
        kept = request.kind == "harden" and any(c.own and c.chosen for c in result.candidates)
        if result.model is not None and not kept and tables.own.step_obstacles(threat_of(request)):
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
            models.append(procedure.stand_in if procedure else model)
        context = LocalContext(
            tables.training, _deadline(request), self.tell, given_test=tables.test
        )
        with as_a_worker("pab", self.tell):
            result = retrained_study(request, models, context, procedures)
        add_warnings(result, [], tables.training)
        return finished_job(request, result, tables.training, started)


def _deadline(request: JobRequest) -> float:
    return time.monotonic() + (request.time_limit_s or math.inf)
