"""On PYTHONPATH, this swaps the real tasks for stand-ins in every process of a service."""

from pathlib import Path

import breakdown.jobs.kinds

breakdown.jobs.kinds.__path__ = [str(Path(__file__).parent / "tasks")]
