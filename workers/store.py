"""Write-once objects under slash-separated keys."""

from typing import Protocol


class Store(Protocol):
    def create(self, key: str, *chunks: bytes | memoryview) -> bool:
        """Write the chunks as one object, durably. False, and no change, if the key exists."""

    def read(self, key: str) -> memoryview | None:
        """The object's bytes, or None. Large objects are mapped, not copied."""

    def list(self, prefix: str) -> list[str]:
        """The sorted names directly under a prefix."""

    def delete(self, key: str) -> None:
        """Remove an object, or all objects under a prefix. Repeatable."""
