"""Reaching a service, and running jobs on it behind a progress bar."""

import argparse
import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from breakdown.api_schemas.problems import Problem, ServiceError

if TYPE_CHECKING:
    from breakdown.api_schemas.jobs import Batch, Job
    from breakdown.client import Client, Request

ERROR = 2
GATE_EXIT_CODES = {None: 0, "pass": 0, "fail": 1, "error": ERROR, "inconclusive": 3}

_BAR = "{percentage:3.0f}% |{bar:20}| {elapsed} {desc}"


def add_service_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the service")
    group.add_argument(
        "--url",
        default=os.environ.get("BREAKDOWN_URL"),
        help="or BREAKDOWN_URL. Default: a private service, for as long as this command runs.",
    )
    group.add_argument(
        "--api-key",
        metavar="KEY",
        default=os.environ.get("BREAKDOWN_API_KEY"),
        help="or BREAKDOWN_API_KEY",
    )
    text = "Leave the tables on the service, where `breakdown verify --url` needs them."
    group.add_argument("--keep-uploads", action="store_true", help=text)


@contextmanager
def connected(
    url: str | None = None, key: str | None = None, *, timed: bool = True, keep: bool = False
) -> Iterator["Client"]:
    """If no job is `timed`, a private service compiles only what its jobs come to need.

    What the block uploads is deleted at its end, unless it is to `keep` it.
    """
    from breakdown.client import Client
    from breakdown.service.private import private_service

    with ExitStack() as stack:
        # A pipeline stops a step with SIGTERM, which must clean up as Ctrl-C does.
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGTERM, before)
        if not url:
            key, keep = None, True  # Its whole folder goes with it.
            private = private_service(ready=False, compile_on_demand=not timed)
            url = stack.enter_context(private)
        client = stack.enter_context(Client(url, key, keep_uploads=keep))
        yield stack.enter_context(client.workspace())


def connected_by_flags(
    arguments: argparse.Namespace, *, timed: bool = True
) -> AbstractContextManager["Client"]:
    """For a command that has `add_service_flags`."""
    return connected(arguments.url, arguments.api_key, timed=timed, keep=arguments.keep_uploads)


def run_jobs(client: "Client", requests: Sequence["Request"]) -> list["Job"]:
    """The finished jobs, in order, whatever their status. Ctrl-C cancels them."""
    from tqdm import tqdm

    batch = client.submit_batch(requests)
    try:
        # With `disable=None` there is a bar only on a terminal.
        with tqdm(total=len(requests), bar_format=_BAR, disable=None, leave=False) as bar:

            def show(state: "Batch") -> None:
                with suppress(ServiceError):  # The wait itself decides when to give up.
                    done, stage = _progress(client, state)
                    bar.n = max(bar.n, min(done, len(requests)))
                    bar.set_description_str(stage)

            client.wait_batch(batch.id, None if bar.disable else show)
    except KeyboardInterrupt:
        with suppress(ServiceError):
            client.cancel_batch(batch.id)
        raise
    return client.batch_results(batch.id)


def run_job(client: "Client", request: "Request") -> "Job":
    """Raises unless it succeeds."""
    (job,) = run_jobs(client, [request])
    if job.result is None:
        raise raised(failure_of(job))
    return job


def failure_of(job: "Job") -> Problem:
    """Why a finished job has no result."""
    return job.error or ServiceError(409, "job_not_succeeded", "The job was canceled.").problem


def raised(problem: Problem) -> ServiceError:
    return ServiceError(problem.status, problem.code, problem.detail, problem.errors)


def refused_place(error: ServiceError) -> int | None:
    """Which request `run_jobs` was refused for. The fault's own message then names no batch."""
    steps = (error.problem.errors[0].field or "").split(".") if error.problem.errors else []
    return int(steps[1]) if steps[1:] and steps[0] == "jobs" else None


def _progress(client: "Client", batch: "Batch") -> tuple[float, str]:
    from breakdown.api_schemas.jobs import JobList

    counts = batch.counts
    query = {"batch_id": batch.id, "status": "running" if counts.running else "queued"}
    answer = client.request("GET", "/v1/jobs", params=query | {"limit": counts.running or 1})
    jobs = JobList.model_validate_json(answer.content).items
    finished = len(batch.job_ids) - counts.queued - counts.running
    stage = jobs[-1].progress.stage if jobs else ""
    if jobs and jobs[-1].progress.waiting_for == "worker_start":
        return finished, "starting workers (the first run compiles the solvers)"
    done = finished + sum(job.progress.fraction for job in jobs)
    return done, f"{finished} of {len(batch.job_ids)} jobs done; {stage}"
