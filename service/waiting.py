"""Long polls. They hold no thread: an announcement wakes them, and a slow poll backs that up."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

from starlette.concurrency import run_in_threadpool

_POLL_SECONDS = 2


class Waiters:
    def __init__(self, is_over: Callable[[str], bool]) -> None:
        self._is_over = is_over
        self._events: dict[str, set[asyncio.Event]] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closed = False

    async def until_over(self, job_ids: Sequence[str], seconds: float) -> None:
        self._loop = asyncio.get_running_loop()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for job_id in job_ids:
                    await self._until_over(job_id)

    def wake(self, job_id: str) -> None:
        """Safe to call from any thread."""
        if self._loop and job_id in self._events:
            self._loop.call_soon_threadsafe(self._wake, job_id)

    def close(self) -> None:
        """Answer every open poll now, so that none holds up a shutdown."""
        self._closed = True
        for job_id in self._events:
            self._wake(job_id)

    def _wake(self, job_id: str) -> None:
        for event in self._events.get(job_id, ()):
            event.set()

    async def _until_over(self, job_id: str) -> None:
        event = asyncio.Event()
        self._events.setdefault(job_id, set()).add(event)
        try:
            while not (
                self._closed or event.is_set() or await run_in_threadpool(self._is_over, job_id)
            ):
                with suppress(TimeoutError):
                    await asyncio.wait_for(event.wait(), _POLL_SECONDS)
        finally:
            self._events[job_id].discard(event)
            if not self._events[job_id]:
                del self._events[job_id]
