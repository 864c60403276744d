"""What a statsmodels formula does to a frame's columns, read from its factors' code."""

import ast
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

_CODINGS = {"Treatment", "Sum", "Helmert", "Diff", "Poly"}
_ROW_BY_ROW = {"C", "I", "Q", *_CODINGS}
_PLAIN = (ast.BinOp, ast.BoolOp, ast.UnaryOp, ast.Compare, ast.List, ast.Tuple, ast.keyword)

Change = Literal["nothing", "origin", "origin and unit", "anything"]
"""What working a factor out again from other rows can change."""


@dataclass(frozen=True)
class Factor:
    code: str
    change: Change
    is_category: bool
    column: Any
    """The frame's, if it is that column alone or its levels."""
    coding: ast.AST | None
    """A category's contrasts, if it names any."""
    has_fixed_levels: bool
    """They are not read off the rows, so a level that loses its rows keeps its column."""

    @classmethod
    def of(cls, code: str, is_category: bool, frame: Any, environment: dict[str, Any]) -> "Factor":
        tree: Any = _parsed(code)
        inner, options = tree, {}
        if _called(tree, "C"):
            inner, *others = tree.args
            options = dict(zip(("contrast", "levels"), others, strict=False))
            options |= {str(each.arg).removesuffix("s"): each.value for each in tree.keywords}
        column = _column(inner) if _column(inner) in frame.columns else None
        kind = "" if column is None else frame[column].dtype.name
        is_fixed = kind in ("bool", "category") or isinstance(inner, ast.Compare)
        is_fixed = is_fixed or bool({"level", "levels"} & {*options})
        change = _change(tree, environment)
        return cls(code, change, is_category, column, options.get("contrast"), is_fixed)

    @property
    def _coding_name(self) -> str | None:
        named = getattr(self.coding, "func", self.coding)
        return "Treatment" if self.coding is None else getattr(named, "id", None)

    @property
    def has_known_coding(self) -> bool:
        """Its columns and a constant then span every level's dummy."""
        return self._coding_name in _CODINGS

    def keeps_its_meaning(self, levels: Any) -> bool:
        """Whether each of its coefficients is the same contrast while the rows determine it."""
        if self.has_fixed_levels:
            return True
        call: Any = self.coding
        given = [*getattr(call, "args", ()), *(one.value for one in getattr(call, "keywords", ()))]
        # A reference that is no level is a place among them, and another level may take it.
        return self._coding_name in ("Treatment", "Sum") and all(
            isinstance(each, ast.Constant) and each.value in levels for each in given
        )


@dataclass(frozen=True)
class Term:
    factors: tuple[Factor, ...]
    span: slice
    """Its columns in the design."""

    @property
    def numbers(self) -> set[str]:
        return {each.code for each in self.factors if not each.is_category}

    @property
    def categories(self) -> set[str]:
        return {each.code for each in self.factors if each.is_category}


