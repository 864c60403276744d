"""Answers a request about the user's estimator, which is always trained in this process.

The job is run on a stand-in: the spec that has the objective of the estimator's clean fit. Every
witness is then replayed through the estimator's own `Procedure`, and a proof is kept only if that
has no obstacle. An estimator with no such spec is only refitted.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pickle import PicklingError
from typing import Any

from joblib import effective_n_jobs
from tqdm import tqdm

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.contamination import ArbitraryContamination
from breakdown.api_schemas.jobs import Job
from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.kinds.pab import PabRequest
from breakdown.budget import Budget
from breakdown.estimators.inputs import InputError
from breakdown.estimators.own_model import Estimator
from breakdown.estimators.own_regression import OwnRegression
from breakdown.jobs import refitting
from breakdown.jobs.kinds import harden
from breakdown.jobs.kinds.pab import Subject, retrained_study
from breakdown.jobs.running import LocalContext
from breakdown.jobs.table_views import Unfolding
from breakdown.library.hardening import (
    FROZEN_IN_THE_CHOICE,
    OwnFigures,
    OwnVoters,
    threat_of,
    with_own_model,
)
from breakdown.library.places import Place, Tell, as_a_worker, finished_job
from breakdown.library.pool import packed, pool_of
from breakdown.library.procedure import OwnProcedure
from breakdown.library.regressions import RegressionJobs
from breakdown.library.stand_in import StandIn
from breakdown.library.tables import Tables
from breakdown.library.votes import UNEVEN, OwnVoting, Unsteady, as_a_vote, rounds_by_place
from breakdown.results.admission import add_warnings
from breakdown.results.retraining.readings import grades_read_by
from breakdown.wording import cause_of

_SHARE_OF_THE_STAND_IN = 0.8
_NOT_ON_THE_SERVICE = Notice(
    code="ran_in_process",
    message="The service takes no code, so your model was refitted in this process, and the "
    "service has no job for it. `n_jobs` spreads the refits over this machine's cores.",
)


@dataclass
class EstimatorJobs:
    """Each kind of job, for a model that the user's own code trains."""

    place: Place
    tables: Tables
    """Those that the request is about."""
    each: list[Tables]
    """For each model. Only `pab` takes more than one."""
    criterion_row: dict[str, Any] | None
    """That of a `prediction` criterion, as the user gave it."""
    tell: Tell
    n_jobs: int | None
    read: Callable[[Any], Tables]
    """Gives the call's tables as another estimator sees them, with no threshold put on it."""

    def run(self, request: Any) -> tuple[Job, dict[str, bytes]]:
        """For a resolved request."""
        if isinstance(self.tables.own, OwnRegression):
            budget = self._budget(request, self.tell)
            return RegressionJobs(self.place, self.tables, request, self.tell, budget).run()
        for tables in self.each:
            _require_same_rows(tables, request)
        if request.kind == "pab":
            return self._pab(request), {}
        if self.tables.no_spec:
            return self._votes(request) if request.kind == "harden" else self._refitted(request)
        if request.kind in ("harden", "loss_design"):
            return self._search(request)
        return self._restated(request)

    def _restated(self, request: Any) -> tuple[Job, dict[str, bytes]]:
        """An `audit`, a `guarantee` or an `influence`."""
        tables = self.tables
        budget = self._budget(request, self.tell)
        stand_in = StandIn(request, self._procedure(tables, request), self.place, self.tell)
        searching = budget.part(0.0, _SHARE_OF_THE_STAND_IN)
        job, files = self.place.run(stand_in.request(), tables, searching.progress)
        result = stand_in.restated(job.result, files, budget.part(_SHARE_OF_THE_STAND_IN, 1.0))
        ids = job.request.model_dump(include={"dataset_id", "test_dataset_id"})
        asked = request.model_copy(update=ids)
        return job.model_copy(update={"request": asked, "result": result}), files

    def _budget(self, request: JobRequest, tell: Tell) -> Budget:
        clock = self.place.trail.clock
        return Budget(request.effort, request.seed, _deadline(request), tell, clock)

    def _procedure(self, tables: Tables, request: Any) -> OwnProcedure:
        own, row = tables.own, self.criterion_row
        assert isinstance(own, Estimator)
        given = None if row is None else own.given_row(row)
        if row is not None and given is None:
            given = own.row_of_features(tables.training.encode_row(request.criterion.row))
        procedure = OwnProcedure(tables.used_by(request), given)
        procedure.grades = grades_read_by(request, tables.training)
        return procedure

    def _search(self, request: Any) -> tuple[Job, dict[str, bytes]]:
        """The choice is one of our own models, on the columns that the user's classifier sees."""
        tables = self.tables
        assert isinstance(tables.own, Estimator)
        for obstacle in tables.own.range_obstacles(threat_of(request)):
            raise InputError("invalid_request", obstacle.reason)
        notices = []
        if getattr(request, "vote_parts", None) and rounds_by_place(tables.own, threat_of(request)):
            request = request.model_copy(update={"vote_parts": []})
            notices = [Notice(code="no_votes", message=f"No vote was tried. {UNEVEN}")]
        own, unscored = None, request.model_copy(update={"test_dataset_id": None})
        if request.kind == "harden":
            own = OwnFigures(request, self._procedure(tables, unscored))
        job, files = self.place.run(own.for_the_stand_in() if own else request, tables, self.tell)
        result: Any = job.result
        if own is not None:
            job.request = job.request.model_copy(update={"max_cost": request.max_cost})
            with_own_model(result, own, self._answer)
        result.assumptions += tables.own.assumptions
        result.warnings += notices
        kept = request.kind == "harden" and any(c.own and c.chosen for c in result.candidates)
        if result.model is not None and not kept and tables.own.step_obstacles(threat_of(request)):
            result.assumptions.append(FROZEN_IN_THE_CHOICE)
            result.summary += " The proof needs your earlier steps frozen, as `estimator` has them."
        return job, files

    def _votes(self, request: Any) -> tuple[Job, dict[str, bytes]]:
        started, budget = datetime.now(UTC), self._budget(request, self.tell)
        voters = OwnVoters(request, self.tables, self.read, self._procedure)
        context, count = self._context(self.tables, request, self.tell), request.shard_count()
        parts = [budget.part(at / (count + 1), (at + 1) / (count + 1)) for at in range(count + 1)]
        with as_a_worker(request.kind, self.tell):
            shards = [harden.screened(voters, at, parts[at]) for at in range(count)]
            result = harden.chosen(voters, shards, context, parts[count])
        return self._finished(request, result, started), context.attachments

    def _answer(self, request: JobRequest) -> Any:
        return self._restated(request.resolved(self.tables.training.dataset))[0].result

    def _refitted(self, request: Any) -> tuple[Job, dict[str, bytes]]:
        started, procedure = datetime.now(UTC), self._procedure(self.tables, request)
        context = self._context(self.tables, request, _with_time_left(self.tell))
        budget = self._budget(request, context.progress)
        with self._training(request, [procedure]):
            vote, result = as_a_vote(procedure, request.contamination), None
            try:
                if isinstance(vote, OwnVoting):
                    result = refitting.run(request, context, vote, budget)
            except Unsteady as error:
                vote = error.detail
            if result is None:
                result = refitting.run(request, context, procedure, budget)
                result.no_proof_reason = vote if isinstance(vote, str) else self.tables.no_spec
        return self._finished(request, result, started), context.attachments

    def _pab(self, request: PabRequest) -> Job:
        assert request.models
        started, subjects, procedures = datetime.now(UTC), [], []
        tell = _with_time_left(self.tell)
        context = Unfolding(self._context(self.tables, request, tell), request)
        for one, model in zip(self.each, request.models, strict=True):
            if not isinstance(one.own, Estimator):
                subjects.append(Subject.of(model, request, context))
                continue
            procedures.append(procedure := self._procedure(one, request))
            own = Unfolding(self._context(one, request, tell), request)
            # A sample of the rows changes any step before a vote, as arbitrary rows do.
            with as_a_worker(request.kind, tell):
                vote = as_a_vote(procedure, ArbitraryContamination(type="arbitrary"))
            subjects.append(
                Subject(model, vote if isinstance(vote, OwnVoting) else procedure, own)
                if one.no_spec
                else Subject(procedure.stand_in, procedure, context)
            )
        with self._training(request, procedures):
            result = retrained_study(request, subjects, context)
        return self._finished(request, result, started)

    def _context(self, tables: Tables, request: JobRequest, tell: Tell) -> LocalContext:
        test = tables.used_by(request).test
        return LocalContext(tables.training, _deadline(request), tell, given_test=test)

    @contextmanager
    def _training(self, request: JobRequest, procedures: list[OwnProcedure]) -> Iterator[None]:
        """With one thread for each refit, and `n_jobs` processes for the models with no spec."""
        shared = [each for each in procedures if each.own.no_spec]
        with as_a_worker(request.kind, self.tell), ExitStack() as stack:
            if shared and (size := effective_n_jobs(self.n_jobs or 1)) > 1:
                trainers = [each.trainer for each in shared]
                pool = stack.enter_context(pool_of(trainers, _packed(trainers), size))
                for each in shared:
                    each.pool = pool
            yield

    def _finished(self, request: JobRequest, result: Any, started: datetime) -> Job:
        refitted = [one.own for one in self.each if isinstance(one.own, Estimator) and one.no_spec]
        notices = [notice for own in refitted for notice in own.warnings]
        if refitted and self.place.trail.on_service:
            notices.append(_NOT_ON_THE_SERVICE)
        add_warnings(request, result, notices, self.tables.training)
        context = self._context(self.tables, request, self.tell)
        return finished_job(request, result, context, started)


