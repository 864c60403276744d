"""Reaching a service, and running jobs on it behind a progress bar."""

import argparse
import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from api_schemas.problems import ServiceError
from service.cli import ERROR

if TYPE_CHECKING:
    from api_schemas.jobs import Batch, Job
    from service.client import Client, Request

GATE_EXIT_CODES = {None: 0, "pass": 0, "fail": 1, "error": ERROR, "inconclusive": 3}

_BAR = "{percentage:3.0f}% |{bar:20}| {elapsed} {desc}"
_STARTING = "waiting for a worker to start"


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


@contextmanager
def connected(url: str | None = None, key: str | None = None) -> Iterator["Client"]:
    from service.client import Client
    from service.private import private_service

    with ExitStack() as stack:
        # A pipeline stops a step with SIGTERM, which must clean up as Ctrl-C does.
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGTERM, before)
        if not url:
            url, key = stack.enter_context(private_service(ready=False)), None
        yield stack.enter_context(Client(url, key))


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


def _progress(client: "Client", batch: "Batch") -> tuple[float, str]:
    from api_schemas.jobs import JobList

    counts = batch.counts
    query = {"batch_id": batch.id, "status": "running" if counts.running else "queued"}
    answer = client.request("GET", "/v1/jobs", params=query | {"limit": counts.running or 1})
    jobs = JobList.model_validate_json(answer.content).items
    finished = len(batch.job_ids) - counts.queued - counts.running
    stage = jobs[-1].progress.stage if jobs else ""
    if stage == _STARTING:
        return finished, "starting workers (the first run compiles for a minute)"
    done = finished + sum(job.progress.fraction for job in jobs)
    return done, f"{finished} of {len(batch.job_ids)} jobs done; {stage}"
