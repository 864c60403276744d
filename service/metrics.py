"""What Prometheus scrapes."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily

from breakdown.workers.dispatch.base import Dispatcher, QueueUnavailable
from breakdown.workers.jobs import Jobs


class Metrics:
    def __init__(self, jobs: Jobs, dispatcher: Dispatcher) -> None:
        self._jobs, self._dispatcher = jobs, dispatcher
        self.registry = CollectorRegistry()
        self.requests = Counter(
            "breakdown_http_requests",
            "Requests answered.",
            ["method", "route", "status"],
            registry=self.registry,
        )
        self.request_seconds = Histogram(
            "breakdown_http_request_seconds",
            "The time to answer a request, long polls included.",
            ["method", "route"],
            registry=self.registry,
        )
        self.finished_jobs = Counter(
            "breakdown_jobs_finished",
            "Jobs that finished while this process ran.",
            ["status"],
            registry=self.registry,
        )
        for status in ("succeeded", "failed", "canceled"):
            self.finished_jobs.labels(status)
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        unfinished = sum(1 for _ in self._jobs.unfinished())
        yield GaugeMetricFamily("breakdown_jobs_unfinished", "Queued or running.", unfinished)
        try:
            queued, workers, up = (
                len(self._dispatcher.queued()),
                self._dispatcher.ready_workers(),
                1,
            )
        except QueueUnavailable:
            queued, workers, up = 0, 0, 0
        yield GaugeMetricFamily("breakdown_queue_up", "0 while Redis is away.", up)
        yield GaugeMetricFamily("breakdown_queue_units", "Jobs and shards in the queue.", queued)
        yield GaugeMetricFamily("breakdown_workers", "Workers that are idle or busy.", workers)
