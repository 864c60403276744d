import argparse
import sys
import traceback
from collections import Counter

from tests.soundness.classes import draw_classes, refute_classes
from tests.soundness.draw import draw, draw_counted
from tests.soundness.losses import CONVEX
from tests.soundness.product import ask, ask_classes, ask_folded, ask_sparse
from tests.soundness.refits import Refuted
from tests.soundness.refute import refute
from tests.soundness.sparse import draw_sparse


def tried(seed, several, sparse, counts):
    drawing, asking = (draw_sparse, ask_sparse) if sparse else (draw, ask)
    drawing, asking = (draw_counted, ask_folded) if counts else (drawing, asking)
    case = draw_classes(seed) if several else drawing(seed)
    try:
        outcome = refute_classes(case, ask_classes(case)) if several else refute(case, asking(case))
    except Exception as error:
        outcome = "REFUTED" if isinstance(error, Refuted) else "CRASHED"
        print(f"{outcome} at seed {seed}: {case.request}")
        print(traceback.format_exc(limit=-2), flush=True)
    model = case.request["model"]
    question = case.request.get("criterion", {}).get("type", case.request["kind"])
    loss = "convex" if model["loss"] in CONVEX and "rho" not in model else "bounded"
    return question.replace("breakdown", "right angle"), loss, outcome


parser = argparse.ArgumentParser(prog="python -m tests.soundness")
parser.add_argument("count", type=int, help="how many problems to draw")
parser.add_argument("first", type=int, nargs="?", default=0, help="the first one's seed")
parser.add_argument("--classes", action="store_true", help="draw three or four classes")
parser.add_argument("--sparse", action="store_true", help="draw sparse tables")
parser.add_argument("--counts", action="store_true", help="give equal rows as one, with a count")
arguments = parser.parse_args()

outcomes = Counter()
try:
    for seed in range(arguments.first, arguments.first + arguments.count):
        outcomes[tried(seed, arguments.classes, arguments.sparse, arguments.counts)] += 1
except KeyboardInterrupt:
    print(f"Stopped after {outcomes.total()}.")
for (question, loss, outcome), count in sorted(outcomes.items()):
    print(f"{count:5}  {question:<13}{loss:<9}{outcome}")
sys.exit(any(outcome.isupper() for *_, outcome in outcomes))
