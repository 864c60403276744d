"""A small table whose every name is trouble for a page, a plot or a terminal."""

import csv

import numpy as np

MARKUP = "<img src=x onerror=alert(1)>"
MATHS = "_cost $\\frac{$ 重さ"
LABEL = "</title><b>y</b>"
CLASSES = ("$no$", "<i>yes</i>")
ID_COLUMN = "<u>id</u>"


def row_id(index):
    return f"<s>r{index}</s>"


def write_awkward_table(path, n_rows=60):
    rng = np.random.default_rng(0)
    classes = np.arange(n_rows) % 2
    features = (rng.standard_normal((n_rows, 2)) + 2 * classes[:, None]).round(2)
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = [[row_id(at), *features[at], CLASSES[classes[at]]] for at in range(n_rows)]
        csv.writer(file).writerows([[ID_COLUMN, MARKUP, MATHS, LABEL], *rows])
    return path
