"""The stored form of a dataset.

It is one object, so it appears and disappears whole: a line of JSON that gives the format's
version and the place of each section, then the sections. Arrays are raw and little-endian.
"""

import json
from collections.abc import Mapping
from datetime import datetime

import numpy as np

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.problems import ServiceError
from breakdown.data.encoding import Encoding
from breakdown.workers.records import check_format, undamaged
from breakdown.workers.store import Store

FORMAT_VERSION = 1
_HEADER_BYTES = 1024
FIRST_READ_BYTES = 2**12
_DESCRIPTIONS = ("dataset", "encoding")
_ALIGNMENT = 64


class DatasetFile:
    """Only as much of a dataset is read as is asked for. Its descriptions come first."""

    def __init__(self, store: Store, key: str, start: bytes) -> None:
        self._store, self._key, self._content = store, key, memoryview(start)
        with undamaged(key):
            header = json.loads(start[:_HEADER_BYTES])
            check_format("This dataset", header["version"], FORMAT_VERSION)
            self.created, self._places = header["created"], header["sections"]

    def has(self, name: str) -> bool:
        return name in self._places

    def section(self, name: str) -> memoryview:
        start, size = self._places[name]
        if start + size > len(self._content):
            if name in _DESCRIPTIONS:
                content: bytes | memoryview | None = self._store.read_start(self._key, start + size)
            else:
                content = self._store.read(self._key)
            if content is None:
                raise not_found(self._key.removeprefix("datasets/"))
            self._content = memoryview(content)
        with undamaged(self._key):
            if start + size > len(self._content):
                raise ValueError("it is cut short")
        return self._content[start : start + size]

    def dataset(self) -> Dataset:
        with undamaged(self._key):
            return Dataset.model_validate_json(bytes(self.section("dataset")))

    def holds(self, sections: Mapping[str, bytes | memoryview]) -> bool:
        return all(
            np.array_equal(np.frombuffer(self.section(name), "B"), np.frombuffer(content, "B"))
            for name, content in sections.items()
        )

    def encoding(self) -> Encoding:
        with undamaged(self._key):
            return Encoding.model_validate_json(bytes(self.section("encoding")))


def not_found(dataset_id: str) -> ServiceError:
    detail = (
        f"No dataset has the id {dataset_id[:100]!r}. Upload the table with POST /v1/datasets, or "
        "find its id with GET /v1/datasets."
    )
    return ServiceError(404, "dataset_not_found", detail)


def laid_out(sections: dict[str, bytes | memoryview], now: datetime) -> list[bytes | memoryview]:
    chunks: list[bytes | memoryview] = []
    places, start = {}, _HEADER_BYTES
    for name, content in sections.items():
        padding = bytes(-len(content) % _ALIGNMENT)
        chunks += [content, padding]
        places[name] = (start, len(content))
        start += len(content) + len(padding)
    header = {"version": FORMAT_VERSION, "created": f"{now:%Y%m%d%H%M%S%f}", "sections": places}
    return [json.dumps(header).encode().ljust(_HEADER_BYTES - 1) + b"\n", *chunks]
