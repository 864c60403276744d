"""Which rows of a case can go bad, and which of them go together."""

from itertools import product

import numpy as np

_MOST_WAYS = 32


def labels_of(case):
    return case.signs if hasattr(case, "signs") else case.labels


def narrowed(case, seed):
    """The case with some of `only`, `from_class` and `by`. Its groups differ in size."""
    rng, labels = np.random.default_rng([seed, 11]), labels_of(case)
    rows = np.column_stack([case.raw if hasattr(case, "raw") else case.rows, labels])
    # A run of equal rows may be given as one, so it shares its groups.
    runs = np.cumsum(np.diff(rows, axis=0, prepend=np.inf).any(axis=1)) - 1
    chances = rng.dirichlet(np.full(max(len(labels) // rng.choice([1, 1, 2]), 3), 4.0))
    case.groups = {
        "site": rng.choice(len(chances), len(labels), p=chances)[runs],
        "vendor": rng.integers(5, size=len(labels))[runs],
    }
    first = rng.integers(len(labels))
    vendors = {*case.groups["vendor"][[first, -1]]}
    fields = {
        "only": {"column": "vendor", "values": sorted(map(str, vendors))},
        "from_class": str(labels[first]),
        "by": "site",
    }
    choices = ["only"], ["from_class"], ["by"], ["by"], ["only", "by"], ["from_class", "by"], fields
    threat = case.request["contamination"]
    threat |= {name: fields[name] for name in choices[rng.integers(len(choices))]}
    if threat["type"] == "insert":
        threat["type"] = "bounded"
    return case


def units_of(case):
    """The rows of each thing that goes bad on its own."""
    threat, labels = case.request["contamination"], labels_of(case)
    suspect = np.ones(len(labels), bool)
    if only := threat.get("only"):
        suspect &= np.isin(case.groups[only["column"]].astype(str), only["values"])
    if "from_class" in threat:
        suspect &= labels.astype(str) == threat["from_class"]
    names = case.groups[threat["by"]] if "by" in threat else np.arange(len(labels))
    return [np.flatnonzero(suspect & (names == name)) for name in np.unique(names[suspect])]


def new_labels(labels, n_classes, rng):
    """Ways in which all these rows can be flipped: every one, or else a sample."""
    ways = n_classes - 1
    if ways ** len(labels) <= _MOST_WAYS:
        steps = np.array([*product(range(ways), repeat=len(labels))])
    else:
        steps = rng.integers(ways, size=(_MOST_WAYS, len(labels)))
    return (labels + 1 + steps) % n_classes


def count_units(case, rows):
    """That these rows make up. None if one is trusted, or if they hold only a part of a group."""
    taken = [unit for unit in units_of(case) if np.isin(unit, rows).all()]
    return len(taken) if sum(map(len, taken)) == len(rows) else None
