"""The commands in the README and the manual work as they are printed.

A page's `sh` blocks run as one script, and then its `python` blocks as one program, in a folder
that holds the public tables, with a live service in place of port 8000. What cannot run here, such
as installing, serving or a fragment, is fenced as `bash` or `py`.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.shared_data import shared_file

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# curl exits with 0 on an error unless it is told otherwise.
PRELUDE = 'set -eu -o pipefail\ncurl() { command curl --fail-with-body --noproxy "*" "$@"; }\n'


def script_of(markdown):
    shell, python = (
        "".join(re.findall(rf"^ *```{language}\n(.*?)^ *```$", markdown, re.M | re.S))
        for language in ("sh", "python")
    )
    return shell + (python and f"python - <<'END_OF_PYTHON'\n{python}END_OF_PYTHON\n")


def run(script, folder, url):
    variables = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "BREAKDOWN_URL": url,
    }
    return subprocess.run(
        ["bash", "-c", PRELUDE + re.sub(r"http://(127\.0\.0\.1|localhost):8000", url, script)],
        cwd=folder,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=1200,
    )


@pytest.mark.parametrize(
    "page", [p for p in PAGES if script_of(p.read_text(encoding="utf-8"))], ids=lambda p: p.name
)
def test_the_commands_run(page, tmp_path, service_url):
    if page.name != "README.md":  # It must run in a fresh clone.
        for table in shared_file("wdbc").parent.glob("*.csv"):
            shutil.copy(table, tmp_path)
    for folder in ("docs", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    done = run(script_of(page.read_text(encoding="utf-8")), tmp_path, service_url)
    assert done.returncode == 0, f"{done.stdout[-3000:]}\n{done.stderr[-3000:]}"


@pytest.mark.parametrize(
    "block", ["sh\ncurl -s http://127.0.0.1:8000/v1/jobs/none | cat", "python\nassert 1 == 2"]
)
def test_a_command_that_goes_wrong_is_noticed(block, tmp_path, service_url):
    assert run(script_of(f"```{block}\n```\n```sh\ntrue\n```"), tmp_path, service_url).returncode
