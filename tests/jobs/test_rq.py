"""rq's own tools beside our workers, and the Redis servers that cannot serve us."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
import redis
import rq
from rq import suspension
from rq.serializers import JSONSerializer

from benchmarks.rig.cluster import RedisServer, eventually, free_port
from benchmarks.rig.stand_in_jobs import single
from breakdown.api_schemas.problems import ServiceError
from breakdown.workers import dispatch
from breakdown.workers.dispatch.redis_queue import RqDispatcher
from breakdown.workers.settings import WorkerSettings

DOCUMENTED_ACL = "~rq:* ~breakdown-* &rq:* &breakdown-* +@all -@admin -@dangerous -@scripting +info"


def totals(url):
    """Queued, executing and failed, as `rq info` prints them."""
    command = [sys.executable, "-m", "rq.cli", "info", "--raw", "--only-queues", "--url", url]
    rows = re.findall(
        r"(\d+), (\d+) executing, \d+ finished, (\d+) failed",
        subprocess.check_output(command, text=True),
    )
    return [sum(map(int, column)) for column in zip(*rows, strict=True)]


def test_its_tools_tell_the_truth_and_do_no_harm(launch, own_redis, gate, tmp_path):
    connection = redis.Redis.from_url(own_redis.url)
    connection.execute_command("ACL", "SETUSER", "ours", "on", ">secret", *DOCUMENTED_ACL.split())
    cluster = launch(own_redis.url.replace("//", "//ours:secret@"), workers=1).ready()
    client = cluster.client
    running = client.submit(single(f"await {gate}")).id
    cluster.runner_of(running)
    assert totals(own_redis.url) == [0, 1, 0]
    connection.flushall()
    (bulk,), lone = client.submit_batch([single()]).job_ids, client.submit(single()).id

    shown = [
        job for q in rq.Queue.all(connection, serializer=JSONSerializer) for job in q.get_jobs()
    ]
    assert {job.description for job in shown} == {f"{bulk}-main", f"{lone}-main"}
    for job in shown:  # Nothing that is named in Redis may be called.
        job.func_name, job.args = "os.mkdir", [str(tmp_path / "called")]
        job.save()
    later = client.submit(single()).id
    eventually(lambda: totals(own_redis.url) == [3, 1, 0])
    (worker,) = rq.Worker.all(connection)
    assert worker.get_state() == "busy"

    gate.touch()
    finished = {job_id: client.wait(job_id).finished_at for job_id in (lone, later, bulk)}
    assert list(finished) == sorted(finished, key=finished.get)
    eventually(lambda: totals(own_redis.url) == [0, 0, 0])
    assert not (tmp_path / "called").exists()
    assert not connection.keys("rq:job:*")


def test_nothing_private_of_rq_is_used():
    theirs = {*dir(rq.SimpleWorker), *dir(rq.Queue), *dir(rq.job.Job)}
    theirs |= {*re.findall(r"self\.(_\w+)", inspect.getsource(rq.worker.BaseWorker))}
    source = "".join(path.read_text() for path in Path(dispatch.__file__).parent.glob("r*.py"))
    assert not theirs & set(re.findall(r"\b_[a-z]\w*", source))


def test_a_redis_that_takes_no_work_is_named_and_work_resumes(launch, own_redis):
    connection = redis.Redis.from_url(own_redis.url)
    connection.config_set("maxmemory", 1)
    cluster = launch(own_redis.url, workers=1)
    eventually(lambda: "`maxmemory`" in cluster.readiness().get("detail", ""))
    eventually(
        lambda: any(
            "takes no jobs" in e["message"] and "`maxmemory`" in e["message"]
            for e in cluster.events()
        )
    )
    job_id = cluster.client.submit(single()).id
    connection.config_set("maxmemory", 0)
    assert cluster.client.wait(job_id).status == "succeeded"
    assert not cluster.events("A worker exited and starts again")

    suspension.suspend(connection)
    assert "`rq resume`" in cluster.readiness()["detail"]
    assert any("`rq resume`" in event["message"] for event in cluster.events())
    suspension.resume(connection)
    assert cluster.ready().client.run(single()).attempts == 1


@pytest.mark.parametrize(
    ("is_cluster", "command", "words"),
    [
        (True, "PING", "cluster mode"),
        (True, "CLUSTER ADDSLOTSRANGE 0 16383", "cluster mode"),
        (False, "ACL SETUSER default -blpop", "'blpop'.*ACL"),
        (False, "ACL SETUSER default resetchannels", "channel.*ACL"),
        (False, "ACL SETUSER default resetkeys ~breakdown-*", "key.*ACL"),
        (False, "CONFIG SET requirepass secret", "password in BREAKDOWN_REDIS_URL"),
    ],
)
def test_each_refusal_has_its_cause(is_cluster, command, words, tmp_path):
    flags = ["--cluster-enabled", "yes", "--cluster-port", str(free_port())]
    with RedisServer(*flags * is_cluster) as server:
        redis.Redis.from_url(server.url).execute_command(*command.split())
        dispatcher = RqDispatcher(WorkerSettings(redis_url=server.url, data_dir=tmp_path))
        with pytest.raises(ServiceError, match=words):
            dispatcher.check()
