"""A request whose client has gone."""

import signal
import socket

from benchmarks.rig.cluster import eventually, is_running
from benchmarks.rig.stand_in_jobs import single

BODY = b'{"columns": ["x", "y"], "rows": [[11, "a"], [12, "b"]], "label": "y"}'
HEAD = (
    "POST /v1/datasets/inline HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
    f"Content-Length: {len(BODY)}\r\n\r\n"
).encode()


def test_an_upload_whose_client_has_gone_frees_its_reader_and_stores_nothing(launch):
    cluster = launch(workers=1, max_parallel_parses=1).ready()
    cluster.client.sample("wdbc")
    before = cluster.store.list("datasets")
    (reader,) = (p for p in cluster.descendants().values() if "spawn_main" in str(p.cmdline()))
    reader.send_signal(signal.SIGSTOP)  # It now takes for ever, as on a huge file.
    address = ("127.0.0.1", int(cluster.url.rpartition(":")[2]))
    with socket.create_connection(address) as read, socket.create_connection(address) as waiting:
        for connection in (read, waiting):
            connection.sendall(HEAD + BODY)
        cluster.client.run(single("sleep 0.5"))  # The API takes both in meanwhile.
    eventually(lambda: not is_running(reader), 20)
    assert cluster.client.sample("wdbc").n_rows == 569
    assert cluster.store.list("datasets") == before
