"""Problems for each argument alone. With all of them at work, the strongest hides the others."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

from tests.soundness.classes import refute_classes
from tests.soundness.draw import draw, draw_apart, draw_classes
from tests.soundness.losses import CONVEX
from tests.soundness.product import (
    ask,
    ask_classes,
    ask_regression,
    ask_sparse,
    ask_steps,
    searching_only,
)
from tests.soundness.refute import refute
from tests.soundness.regressions.draw import draw_regression, draw_saturated
from tests.soundness.regressions.refute import refute_regression
from tests.soundness.steps.draw import draw_steps
from tests.soundness.steps.refute import refute_steps
from tests.soundness.units import narrowed


def _convex(request):
    return request["model"]["loss"] in CONVEX and "rho" not in request["model"]


def _penalised(request):
    return request["model"].get("regularization") != 0


def _no_lasso(request):
    return request["model"]["l1_ratio"] == 0


def _free_intercept(request):
    return not {"fit_intercept", "intercept_scaling"} & request["model"].keys()


def _linear(request):
    return request["model"]["kernel"]["type"] == "linear"


def _half_space(request):
    criterion = request.get("criterion", {"type": "sign"})
    return request["kind"] == "breakdown" and criterion["type"] in ("sign", "prediction")


def _is_a_guarantee(request):
    return request["kind"] == "guarantee"


def _counts_rows(request):
    return request["kind"] == "guarantee" or request.get("criterion", {}).get("type") == "metric"


def _has_a_ridge(request):
    return _penalised(request) and request["model"]["l1_ratio"] < 1


def _on_test_rows(seed):
    """Beside the training rows, if the case has none of its own."""
    if (case := draw(seed)).test_rows is not None:
        return case
    return replace(case, test_rows=1.05 * case.rows, test_signs=case.signs)


def _on_training_rows(seed):
    return replace(draw(seed), test_rows=None, test_signs=None)


def _half_space_or_test(request):
    return _half_space(request) or request.get("criterion", {}).get("type") == "significance"


def _multinomial(request):
    return request["model"]["loss"] == "logistic"


def _one_against_the_rest(request):
    return not _multinomial(request)


def _edits(request):
    return request["contamination"]["type"] in ("label_flip", "drop")


def _confined(request):
    """One row that may lie anywhere breaks a model whose loss is convex."""
    return request["contamination"]["type"] != "arbitrary" or not _convex(request)


def _names_suspects(request):
    return bool({"only", "by"} & {*request["contamination"]})


@dataclass(frozen=True)
class Scope:
    """Where the manual says that an argument applies."""

    conditions: list[Callable]
    draw: Callable = draw
    ask: Callable = ask
    refute: Callable = refute
    efforts: tuple[str, ...] = ("quick",)
    """In turn. Some steps are taken only above `quick`. With none, the drawn effort stays."""

    def cases(self, first=0):
        for seed in count(first):
            case = self.draw(seed)
            if all(holds(case.request) for holds in self.conditions):
                if self.efforts:
                    case.request["effort"] = self.efforts[seed % len(self.efforts)]
                yield seed, case

    def with_steps(self):
        """The same kind of model, behind steps that each training works out again."""
        draw = partial(
            draw_steps,
            several=self.ask is ask_classes,
            apart=self.draw is draw_apart,
            is_sparse=self.ask is ask_sparse,
        )
        return replace(self, draw=draw, ask=ask_steps, refute=refute_steps)

    def with_suspects(self):
        """The same problems, in which only some rows can go bad, or whole groups do."""
        if self.ask is ask_regression:
            # Its tables have such groups already.
            return replace(self, conditions=[*self.conditions, _names_suspects])
        return replace(self, draw=lambda seed: narrowed(self.draw(seed), seed))


SEVERAL_CLASSES = draw_classes, ask_classes, refute_classes
REGRESSIONS = Scope([], draw_regression, ask_regression, refute_regression, efforts=())
SCOPES = {
    "refits": Scope([_convex, _edits]),
    "region": Scope([_convex, _confined, _no_lasso], efforts=("quick", "standard")),
    "balls": Scope([_convex, _confined, _penalised, _no_lasso, _linear]),
    "cover": Scope([_confined, _penalised, _free_intercept]),
    "boxes": Scope([_confined, _penalised, _half_space]),
    "plane": Scope(
        [_convex, _confined, _half_space_or_test, _free_intercept], efforts=("quick", "standard")
    ),
    "softmax_region": Scope([_multinomial, _confined], *SEVERAL_CLASSES),
    "pair_gaps": Scope([_multinomial, _confined], draw_apart, ask_classes, refute_classes),
    "sides": Scope([_one_against_the_rest, _confined], *SEVERAL_CLASSES),
    "regret": Scope([_convex, _confined, _penalised, _counts_rows], _on_training_rows),
    "mixes": Scope([_convex, _confined, _has_a_ridge, _is_a_guarantee, _linear], _on_test_rows),
    "hat": replace(REGRESSIONS, efforts=("quick",)),
    "sorting": replace(REGRESSIONS, draw=draw_saturated),
}


def claims_something(outcome):
    return outcome.startswith(("proved", "exact"))


def refute_alone(name, case, scope=None):
    """Raises `Refuted` if anything beats that argument's answer, and else says what it claimed."""
    scope = scope or SCOPES[name]
    with searching_only(name):
        result = scope.ask(case)
    outcome = scope.refute(case, result)
    if claims_something(outcome):
        assert result["methods"] == {name}, f"The proof rests on {result['methods']}."
    return outcome
