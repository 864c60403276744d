"""Accepting jobs: check every request, commit them in one write, then tell the queue."""

import hashlib
import json
import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

from breakdown.api_schemas.estimators import ESTIMATORS, OwnEstimator
from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.problems import Fault, ServiceError, refusal
from breakdown.results.admission import Described, admitted
from breakdown.workers import ids
from breakdown.workers.datasets import Datasets
from breakdown.workers.ids import KEYLESS, Caller
from breakdown.workers.jobs import Jobs
from breakdown.workers.ledger import Ledger
from breakdown.workers.scheduling import Dispatcher, QueueUnavailable, advance
from breakdown.workers.store import Store, StoreUnavailable
from breakdown.workers.submissions import Order, Submission, Submissions

logger = logging.getLogger(__name__)


class Intake:
    def __init__(self, store: Store, dispatcher: Dispatcher, max_queued_jobs: int) -> None:
        self._submissions, self._ledger = Submissions(store), Ledger(store)
        self._store, self._jobs = store, Jobs(store, dispatcher)
        self._dispatcher, self._limit = dispatcher, max_queued_jobs
        self._admission = threading.Lock()
        self._unfinished_at_most = max_queued_jobs

    def check(self, request: JobRequest, caller: Caller) -> Order:
        """What submitting it would store, or its refusal."""
        return _order(request, Datasets(self._store, caller).described)

    def submit_job(
        self, request: JobRequest, idempotency_key: str | None = None, caller: Caller = KEYLESS
    ) -> str:
        return self._submit([request], idempotency_key, caller, batch=False).entries()[0].id

    def submit_batch(
        self,
        requests: Sequence[JobRequest],
        idempotency_key: str | None = None,
        caller: Caller = KEYLESS,
    ) -> str:
        return ids.batch_id_of(self._submit(requests, idempotency_key, caller, batch=True).head.id)

    def _submit(
        self, requests: Sequence[JobRequest], key: str | None, caller: Caller, *, batch: bool
    ) -> Submission:
        submission_id, body_hash = ids.new_submission_id(key, caller.owner), _hash(requests, batch)
        # A submission with no owner is open to every caller, and so is its idempotency key.
        for owner in dict.fromkeys([caller.owner, None]) if key is not None else ():
            if earlier := self._submissions.replay(ids.new_submission_id(key, owner), body_hash):
                return earlier
        if len(requests) > self._limit:
            detail = (
                f"The batch has {len(requests):,} jobs, and this service never holds more than "
                f"{self._limit:,} unfinished ones (BREAKDOWN_MAX_QUEUED_JOBS). Split the batch."
            )
            raise refusal("batch_too_large", "jobs", detail)
        describe = cache(Datasets(self._store, caller).described)
        orders = _orders(requests, describe) if batch else [_order(requests[0], describe)]
        with self._admission:
            self._make_room(len(orders))
            submission = self._submissions.commit(
                submission_id, body_hash, orders, batch=batch, caller=caller
            )
        if submission.head.id == submission_id:
            self._enqueue(submission)
        return submission

    def _make_room(self, count: int) -> None:
        """Counting reads the store, so it waits until the jobs since the last count could fill."""
        if self._unfinished_at_most + count > self._limit:
            self._unfinished_at_most = sum(1 for _ in self._jobs.unfinished())
        if self._unfinished_at_most + count > self._limit:
            detail = (
                f"{self._unfinished_at_most:,} jobs are unfinished, and {count:,} more would pass "
                f"the limit of {self._limit:,} (BREAKDOWN_MAX_QUEUED_JOBS). Try again when some "
                "have finished, or cancel some."
            )
            raise ServiceError(429, "queue_full", detail)
        self._unfinished_at_most += count

    def _enqueue(self, submission: Submission) -> None:
        entries = submission.entries()
        with suppress(ServiceError):  # The jobs are accepted, and run without it.
            self._ledger.open(entry.id for entry in entries)
        try:
            advance(entries, self._ledger, self._dispatcher, new=True)
        except QueueUnavailable as error:
            logger.warning("Stored, but not yet queued: %s", error)
        for entry in entries:
            logger.info("Job accepted", extra={"job_id": entry.id})


def _hash(requests: Sequence[JobRequest], batch: bool) -> str:
    # Without defaults, so that a release that adds an optional field keeps the hash.
    bodies = [request.model_dump(mode="json", exclude_defaults=True) for request in requests]
    return hashlib.sha256(json.dumps([batch, bodies], sort_keys=True).encode()).hexdigest()


def _order(request: JobRequest, describe: Callable[[str], Described]) -> Order:
    def named_by(field: str) -> Described | None:
        dataset_id = getattr(request, field, None)
        try:
            return None if dataset_id is None else describe(dataset_id)
        except StoreUnavailable:
            raise
        except ServiceError as error:
            raise refusal(error.problem.code, field, error.problem.detail) from error

    models = getattr(request, "models", None) or [getattr(request, "model", None)]
    if any(isinstance(model, OwnEstimator) for model in models):
        detail = (
            "Your own estimator can be trained only by the library, in your process. The service "
            f"trains {', '.join(ESTIMATORS)}."
        )
        raise refusal("unknown_estimator", "models" if request.kind == "pab" else "model", detail)
    training, test = named_by("dataset_id"), named_by("test_dataset_id")
    resolved, warnings = admitted(request, training, test)
    return Order(request=resolved, warnings=warnings)


def _orders(requests: Sequence[JobRequest], describe: Callable[[str], Described]) -> list[Order]:
    orders, refused, faults = [], [], []
    for place, request in enumerate(requests):
        try:
            orders.append(_order(request, describe))
        except StoreUnavailable:
            raise
        except ServiceError as error:
            refused.append((place, error.problem))
            for fault in error.problem.errors or [Fault(message=error.problem.detail)]:
                field = ".".join(filter(None, ["jobs", str(place), fault.field]))
                faults.append(fault.model_copy(update={"field": field}))
    if refused:
        place, first = refused[0]
        detail = (
            f"No job was accepted, since {len(refused)} of {len(requests)} cannot run. "
            f"`jobs.{place}`: {first.detail}"
        )
        raise ServiceError(422, first.code, detail, faults)
    return orders
