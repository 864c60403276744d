"""Runs a job's shards side by side in this process. Kernels and BLAS release the GIL."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

from breakdown.overtime import abandoned_by


def side_by_side(
    shard: Callable[[int, Callable[[float, str], None]], Any],
    count: int,
    threads: int,
    tell: Callable[[float, str], None],
) -> list[Any]:
    """Each shard's value, or the first one's error, as a loop would give. No thread is left."""
    shares, telling, stop = [0.0] * count, threading.Lock(), threading.Event()

    def value(index: int) -> Any:
        def tell_share(share: float, stage: str) -> None:
            with telling:
                shares[index] = share
                tell(sum(shares) / count, stage)

        with abandoned_by(stop):
            found = shard(index, tell_share)
        shares[index] = 1.0
        return found

    pool = ThreadPoolExecutor(threads)
    try:
        futures = [pool.submit(copy_context().run, value, index) for index in range(count)]
        return [future.result() for future in futures]
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
