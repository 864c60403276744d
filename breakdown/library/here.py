"""Does the work in this process, with the code that the workers run."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

from numba.core import event
from threadpoolctl import threadpool_limits

from breakdown.api_schemas.jobs import Job, Progress
from breakdown.api_schemas.kinds import JobRequest
from breakdown.arrays import Floats
from breakdown.data.table import Table
from breakdown.jobs.kinds import recipe_for
from breakdown.jobs.local import LocalContext, answer
from breakdown.library.calls import Calls
from breakdown.library.progress import Tell
from breakdown.library.tables import Tables
from breakdown.model.class_predictor import ClassPredictor
from breakdown.model.predictor import Predictor


class _Compilations(event.Listener):
    def __init__(self, tell: Tell) -> None:
        self.tell = tell

    def on_start(self, _: event.Event) -> None:
        self.tell(0.0, "compiling, on the first run only")

    def on_end(self, _: event.Event) -> None:
        return None


@contextmanager
def as_a_worker(kind: str, tell: Tell) -> Iterator[None]:
    """BLAS gets one thread, since several would sum in another order."""
    recipe_for(kind)  # It may load a BLAS, which must be there to be limited.
    try:
        with threadpool_limits(1), event.install_listener("numba:compile", _Compilations(tell)):
            yield
    except SystemError as error:
        # Ctrl-C that arrives as a kernel hands back its result comes wrapped.
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if isinstance(cause, KeyboardInterrupt):
            raise cause from None
        raise


class Here(Calls):
    def _place(self) -> "Here":
        return self

    def scores(self, request: JobRequest, tables: Tables, tell: Tell, rows: Floats) -> Floats:
        kind = ClassPredictor if tables.training.dataset.has_several_classes else Predictor
        return kind.from_bytes(self.run(request, tables, tell)[1]["predictor"]).scores(rows)

    def run(
        self, request: JobRequest, tables: Tables | None, tell: Tell
    ) -> tuple[Job, dict[str, bytes]]:
        training, test = (tables.training, tables.test) if tables else (None, None)
        test = test if getattr(request, "test_dataset_id", None) else None
        context, started = LocalContext(training, tell=tell, given_test=test), datetime.now(UTC)
        with as_a_worker(request.kind, tell):
            result = answer(request, context)
        return finished_job(request, result, training, started), context.attachments


def finished_job(
    request: JobRequest, result: Any, training: Table | None, started: datetime
) -> Job:
    return Job(
        id="in process",
        kind=request.kind,
        status="succeeded",
        done=True,
        progress=Progress(fraction=1, stage="done"),
        request=request.resolved(training.dataset if training else None),
        result=result,
        error=None,
        batch_id=None,
        created_at=started,
        started_at=started,
        finished_at=datetime.now(UTC),
        attempts=1,
        version=metadata.version("angular-breakdown"),
    )


_HERE = Here()
audit, guarantee, harden, pab = _HERE.audit, _HERE.guarantee, _HERE.harden, _HERE.pab
influence, loss_design, overlap = _HERE.influence, _HERE.loss_design, _HERE.overlap