def _packed(trainers: list[OwnProcedure]) -> bytes:
    try:
        return packed(trainers)
    except (PicklingError, TypeError) as error:
        detail = (
            "`n_jobs` sends your model to other processes, and it cannot be pickled. Leave "
            f"`n_jobs` out. {cause_of(error)}"
        )
        raise InputError("invalid_request", detail) from error


def _require_same_rows(tables: Tables, request: Any) -> None:
    """A precomputed kernel has no column for a new row, and one too many for a dropped one."""
    if not (isinstance(tables.own, Estimator) and tables.own.takes_pairs):
        return
    if request.kind == "pab":
        threat = getattr(request.perturbation, "contamination", request.perturbation.type)
        relabels = request.whole_table and threat == "label_flip"
    else:
        relabels = request.contamination.traits.only_relabels
    if not relabels or tables.training.dataset.count_column:
        detail = (
            "Your model takes a precomputed kernel or distances, so only its labels can change. "
            "Ask about `label_flip` on the whole table, with no `counts`, or give the rows "
            "themselves and the kernel as a function."
        )
        raise InputError("unsupported_estimator", detail)


def _with_time_left(tell: Tell) -> Tell:
    """Each refit takes about as long as another, which is not so of the stages of a proof."""
    started = time.monotonic()

    def told(fraction: float, stage: str) -> None:
        if 0 < fraction < 1:
            left = (time.monotonic() - started) * (1 - fraction) / fraction
            stage += f", about {tqdm.format_interval(math.ceil(left))} left"
        tell(fraction, stage)

    return told


def _deadline(request: JobRequest) -> float:
    return time.monotonic() + (request.time_limit_s or math.inf)
