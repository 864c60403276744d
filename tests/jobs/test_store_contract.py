"""What every store must do, and what each must withstand of its own."""

import errno
import http.client
import multiprocessing
import os
import pickle
import socket
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from breakdown.api_schemas.problems import ServiceError
from breakdown.workers.settings import WorkerSettings
from breakdown.workers.store import StoreUnavailable, each, open_store
from breakdown.workers.store.bucket import client
from breakdown.workers.store.folder import FolderStore

LARGE = 300_000


def bucket(url, folder, **settings):
    return open_store(WorkerSettings(store_url=url, data_dir=folder, workers=0, **settings))


def test_one_of_many_writers_wins_and_readers_see_it_whole(store):
    def write(number):
        won = store.create("a/b/c", bytes([number]) * LARGE, memoryview(b"end"))
        return won, bytes(store.read("a/b/c"))

    with ThreadPoolExecutor(8) as threads:
        wins, seen = zip(*threads.map(write, range(8)), strict=True)
    assert sum(wins) == 1
    assert set(seen) == {bytes([wins.index(True)]) * LARGE + b"end"}
    assert (store.list("a/b"), store.list("scratch")) == (["c"], [])


def test_the_same_bytes_do_not_win_twice(store):
    assert [store.create("a"), store.create("a")] == [True, False]


@pytest.mark.parametrize("size", [0, 3, LARGE])
def test_reading(store, size):
    content = os.urandom(size)
    assert (store.read("a/b"), store.read_start("a/b", 5), store.exists("a/b")) == (
        None,
        None,
        False,
    )
    store.create("a/b", content)
    assert (store.read("a/b"), store.read_start("a/b", 5)) == (content, content[:5])
    assert store.exists("a/b")


def test_list_and_delete(store):
    for key in ("a/2", "a/1/x", "a/1.y", "ab/c", "b"):
        store.create(key)
    assert (store.list("a"), store.list("c")) == (["1", "1.y", "2"], [])
    for key in ("a/2", "a/2", "b", "c"):
        store.delete(key)
    assert [store.exists(key) for key in ("a/2", "b", "a/1/x", "ab/c")] == [
        False,
        False,
        True,
        True,
    ]


@pytest.mark.parametrize("size", [3, LARGE])
def test_only_what_is_unchanged_is_replaced(store, size):
    old = b"1" * size
    assert not store.replace("a", old, b"new") and not store.exists("a")
    store.create("a", old)
    assert not store.replace("a", b"2" * size, b"new") and store.read("a") == old
    assert store.replace("a", old, b"new") and store.read("a") == b"new"


def test_a_list_is_whole_past_one_page(store):
    names = [f"{number:04d}" for number in range(1003)]
    each(store, store.create, [f"many/{name}" for name in names])
    assert store.list("many") == names


def test_a_key_can_be_used_again_and_what_was_read_stays(store):
    other = pickle.loads(pickle.dumps(store))
    store.create("a", b"1" * LARGE)
    first = store.read("a")
    other.delete("a")
    assert store.read("a") is None
    other.create("a", b"2" * LARGE)
    assert (first, store.read("a")) == (b"1" * LARGE, b"2" * LARGE)


def test_it_works_after_a_fork(store):
    store.probe()
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as forked:
        assert forked.submit(store.create, "a", b"child").result(30)
    assert store.read("a") == b"child"


@pytest.mark.parametrize("key", ["", "../x", "/x", "a//b", "a/."])
def test_keys_stay_inside(store, key):
    for method in (store.read, store.create, store.list, store.delete):
        with pytest.raises(ValueError, match="not a store key"):
            method(key)


def test_one_user_at_a_time(store):
    with store.sole_use(1), pytest.raises(ServiceError, match="run twice"), store.sole_use(1):
        pass
    store.create(f"servers/{'0' * 16}.7")
    store.create("servers/inventory.txt")
    with store.sole_use(0.1):
        pass
    assert store.exists("servers/inventory.txt")


def test_a_link_that_nfs_repeats_counts_as_our_own(tmp_path, monkeypatch):
    store, link = FolderStore(tmp_path), os.link
    monkeypatch.setattr(os, "link", lambda *paths: (link(*paths), link(*paths)))
    assert [store.create("a/b", b"ours"), store.create("a/b", b"ours")] == [True, False]


def test_a_folder_without_hard_links_is_named(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EOPNOTSUPP, "Operation not supported")

    monkeypatch.setattr(os, "link", refuse)
    with pytest.raises(StoreUnavailable, match=r"cannot be written \(Operation not"):
        FolderStore(tmp_path).probe()


def test_a_write_that_boto3_repeats_counts_as_our_own(store_url, relay, tmp_path):
    relay.answers_to_lose = 1
    assert bucket(store_url, tmp_path).create("a", b"ours")
    assert [status for method, _, status in relay.requests if method == "PUT"] == [200, 412]


@pytest.mark.parametrize("sent", [0, 1000, 2**23], ids=["headers", "some", "a server's chunk"])
def test_a_writer_that_dies_while_sending_publishes_nothing(store_url, tmp_path, sent):
    def die(request, **_):
        url = urlsplit(request.url)
        with closing(http.client.HTTPConnection(url.netloc)) as connection:
            connection.request("PUT", url.path, request.body.read(sent), dict(request.headers))
            connection.sock.shutdown(socket.SHUT_WR)
            connection.sock.recv(1)  # The server has decided once it answers.
        raise SystemExit

    store, events = bucket(store_url, tmp_path), client().meta.events
    events.register("before-send.s3.PutObject", die)
    with pytest.raises(SystemExit):
        store.create("a", bytes(sent + 1))
    events.unregister("before-send.s3.PutObject", die)
    assert not store.exists("a")
    assert store.create("a", b"whole")


def test_a_server_that_ignores_conditions_is_refused(store_url, tmp_path, monkeypatch):
    put = client().put_object
    monkeypatch.setattr(client(), "put_object", lambda IfNoneMatch, **rest: put(**rest))
    with pytest.raises(StoreUnavailable, match="ignores conditional writes"):
        bucket(store_url, tmp_path).probe()


def test_a_missing_bucket_is_not_an_empty_one(store_url, tmp_path):
    store = bucket("s3://no-such-bucket/x", tmp_path)
    for method in (store.read, store.list):
        with pytest.raises(StoreUnavailable, match="no-such-bucket"):
            method("a")


def test_the_cache_spares_downloads_and_keeps_to_its_bound(store_url, relay, tmp_path):
    store = bucket(store_url, tmp_path, max_cache_bytes=2 * LARGE)
    for name, size in {"a": LARGE, "b": LARGE, "c": LARGE, "huge": 3 * LARGE}.items():
        store.create(name, name[0].encode() * size)
    relay.requests.clear()
    for name in ("a", "b", "a", "c", "huge", "a", "b"):
        assert set(store.read(name)) == {ord(name[0])}
        assert sum(path.stat().st_size for path in (tmp_path / "cache").iterdir()) <= 2 * LARGE
    assert [status for *_, status in relay.requests] == [200, 200, 304, 200, 200, 304, 200]
