"""One problem, from its request to what became of its answer."""

import numpy as np

from tests.soundness.bracket import refute_bracket
from tests.soundness.guarantee import refute_guarantee
from tests.soundness.newton import separated
from tests.soundness.refits import Undecided, located, require, world_of


def refute(case, result):
    """Raises `Refuted` if anything beats the result. Otherwise says how much it claimed."""
    if isinstance(result, str):
        return f"refused: {result}"
    rng = np.random.default_rng(0)
    world = world_of(case, result, rng)
    if not world.penalised and separated(world, world.clean):
        require(result.get("rows_lower", 0) <= 1, "rows that leave no fit are proved safe")
        return "no fit"
    labelled = np.linalg.lstsq(world.design[: world.n], case.signs, rcond=1e-2)[0]
    try:
        fit, _ = located(world, world.clean, result["fit"], [labelled, 3 * labelled], rng)
    except Undecided:
        return "fit not found"
    stated = result["fit"]["objective"]
    require(abs(world.objective(world.clean, fit) - stated) < 1e-5, "the fit's objective is wrong")
    if result["kind"] == "guarantee":
        return refute_guarantee(world, fit, result, rng)
    return refute_bracket(world, fit, result, rng)
