"""A client of the API. Every failure is a `ServiceError`."""

import copy
import io
import os
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self, TypeVar
from urllib.parse import quote, urlsplit

import httpx
from pydantic import BaseModel, ValidationError

from breakdown.api_schemas.datasets import UNNAMED_FILE, Dataset
from breakdown.api_schemas.jobs import WORKSPACE_HEADER, Batch, Job, Progress
from breakdown.api_schemas.problems import Problem, ServiceError
from breakdown.library.calls import Calls

if TYPE_CHECKING:
    from breakdown.library.result import Result

Request = Mapping[str, Any] | BaseModel
Waited = TypeVar("Waited", Job, Batch)

_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_PROGRESS_SECONDS = 0.25
_LONG_POLL_SECONDS = 30
_OUTAGE_SECONDS = 30


class Client(Calls):
    """Has the library's functions too, such as `audit`, and runs them on the service.

    Each deletes what it uploaded when it ends, unless `keep_uploads` is set.
    """

    def __init__(self, url: str, key: str | None = None, *, keep_uploads: bool = False) -> None:
        self.url, self._keep_uploads = url.rstrip("/"), keep_uploads
        self._workspace: str | None = None
        try:
            self._http = httpx.Client(
                base_url=self.url,
                headers={b"Authorization": f"Bearer {key}".encode()} if key else {},
                timeout=httpx.Timeout(10, read=1800, write=120),
                trust_env=urlsplit(url).hostname not in _LOOPBACK,  # No proxy reaches loopback.
            )
        except (httpx.InvalidURL, ValueError) as error:
            raise self._unreachable(error) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    @contextmanager
    def workspace(self) -> Iterator[Self]:
        """A client whose uploads are deleted, and jobs canceled, however the block ends.

        The same table stays if it was uploaded outside the block, before or meanwhile.
        """
        if self._keep_uploads or self._workspace:
            yield self
            return
        inside = copy.copy(self)
        inside._workspace = secrets.token_hex(16)
        try:
            yield inside
        finally:
            with suppress(ServiceError):  # The service clears an abandoned workspace in a day.
                path = f"/v1/workspaces/{inside._workspace}"
                self.request("DELETE", path, timeout=_OUTAGE_SECONDS)

    def _ask(self, kind: str, arguments: dict[str, Any]) -> "Result":
        # These load numpy and numba, which a client that only submits jobs does without.
        from breakdown.library.asking import ask
        from breakdown.library.places import OnService

        with self.workspace() as inside:
            return ask(OnService(inside), kind, **arguments)

    def upload(self, path: Any, y: Any = None, **options: Any) -> Dataset:
        """A path, an open file, an array, or a pandas or polars frame, whose label may be `y`.

        `options` are those of POST /v1/datasets; None leaves one out. For a test table, give
        `like`: the training dataset, or its id. A pandas index other than 0, 1, … names the rows.
        """
        if isinstance(options.get("like"), Dataset):
            options["like"] = options["like"].id
        form = {name: value for name, value in options.items() if value is not None}
        file, implied = _opened(path, y)
        if "like" in form:
            implied = {"label": implied["label"]} if "label" in implied else {}
        files = {"file": (_file_name(path), file)}
        with file:
            answer = self.request("POST", "/v1/datasets", data=implied | form, files=files)
        return Dataset.model_validate_json(answer.content)

    def sample(self, name: str) -> Dataset:
        answer = self.request("POST", f"/v1/datasets/samples/{_segment(name)}")
        return Dataset.model_validate_json(answer.content)

    def dataset(self, dataset_id: str) -> Dataset:
        answer = self.request("GET", f"/v1/datasets/{_segment(dataset_id)}")
        return Dataset.model_validate_json(answer.content)

    def delete_dataset(self, dataset_id: str, *, with_jobs: bool = False) -> None:
        """Its jobs keep their results, unless `with_jobs` deletes them too."""
        self.request(
            "DELETE", f"/v1/datasets/{_segment(dataset_id)}", params={"with_jobs": with_jobs}
        )

    def submit(self, request: Request, idempotency_key: str | None = None, wait: float = 0) -> Job:
        answer = self._post("/v1/jobs", _json(request), idempotency_key, wait)
        return Job.model_validate_json(answer.content)

    def job(self, job_id: str, wait: float = 0) -> Job:
        answer = self.request("GET", f"/v1/jobs/{_segment(job_id)}", params={"wait": wait})
        return Job.model_validate_json(answer.content)

    def wait(self, job_id: str, on_progress: Callable[[Progress], None] | None = None) -> Job:
        """The job once it is done, whatever its status."""
        tell = (lambda job: on_progress(job.progress)) if on_progress else None
        return _until_done(lambda seconds: self.job(job_id, seconds), tell)

    def run(self, request: Request, on_progress: Callable[[Progress], None] | None = None) -> Job:
        """Submit and wait. Returns a job that succeeded; raises the problem of any other."""
        return self.outcome(self.submit(request, wait=_PROGRESS_SECONDS), on_progress)

    def outcome(self, job: Job, on_progress: Callable[[Progress], None] | None = None) -> Job:
        """Waits. Returns a job that succeeded; raises the problem of any other."""
        job = job if job.done else self.wait(job.id, on_progress)
        if job.error:
            raise _raised(job.error)
        if job.status == "canceled":
            raise ServiceError(409, "job_not_succeeded", f"Job {job.id} was canceled.")
        return job

    def cancel(self, job_id: str) -> Job:
        answer = self.request("POST", f"/v1/jobs/{_segment(job_id)}/cancel")
        return Job.model_validate_json(answer.content)

    def download(self, job_id: str, name: str) -> bytes:
        """`name` is `report`, `rows.csv`, `witness.csv`, `scores.csv` or `certificate`."""
        return self.request("GET", f"/v1/jobs/{_segment(job_id)}/{name}").content

    def save_evidence(self, job_id: str, folder: str | os.PathLike[str]) -> None:
        """Writes what `breakdown verify FOLDER` checks. The job's tables must still be there."""
        from breakdown.verification.folder import require_checkable, write

        # As it was sent, since parsing would drop a field that the service made up.
        sent = self.request("GET", f"/v1/jobs/{_segment(job_id)}").content
        job = Job.model_validate_json(sent)
        require_checkable(job.kind)
        files = {"job.json": sent, "certificate.json": self.download(job_id, "certificate")}
        for prefix in ("", "test_"):
            if dataset_id := getattr(job.request, f"{prefix}dataset_id", None):
                files |= {prefix + name: file for name, file in self._table_files(dataset_id)}
        if getattr(job.result, "witness", None) is not None:
            files["witness.csv"] = self.download(job_id, "witness.csv")
        if getattr(job.result, "predictions", None) is not None:
            files["scores.csv"] = self.download(job_id, "scores.csv")
        write(Path(folder), {name: [content] for name, content in files.items()})

    def _table_files(self, dataset_id: str) -> Iterator[tuple[str, bytes]]:
        route = f"/v1/datasets/{_segment(dataset_id)}"
        yield "dataset.json", self.request("GET", route).content
        yield "table.csv", self.request("GET", f"{route}/table.csv?row_index=true").content
        try:
            yield "provenance.json", self.request("GET", f"{route}/provenance").content
        except ServiceError as error:
            # The first release's service has no such route.
            if error.problem.status != 404:
                raise

    def submit_batch(
        self, requests: Sequence[Request], idempotency_key: str | None = None
    ) -> Batch:
        body = {"jobs": [_json(request) for request in requests]}
        return Batch.model_validate_json(self._post("/v1/batches", body, idempotency_key).content)

    def batch(self, batch_id: str, wait: float = 0) -> Batch:
        answer = self.request("GET", f"/v1/batches/{_segment(batch_id)}", params={"wait": wait})
        return Batch.model_validate_json(answer.content)

    def wait_batch(
        self, batch_id: str, on_progress: Callable[[Batch], None] | None = None
    ) -> Batch:
        return _until_done(lambda seconds: self.batch(batch_id, seconds), on_progress)

    def batch_results(self, batch_id: str) -> list[Job]:
        answer = self.request("GET", f"/v1/batches/{_segment(batch_id)}/results")
        return [Job.model_validate_json(line) for line in answer.content.splitlines()]

    def cancel_batch(self, batch_id: str) -> Batch:
        answer = self.request("POST", f"/v1/batches/{_segment(batch_id)}/cancel")
        return Batch.model_validate_json(answer.content)

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Any route. `options` are those of httpx."""
        if self._workspace:
            options["headers"] = httpx.Headers(options.get("headers"))
            options["headers"][WORKSPACE_HEADER] = self._workspace
        try:
            answer = self._http.request(method, path, **options)
        except httpx.TransportError as error:
            raise self._unreachable(error) from error
        if answer.is_success:
            return answer
        try:
            raise _raised(Problem.model_validate_json(answer.content))
        except ValidationError:
            raise self._unreachable(f"HTTP {answer.status_code} from something else") from None

    def _post(self, path: str, body: Any, key: str | None, wait: float = 0) -> httpx.Response:
        headers = {"Idempotency-Key": key.encode()} if key else {}
        return self.request("POST", path, json=body, headers=headers, params={"wait": wait})

    def _unreachable(self, cause: object) -> ServiceError:
        detail = (
            f"No service answers at {self.url} ({cause}). Check the URL, or start one with "
            "`breakdown serve`."
        )
        return ServiceError(503, "service_unreachable", detail)


def _opened(source: Any, y: Any) -> tuple[IO[bytes], dict[str, Any]]:
    """A file of our own, and the options that its source implies."""
    if not isinstance(source, str | bytes | os.PathLike) and not hasattr(source, "read"):
        from breakdown.estimators.inputs import as_upload

        return as_upload(source, y)
    if y is not None:
        raise TypeError("`y` goes with an array or a frame. Name a file's `label` column instead.")
    if not hasattr(source, "read"):
        return open(source, "rb"), {}
    content = source.read()
    return io.BytesIO(content.encode() if isinstance(content, str) else content), {}


def _file_name(source: Any) -> str:
    path = getattr(source, "name", None) if isinstance(source, io.IOBase) else source
    if not isinstance(path, str | bytes | os.PathLike):
        return UNNAMED_FILE
    return os.path.basename(os.fsencode(path)).decode(errors="replace")


def _until_done(fetch: Callable[[float], Waited], tell: Callable[[Waited], None] | None) -> Waited:
    """Once it has had an answer, this rides out a restart of the service, as the work does."""
    give_up_at: float | None = 0
    while True:
        try:
            state = fetch(_PROGRESS_SECONDS if tell or give_up_at == 0 else _LONG_POLL_SECONDS)
        except ServiceError as error:
            if give_up_at is None:
                give_up_at = time.monotonic() + _OUTAGE_SECONDS
            if error.problem.code != "service_unreachable" or time.monotonic() > give_up_at:
                raise
            time.sleep(_PROGRESS_SECONDS)
            continue
        give_up_at = None
        if tell:
            tell(state)
        if state.done:
            return state


def _json(request: Request) -> Any:
    return request.model_dump(mode="json") if isinstance(request, BaseModel) else dict(request)


def _segment(text: str) -> str:
    return quote(text, safe="")


def _raised(problem: Problem) -> ServiceError:
    return ServiceError(problem.status, problem.code, problem.detail, problem.errors)
