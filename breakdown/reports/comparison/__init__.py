"""Jobs side by side. Only `page` loads a plotting library."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO

from breakdown.api_schemas.datasets import Dataset
from breakdown.reports.comparison.lines import Line


@dataclass(frozen=True)
class Comparison:
    lines: Sequence[Line]
    about: str
    datasets: Sequence[Dataset]
    """Those that the jobs trained on, unless they have since been deleted."""

    def render(self, _body: IO[bytes] | None = None) -> bytes:
        """The work of a reader process."""
        from breakdown.reports.comparison.page import comparison_page

        return comparison_page(self).encode()
