"""Which probes are the leads of training rows, for their own labels."""

from typing import Any, NamedTuple

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.model.sparse import squared_lengths
from breakdown.proof.classes.question import Leads
from breakdown.proof.limits import Probes
from breakdown.proof.question import Question
from breakdown.sparse_rows import as_array

_ALIKE = 1e-11


class Pairs(NamedTuple):
    """No probe comes twice, and no row."""

    places: Ints
    """Among the probes."""
    rows: Ints
    distances: Floats
    """Less its offset, the probe is within this times ‖β‖ of the row's lead.

    It is 0 unless the space turns or lifts the rows.
    """


class TrainingLeads:
    def __init__(self, question: Question) -> None:
        self._leads = question.leads_at(question.space.inputs, question.problem.labels).linear
        sizes = np.sqrt(squared_lengths(self._leads.vectors))
        self._gap = _ALIKE * float(np.median(sizes))
        self._keys = keys_of(self._leads)
        self.twins = self._twins(question.problem.labels)
        """A number for each row. Rows that share one have the same lead under every model."""

    def _twins(self, labels: Ints) -> Ints:
        order, leads = np.argsort(self._keys, kind="stable"), self._leads
        same = np.diff(self._keys[order]) == 0
        one, other = order[:-1][same], order[1:][same]
        apart = abs(leads.vectors[one] - leads.vectors[other]).sum(axis=1)
        apart = apart + leads.outside[one] + leads.outside[other]
        same[same] = (apart == 0) & (labels[one] == labels[other])
        return np.append(0, np.cumsum(~same))[np.argsort(order)]

    @classmethod
    def of(cls, question: Question) -> "TrainingLeads":
        """Every count of bad rows asks for the same."""
        if "training_leads" not in vars(question):
            vars(question)["training_leads"] = cls(question)
        return vars(question)["training_leads"]

    def among(self, probes: Probes) -> Pairs:
        probes, leads = probes.linear, self._leads
        if isinstance(probes, Leads) != isinstance(leads, Leads):
            return Pairs(np.empty(0, int), np.empty(0, int), np.empty(0))
        # Like keys only suggest the pairs. The comparisons below decide.
        places, rows = paired(keys_of(probes), self._keys, self._gap)
        probes, leads = probes[places], leads[rows]
        gaps: Any = probes.vectors - leads.vectors
        alike = as_array(gaps[:, [0]])[:, 0] == 0
        if isinstance(probes, Leads) and isinstance(leads, Leads):
            alike &= probes.plus == leads.plus
        distances = np.sqrt(squared_lengths(gaps)) + probes.outside + leads.outside
        return Pairs(places[alike], rows[alike], distances[alike])


def keys_of(leads: Probes) -> Floats:
    """One blend of each lead's entries, so that equal leads have like keys."""
    vectors = leads.linear.vectors
    keys = vectors @ np.random.default_rng(0).uniform(1, 2, vectors.shape[1])
    return keys + leads.plus * np.pi if isinstance(leads, Leads) else keys


def paired(first: Floats, second: Floats, gap: float) -> tuple[Ints, Ints]:
    """Places in each. Among keys that are within `gap`, the k-th of one goes with the other's."""
    keys = np.concatenate([first, second])
    order, runs = np.argsort(keys), np.empty(len(keys), np.int64)
    runs[order] = np.cumsum(np.diff(keys[order], prepend=-np.inf) > gap)

    def ranked(own: Ints) -> Ints:
        order, codes = np.argsort(own, kind="stable"), own * len(keys)
        codes[order] += np.arange(len(own)) - np.searchsorted(own[order], own[order])
        return codes

    one, other = map(ranked, np.split(runs, [len(first)]))
    _, places, rows = np.intersect1d(one, other, assume_unique=True, return_indices=True)
    return places, rows
