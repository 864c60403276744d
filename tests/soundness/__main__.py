import argparse
import sys
import traceback
from collections import Counter
from functools import partial
from itertools import islice

from tests.soundness.alone import REGRESSIONS, SCOPES, SEVERAL_CLASSES, Scope, refute_alone
from tests.soundness.draw import draw_counted, draw_sparse
from tests.soundness.losses import CONVEX
from tests.soundness.product import ask_folded, ask_sparse
from tests.soundness.refits import Refuted

TABLES = {
    "plain": Scope([], efforts=()),
    "classes": Scope([], *SEVERAL_CLASSES),
    "sparse": Scope([], draw_sparse, ask_sparse),
    "counts": Scope([], draw_counted, ask_folded, efforts=()),
    "regressions": REGRESSIONS,
}


def with_every_argument(scope, case):
    return scope.refute(case, scope.ask(case))


def tried(seed, case, refute):
    try:
        outcome = refute(case)
    except Exception as error:
        outcome = "REFUTED" if isinstance(error, Refuted) else "CRASHED"
        print(f"{outcome} at seed {seed}: {case.request}")
        print(traceback.format_exc(limit=-2), flush=True)
    model = case.request["model"]
    question = case.request.get("criterion", {}).get("type", case.request["kind"])
    loss = "convex" if model["loss"] in CONVEX and "rho" not in model else "bounded"
    loss = model["loss"] if hasattr(case, "is_number") else loss
    return question.replace("breakdown", "right angle"), loss, outcome


parser = argparse.ArgumentParser(prog="python -m tests.soundness")
parser.add_argument("count", type=int, help="how many problems to draw")
parser.add_argument("first", type=int, nargs="?", default=0, help="the first one's seed")
choice = parser.add_mutually_exclusive_group()
for name, meaning in [
    ("classes", "draw three or four classes"),
    ("sparse", "draw sparse tables"),
    ("regressions", "draw regressions, and refit them in statsmodels"),
    ("counts", "give equal rows as one, with a count"),
]:
    choice.add_argument(f"--{name}", dest="table", action="store_const", const=name, help=meaning)
parser.add_argument("--only", choices=SCOPES, help="use this argument alone, where it applies")
parser.add_argument("--steps", action="store_true", help="train scalers and the like again too")
parser.add_argument("--suspects", action="store_true", help="trust some rows, or group them")
arguments = parser.parse_args()
if arguments.steps and arguments.table == "counts":
    parser.error("no problem with steps has counts")
if arguments.only and arguments.table not in (None, "regressions"):
    parser.error("an argument has its own problems")

scope = TABLES[arguments.table] if arguments.table else SCOPES.get(arguments.only, TABLES["plain"])
if scope.ask is REGRESSIONS.ask and (arguments.steps or arguments.suspects):
    parser.error("regressions draw their own steps and suspects")
scope = scope.with_steps() if arguments.steps else scope
scope = scope.with_suspects() if arguments.suspects else scope
if arguments.only:
    refute = partial(refute_alone, arguments.only, scope=scope)
else:
    refute = partial(with_every_argument, scope)
outcomes = Counter()
try:
    for seed, case in islice(scope.cases(arguments.first), arguments.count):
        outcomes[tried(seed, case, refute)] += 1
except KeyboardInterrupt:
    print(f"Stopped after {outcomes.total()}.")
for (question, loss, outcome), count in sorted(outcomes.items()):
    print(f"{count:5}  {question:<13}{loss:<15}{outcome}")
sys.exit(any(outcome.isupper() for *_, outcome in outcomes))
