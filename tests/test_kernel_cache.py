"""An upgrade must never go on running the kernels of the release before."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import breakdown

FILES = {
    "constants": "STEP = 1",
    "inner": """
from .compiling import compiled
from .constants import STEP
@compiled()
def inner(): return STEP + 10
""",
    "middle": """
from breakdown.compiling import linked
from breakdown.inner import inner
@linked()
def middle(): return inner() + 0
""",
    "outer": """
from breakdown.compiling import compiled
from breakdown.middle import middle
@compiled()
def outer(): return middle()
""",
    "unrelated": "",
}
CALL = "from breakdown.outer import outer; print(outer(), len(outer.stats.cache_hits))"


def test_a_kernel_is_compiled_again_when_anything_that_it_uses_changes(tmp_path):
    package = tmp_path / "breakdown"
    shutil.copytree(
        Path(breakdown.__file__).parent, package, ignore=shutil.ignore_patterns("__pyc*")
    )

    def after(**files):
        for name, source in files.items():
            (package / f"{name}.py").write_text(source)
        variables = os.environ | {
            "NUMBA_CACHE_DIR": str(tmp_path / "cache"),
            "PYTHONPATH": str(tmp_path),
        }
        output = subprocess.check_output(
            [sys.executable, "-B", "-c", CALL], cwd=tmp_path, env=variables
        )
        return tuple(map(int, output.split()))

    assert after(**FILES) == (11, 0)
    assert after(unrelated="A = 1") == (11, 1)
    assert after(inner=FILES["inner"].replace("10", "20")) == (21, 0)
    assert after(constants="STEP = 2") == (22, 0)
    assert after(middle=FILES["middle"].replace("0", "100")) == (122, 0)
