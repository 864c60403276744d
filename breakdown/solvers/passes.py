"""The two passes over the table. Each takes four rows at once, as one is too short to vectorise."""

from breakdown.arrays import Floats
from breakdown.compiling import compiled

# Sums may be reordered, which lets them vectorise; infinities keep their meaning.
REORDER = {"reassoc", "contract"}


@compiled(fastmath=REORDER)
def fill_margins(features: Floats, signs: Floats, theta: Floats, out: Floats) -> None:
    n, columns = features.shape
    for block in range(n // 4):
        i = 4 * block
        first = second = third = fourth = 0.0
        for j in range(columns):
            first += features[i, j] * theta[j + 1]
            second += features[i + 1, j] * theta[j + 1]
            third += features[i + 2, j] * theta[j + 1]
            fourth += features[i + 3, j] * theta[j + 1]
        out[i], out[i + 1], out[i + 2], out[i + 3] = first, second, third, fourth
    for i in range(n - n % 4, n):
        score = 0.0
        for j in range(columns):
            score += features[i, j] * theta[j + 1]
        out[i] = score
    intercept = theta[0]
    for i in range(n):
        out[i] = signs[i] * (intercept + out[i])


@compiled(fastmath=REORDER)
def add_pulls(
    features: Floats, signs: Floats, weights: Floats, slopes: Floats, out: Floats
) -> None:
    """Adds Σ signᵢ·weightᵢ·slopeᵢ·(1, featuresᵢ)."""
    n, columns = features.shape
    total = 0.0
    for block in range(n // 4):
        i = 4 * block
        first = signs[i] * weights[i] * slopes[i]
        second = signs[i + 1] * weights[i + 1] * slopes[i + 1]
        third = signs[i + 2] * weights[i + 2] * slopes[i + 2]
        fourth = signs[i + 3] * weights[i + 3] * slopes[i + 3]
        if abs(first) + abs(second) + abs(third) + abs(fourth) != 0.0:
            total += first + second + third + fourth
            for j in range(columns):
                out[j + 1] += (
                    first * features[i, j]
                    + second * features[i + 1, j]
                    + third * features[i + 2, j]
                    + fourth * features[i + 3, j]
                )
    for i in range(n - n % 4, n):
        pull = signs[i] * weights[i] * slopes[i]
        total += pull
        for j in range(columns):
            out[j + 1] += pull * features[i, j]
    out[0] += total
