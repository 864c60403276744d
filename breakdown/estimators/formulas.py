"""What a statsmodels formula does to a frame's columns, read from the code of its factors."""

import ast
from dataclasses import dataclass
from typing import Any

import numpy as np

_ROW_BY_ROW = {"C", "I", "Q", "Treatment", "Sum", "Helmert", "Diff", "Poly"}
_PLAIN = (ast.BinOp, ast.BoolOp, ast.UnaryOp, ast.Compare, ast.List, ast.Tuple, ast.keyword)


@dataclass(frozen=True)
class Formula:
    """Its right-hand side."""

    text: str
    environment: dict[str, Any]
    """The user's own names in it, where patsy has kept them."""
    columns: list[Any]
    categories: list[Any]
    """The columns whose levels it works out."""
    stateful: list[str]
    """The factors that may depend on other rows than their own, such as `center(x)`."""
    outcomes: list[Any]
    """The columns that both sides use, as a target encoding does."""

    @classmethod
    def of(cls, model: Any) -> "Formula | None":
        text, data = getattr(model, "formula", None), model.data
        spec = getattr(data, "model_spec", None) or getattr(data, "design_info", None)
        if not isinstance(text, str) or spec is None or not hasattr(data.frame, "columns"):
            return None
        environment: dict[str, Any] = {"np": np}
        if hasattr(spec, "factor_infos"):
            codes = [factor.name() for factor in spec.factor_infos]
            for info in spec.factor_infos.values():
                for namespace in reversed(info.state["eval_env"]._namespaces):
                    environment.update(namespace)
        else:
            codes = [factor.expr for factor in spec.factors]
        frame, trees = data.frame, {code: _parsed(code) for code in codes}
        nodes = [node for tree in trees.values() for node in ast.walk(tree)]
        used, coded = {*map(_column, nodes)}, {*map(_coded_column, nodes)}
        columns = [name for name in frame.columns if name in used]
        categories = [n for n in columns if n in coded or frame[n].dtype.kind not in "iufb"]
        stateful = [code for code, tree in trees.items() if not _is_row_by_row(tree, environment)]
        left, _, right = text.partition("~")
        of_outcome = {*map(_column, ast.walk(_parsed(left)))}
        outcomes = [name for name in columns if name in of_outcome]
        return cls(right, environment, columns, categories, stateful, outcomes)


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
