"""Small tables, and the verifying and editing of saved folders."""

import json

import numpy as np

from breakdown.service.cli import main


def clouds(seed, n=80, apart=2.0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    return rng.normal(size=(n, 2)) + apart * y[:, None], y


def verified(capsys, *words):
    """The exit code, and what was printed."""
    code = main(["verify", *map(str, words)])
    printed = capsys.readouterr()
    return code, printed.out + printed.err


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))
