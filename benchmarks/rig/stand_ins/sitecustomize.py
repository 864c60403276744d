"""On PYTHONPATH, this swaps the real tasks for stand-ins in every process of a service."""

from pathlib import Path

import breakdown.answers.kinds

breakdown.answers.kinds.__path__ = [str(Path(__file__).parent / "tasks")]
