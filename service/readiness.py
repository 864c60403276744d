"""Whether a job submitted now would run, and if not, why."""

import logging
import time

from breakdown.api_schemas.jobs import Readiness
from breakdown.api_schemas.problems import ServiceError
from breakdown.workers.dispatch.base import Dispatcher
from breakdown.workers.store import Store

logger = logging.getLogger(__name__)

_BUCKET_TRUSTED_SECONDS = 3
_NO_WORKERS = (
    "No worker is ready. The first start compiles kernels, which takes some minutes. "
    "`breakdown worker` needs the same Redis and the same data folder or bucket as the API."
)


class ReadinessCheck:
    def __init__(self, store: Store, dispatcher: Dispatcher) -> None:
        self._store, self._dispatcher = store, dispatcher
        self._logged: str | None = None
        self._probe_at = 0.0

    def __call__(self) -> Readiness:
        """Raises a 503 with the cause, which is logged when it is new."""
        try:
            self._dispatcher.check()
            workers = self._dispatcher.ready_workers()
            self._probe()
        except ServiceError as error:
            if error.problem.detail != self._logged:
                logger.warning("Not ready: %s", error, extra={"code": error.problem.code})
            self._logged = error.problem.detail
            raise ServiceError(503, error.problem.code, error.problem.detail) from error
        self._logged = None
        if not workers:
            raise ServiceError(503, "no_workers", _NO_WORKERS)
        return Readiness(dispatcher=self._dispatcher.name, workers=workers)

    def _probe(self) -> None:
        if time.monotonic() >= self._probe_at:
            self._store.probe()
            self._probe_at = time.monotonic() + _BUCKET_TRUSTED_SECONDS * self._store.remote
