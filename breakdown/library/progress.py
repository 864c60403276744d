"""A progress bar for work that takes more than a moment."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

Tell = Callable[[float, str], None]

_FORMAT = "{percentage:3.0f}% |{bar:20}| {elapsed} {desc}"


@contextmanager
def progress_bar(wanted: bool | None) -> Iterator[Tell]:
    """None shows it on a terminal and in a notebook."""
    hidden = not wanted if wanted is not None else (False if "ipykernel" in sys.modules else None)
    delay = 0 if wanted else 1
    with tqdm(
        total=1, bar_format=_FORMAT, disable=hidden, leave=False, delay=delay, miniters=0
    ) as bar:

        def tell(fraction: float, stage: str) -> None:
            bar.set_description_str(stage, refresh=False)
            bar.update(max(0.0, min(fraction, 1.0) - bar.n))

        yield tell
