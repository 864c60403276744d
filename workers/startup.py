"""Python's collector while a process loads, when it would take a fifth of the time."""

import gc

_USUAL = gc.get_threshold()


def begin_loading() -> None:
    gc.set_threshold(50_000)


def finish_loading() -> None:
    """What is loaded is never collected: that would stall requests, and copy a fork's pages."""
    gc.freeze()
    gc.set_threshold(*_USUAL)
