import gzip
import io
import zipfile

import httpx
import psutil
import pytest

from breakdown.service.private import private_service
from breakdown.service.tables.limits import MIB, TableLimits
from tests.tables.reading import column, read, refused, text, upload
from tests.tables.test_formats import SAME


@pytest.mark.parametrize(
    "name", ["clean", "padded quotes", "xlsx", "xls", "sas7bdat", "zip", "parquet", "json lines"]
)
def test_cells_and_columns_are_limited_in_every_format(name):
    assert refused(SAME[name], limits=TableLimits(max_cells=19)).code == "too_many_cells"
    assert refused(SAME[name], limits=TableLimits(max_columns=3)).code == "too_many_columns"
    assert read(SAME[name], limits=TableLimits(max_cells=20, max_columns=4)).dataset.n_rows == 5


def test_categories_are_limited_before_and_after_encoding():
    content = column(*([f"level {i}" for i in range(20)] * 3))
    assert "'x' has 20" in refused(content, limits=TableLimits(max_category_levels=19)).detail
    assert "encoded" in refused(content, limits=TableLimits(max_cells=500)).detail
    many = column(*range(100))
    assert refused(many, label="x", limits=TableLimits(max_category_levels=5)).status == 422


def test_unpacked_sizes_are_limited():
    archive = io.BytesIO(SAME["xlsx"])
    with zipfile.ZipFile(archive, "a", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/padding.xml", bytes(2 * MIB))
    for content in (archive.getvalue(), gzip.compress(b"1,2\n" * MIB)):
        problem = refused(content, limits=TableLimits(max_decompressed_bytes=MIB))
        assert (problem.status, problem.code) == (413, "decompressed_too_large")


@pytest.fixture(scope="module")
def capped():
    settings = {
        "max_upload_bytes": 4 * MIB,
        "max_inline_bytes": 1000,
        "max_decompressed_bytes": 600 * MIB,
        "max_parse_memory_bytes": 400 * MIB,
    }
    others = set(psutil.Process().children())
    with (
        private_service(workers=1, ready=False, **settings) as url,
        httpx.Client(base_url=url, timeout=120, trust_env=False) as http,
    ):
        (api,) = set(psutil.Process().children()) - others
        yield http, api


def test_bodies_are_limited_with_or_without_a_declared_length(capped):
    http, _ = capped
    assert "MAX_UPLOAD_BYTES" in upload(http, bytes(5 * MIB)).json()["detail"]
    headers = {"Content-Type": "application/json"}
    answer = http.post("/v1/datasets/inline", content=iter([b" " * 600] * 2), headers=headers)
    assert (answer.status_code, answer.json()["code"]) == (413, "body_too_large")


def test_a_file_that_unpacks_to_too_much_costs_the_api_nothing(capped):
    http, api = capped
    assert upload(http, text()).status_code == 201
    before = api.memory_info().rss
    megabyte = gzip.compress((b"1" * 1021 + b",0\n") * 1024)
    # The first is past the memory cap, so it passes only if it is measured without being kept.
    for megabytes, code in ((700, "decompressed_too_large"), (500, "parse_memory_exceeded")):
        answer = upload(http, gzip.compress(b"x,y\n") + megabyte * megabytes)
        assert (answer.status_code, answer.json()["code"]) == (413, code)
    assert api.memory_info().rss < before + 50 * MIB
    assert upload(http, text()).status_code == 201


def test_a_reader_that_died_while_idle_is_replaced(capped):
    http, api = capped
    assert upload(http, text()).status_code == 201
    (reader,) = (child for child in api.children() if "spawn_main" in " ".join(child.cmdline()))
    reader.kill()
    while reader.status() != psutil.STATUS_ZOMBIE or reader.num_threads() > 1:
        pass
    assert upload(http, text()).status_code == 201
