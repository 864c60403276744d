"""Programs written against an earlier release keep importing."""

import subprocess
import sys

import pytest

from breakdown.moved import MOVED


@pytest.mark.parametrize(
    "line",
    [
        "from service.client import Client",
        "from service.private import private_service",
        "from service.reports.bracket import Bar, bracket_plot",
        "from service.reports.drawing import save_sheet",
        "from service.reports.wording import THREATS",
        "from workers.store import FolderStore, Store",
        "from workers.dispatch.base import Dispatcher",
        "from breakdown.losses import LOSSES, Loss, shape_terms",
    ],
)
def test_what_the_manual_and_the_examples_imported(line):
    assert subprocess.run([sys.executable, "-c", line]).returncode == 0


@pytest.mark.parametrize(
    ("old", "new"), [*MOVED.items(), ("workers.tasks.fit", "breakdown.answers.kinds.fit")]
)
def test_an_old_path_is_the_same_module(old, new):
    __import__(old), __import__(new)
    assert sys.modules[old] is sys.modules[new]
