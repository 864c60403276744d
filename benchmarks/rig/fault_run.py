"""Jobs pushed through a service while its processes are killed and its Redis is emptied."""

import random
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise

import psutil

from benchmarks.rig.cluster import eventually
from breakdown.api_schemas.problems import ServiceError
from breakdown.workers import ids
from breakdown.workers.ledger import Ledger


@dataclass
class Findings:
    faults: Counter
    interrupted_units: int
    slowest_restart_seconds: float
    wrong: list
    """What went wrong, job by job. Empty after a good run."""


def outcome_of(job):
    return job.status, job.result, job.error


def fault_free_outcomes(cluster, requests):
    batch = cluster.client.wait_batch(cluster.client.submit_batch(requests).id)
    return [outcome_of(job) for job in cluster.client.batch_results(batch.id)]


class FaultRun:
    def __init__(self, cluster, redis=None, seed=0):
        self._cluster, self._redis, self._random = cluster, redis, random.Random(seed)
        self._ledger = Ledger(cluster.store)
        self._faults = [self.kill_job_process, self.kill_worker, self.kill_api]
        if redis:
            self._faults += [self.kill_worker_command, self.empty_redis]

    def run(self, requests, expected, fault_count):
        """Each fault comes while its share of the requests is being submitted and run."""
        order = [self._faults[n % len(self._faults)] for n in range(fault_count)]
        self._random.shuffle(order)
        share, struck, submissions = -(-len(requests) // fault_count), [], []
        with ThreadPoolExecutor(2) as threads:
            for number, fault in enumerate(order):
                eventually(self._no_unit_is_near_its_last_try, 600)
                started = len(self._cluster.events("Unit started"))
                mine = requests[number * share : (number + 1) * share]
                submissions.append(threads.submit(self._submit, number, mine))
                eventually(lambda n=started: len(self._cluster.events("Unit started")) > n)
                time.sleep(self._random.uniform(0, 0.1))
                eventually(self._no_unit_is_near_its_last_try, 600)
                struck.append(datetime.now(UTC))
                fault()
                self._cluster.ready()
        job_ids = [job_id for submission in submissions for job_id in submission.result()]
        eventually(lambda: all(map(self._ledger.is_over, job_ids)), 1800)
        restarts = [wait for job_id in job_ids for wait in self._restart_seconds(job_id, struck)]
        return Findings(
            Counter(fault.__name__ for fault in order),
            len(restarts),
            max(restarts, default=0),
            self._wrong(job_ids, expected),
        )

    def kill_job_process(self):
        self._kill(lambda runner: runner)

    def kill_worker(self):
        """An rq worker, or the embedded fork server."""
        self._kill(lambda runner: runner.parent())

    def kill_api(self):
        self._cluster.api.kill()
        self._cluster.api.wait()
        self._cluster.start_api()

    def kill_worker_command(self):
        self._cluster.pool.kill()
        self._cluster.start_workers()

    def empty_redis(self):
        self._redis.kill()
        time.sleep(self._random.uniform(0, 1))
        self._redis.start()

    def _kill(self, victim_of):
        def strike():
            pid = self._cluster.events("Unit started")[-1]["runner_pid"]
            with suppress(KeyError, psutil.NoSuchProcess):
                ours = self._cluster.descendants()
                ours[victim_of(ours[pid]).pid].kill()
                return True

        eventually(strike)

    def _submit(self, number, requests):
        client = self._cluster.client
        if number % 2:
            return _persistently(client.submit_batch, requests, f"batch {number}").job_ids
        return [_persistently(client.submit, r, f"{number}.{n}").id for n, r in enumerate(requests)]

    def _attempts(self, job_id):
        times = defaultdict(list)
        for name in self._ledger.history(job_id).names:
            if name.startswith("attempt."):
                _, stamp, part = name.split(".")
                times[part].append(ids.time_of(stamp))
        return times

    def _no_unit_is_near_its_last_try(self):
        """A third kill would rightly fail the job, so faults wait for second tries to end."""
        started = {event["job_id"] for event in self._cluster.events("Unit started")}
        return not any(
            len(times) > 1 and f"shard.{part}" not in self._ledger.history(job_id).names
            for job_id in started
            if not self._ledger.is_over(job_id)
            for part, times in self._attempts(job_id).items()
        )

    def _restart_seconds(self, job_id, struck):
        """From the first fault that could have ended an attempt, to the start of the next."""
        for times in self._attempts(job_id).values():
            for ended, resumed in pairwise(times):
                fault = min(
                    (moment for moment in struck if ended < moment < resumed), default=ended
                )
                yield (resumed - fault).total_seconds()

    def _wrong(self, job_ids, expected):
        listed = self._cluster.http.get("/v1/jobs?limit=1000").json()["items"]
        decisions = Counter(
            event["job_id"]
            for message in ("Job succeeded", "Job failed")
            for event in self._cluster.events(message)
        )
        wrong = [f"{job['id']} was never accepted" for job in listed if job["id"] not in job_ids]
        wrong += [f"{job_id} was decided twice" for job_id, n in decisions.items() if n > 1]
        for job_id, outcome in zip(job_ids, expected, strict=True):
            if outcome_of(job := self._cluster.client.job(job_id)) != outcome:
                wrong.append(f"{job_id} differs from the fault-free run: {job.status} {job.error}")
        return wrong


def _persistently(submit, body, key):
    def answer():
        try:
            return submit(body, key)
        except ServiceError as error:
            if error.problem.code != "service_unreachable":
                raise

    return eventually(answer, 300)