@dataclass(frozen=True)
class Formula:
    left: str
    text: str
    """The right-hand side."""
    environment: dict[str, Any]
    """The user's own names in it, where patsy has kept them."""
    eval_env: Any
    """Those names as its engine takes them. Before 0.15, statsmodels takes no dictionary."""
    columns: list[Any]
    categories: list[Any]
    """The columns whose levels it works out."""
    outcomes: list[Any]
    """The columns that both sides use, as a target encoding does."""
    terms: list[Term]

    @classmethod
    def of(cls, model: Any) -> "Formula | None":
        text, data = getattr(model, "formula", None), model.data
        spec = getattr(data, "model_spec", None) or getattr(data, "design_info", None)
        if not isinstance(text, str) or spec is None or not hasattr(data.frame, "columns"):
            return None
        frame, (left, _, right) = data.frame, text.partition("~")
        of_outcome = {*map(_column, ast.walk(_parsed(left)))}
        environment: dict[str, Any] = {"np": np}
        eval_env: Any = environment
        if hasattr(spec, "factor_infos"):
            infos = spec.factor_infos
            kinds = {one.name(): info.type for one, info in infos.items()}
            for info in infos.values():
                eval_env = type(info.state["eval_env"])([environment])
                for namespace in reversed(info.state["eval_env"]._namespaces):
                    environment.update(namespace)
            spans = [([one.name() for one in t.factors], at) for t, at in spec.term_slices.items()]
        else:
            encoded = {code: kind.value for code, (kind, _) in spec.encoder_state.items()}
            kinds = {one.expr: encoded.get(one.expr) for one in spec.factors if one.expr != "1"}
            spans = [([one.expr for one in t.factors], at) for t, at in spec.term_slices.items()]
        # Neither engine keeps the names on the left, such as a `log` that came from numpy.
        for name in of_outcome - {*environment, *frame.columns}:
            if isinstance(function := getattr(np, str(name), None), np.ufunc):
                environment[str(name)] = function
        factors = {
            code: Factor.of(code, kind == "categorical", frame, environment)
            for code, kind in kinds.items()
        }
        terms = [Term(tuple(factors[c] for c in codes if c in factors), at) for codes, at in spans]
        nodes = [node for code in factors for node in ast.walk(_parsed(code))]
        used, coded = {*map(_column, nodes)}, {*map(_coded_column, nodes)}
        columns = [name for name in frame.columns if name in used]
        categories = [n for n in columns if n in coded or frame[n].dtype.kind not in "iufb"]
        outcomes = [name for name in columns if name in of_outcome]
        return cls(left.strip(), right, environment, eval_env, columns, categories, outcomes, terms)

    @property
    def factors(self) -> list[Factor]:
        return [*{one.code: one for term in self.terms for one in term.factors}.values()]

    @property
    def stateful(self) -> list[str]:
        """The factors that may depend on other rows than their own, such as `center(x)`."""
        return [each.code for each in self.factors if each.change != "nothing"]

    @property
    def has_stateful_outcome(self) -> bool:
        return not _is_row_by_row(_parsed(self.left), self.environment)


def _change(node: Any, environment: dict[str, Any]) -> Change:
    if _is_row_by_row(node, environment):
        return "nothing"
    node = node.args[0] if _called(node, "I") else node
    # The engines' own transforms are not among the user's names, or else come from their modules.
    name = getattr(getattr(node, "func", None), "id", None)
    home = getattr(environment.get(str(name)), "__module__", "patsy").partition(".")[0]
    if name in ("center", "standardize", "scale") and home in ("patsy", "formulaic") and node.args:
        if not _is_row_by_row(node.args[0], environment):
            return "anything"
        return "origin" if name == "center" else "origin and unit"
    match node:
        case ast.BinOp(left, ast.Sub(), right) if _is_summary(right, ("mean", "median", "min")):
            return "origin" if _is_row_by_row(left, environment) else "anything"
        case ast.BinOp(left, ast.Div(), right) if _is_summary(right, ("std",)):
            return "anything" if _change(left, environment) == "anything" else "origin and unit"
    return "anything"


def _is_summary(node: ast.AST, names: tuple[str, ...]) -> bool:
    """One number for a whole column, as `x.mean()` and `np.mean(x)` are."""
    match node:
        case ast.Call(ast.Attribute(ast.Name("np"), name), [ast.Name()], []):
            return name in names
        case ast.Call(ast.Attribute(ast.Name(), name), [], []):
            return name in names
    return False


def _parsed(code: str) -> ast.AST:
    try:
        return ast.parse(code.strip(), mode="eval").body
    except SyntaxError:
        return ast.Name(code)  # A column's own name, which formulaic takes in backticks.


def _called(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", None) == name and bool(node.args)


def _column(node: Any) -> object:
    return getattr(node.args[0], "value", None) if _called(node, "Q") else getattr(node, "id", None)


def _coded_column(node: Any) -> object:
    return _column(node.args[0]) if _called(node, "C") else None


def _is_row_by_row(node: ast.AST, environment: dict[str, Any]) -> bool:
    if isinstance(
        node, ast.Name | ast.Constant | ast.operator | ast.unaryop | ast.cmpop | ast.Load
    ):
        return not isinstance(node, ast.MatMult)
    if isinstance(node, ast.Call):
        parts: list[ast.AST] = [*node.args, *node.keywords]
        known = getattr(node.func, "id", None) in _ROW_BY_ROW
        known = known or isinstance(_function(node.func, environment), np.ufunc)
    else:
        parts, known = [*ast.iter_child_nodes(node)], isinstance(node, _PLAIN)
    return known and all(_is_row_by_row(part, environment) for part in parts)


def _function(node: ast.AST, environment: dict[str, Any]) -> object:
    if isinstance(node, ast.Attribute):
        return getattr(_function(node.value, environment), node.attr, None)
    return environment.get(getattr(node, "id", ""))
