"""Few misclassifications by descent on a sigmoid that is sharpened towards a step."""

from collections.abc import Callable

import numpy as np

from breakdown.arrays import Floats
from breakdown.separation.directions import Sample

POPULATION = 32
STEPS = 300
_FINAL_WIDTH = 1e-3


def sharpened_sigmoid(
    sample: Sample, starts: Floats, rounds: int, rng: np.random.Generator, stop: Callable[[], bool]
) -> Floats:
    """The best direction of every restart. Some begin afresh, others beside the best so far."""
    rows, to_frame = _spread_out(sample)
    weights = (sample.weights / sample.weights.mean()).astype(np.float32)
    pool = _unit(np.linalg.solve(to_frame.T, starts.T).T)
    counts = sample.cuts(pool @ to_frame, strict=True)[0]
    for _ in range(rounds):
        if stop() or counts.min() == 0:
            break
        ranks = (min(len(pool), POPULATION) * rng.random(POPULATION) ** 2).astype(int)
        parents = pool[np.argsort(counts, kind="stable")[ranks]]
        heat = np.exp(rng.uniform(np.log(0.03), np.log(1.5), (POPULATION, 1)))
        thetas = _unit(parents + heat * _unit(rng.normal(size=parents.shape)))
        thetas = _descend(rows, weights, thetas, heat * rng.uniform(0.2, 1, heat.shape), rng)
        found, cut = sample.cuts(thetas @ to_frame, strict=True)
        pool = np.vstack([_unit(np.linalg.solve(to_frame.T, cut.T).T), pool])
        counts = np.concatenate([found, counts])
    return pool[np.argsort(counts, kind="stable")[:POPULATION]] @ to_frame


def _spread_out(sample: Sample) -> tuple[Floats, Floats]:
    """Coordinates in which the rows, scaled to one length, point evenly in all directions.

    Scaling a row changes no count, and it stops heavy tails from steering the descent.
    """
    rows, d = sample.rows, sample.rows.shape[1]
    to_frame = np.eye(d)
    for _ in range(4):
        rows = _unit(rows)
        values, vectors = np.linalg.eigh(rows.T @ rows / len(rows))
        whitening = vectors / np.sqrt(values + 1e-6)
        rows, to_frame = rows @ whitening, whitening.T @ to_frame
    return (_unit(rows) * np.sqrt(d)).astype(np.float32), to_frame


def _descend(
    rows: Floats, weights: Floats, starts: Floats, widths: Floats, rng: np.random.Generator
) -> Floats:
    """Steps with momentum on the sphere, which shrink along with the sigmoid's width."""
    thetas, velocity = starts.astype(np.float32), np.zeros(starts.shape, dtype=np.float32)
    best, fewest = thetas.copy(), np.full(len(thetas), np.inf)
    weighted, across = rows * weights[:, None], np.ascontiguousarray(rows.T)
    shrink = (_FINAL_WIDTH / widths) ** (1 / STEPS)
    pace = np.exp(rng.uniform(np.log(0.03), np.log(0.5), widths.shape))
    for step in range(STEPS):
        width = (widths * shrink**step).astype(np.float32)
        margins = (thetas / width) @ across
        errors = (margins <= 0) @ weights
        improved = errors < fewest
        best[improved], fewest[improved] = thetas[improved], errors[improved]
        # The slope of the sigmoid m/√(1 + m²), whose long tails let far rows still pull.
        np.square(margins, out=margins)
        margins += 1
        pull = (1 / (margins * np.sqrt(margins))) @ weighted
        pull -= thetas * (pull * thetas).sum(axis=1, keepdims=True)
        velocity = 0.9 * velocity + _unit(pull)
        thetas = _unit(thetas + (pace * width).astype(np.float32) * velocity)
    return best.astype(np.float64)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-30)
