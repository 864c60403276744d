"""Which of a formula's terms become fixed effects, and what dropped rows do to the others.

A stand-in keeps the clean rows' columns. Where a level that loses its rows changes the meaning of
a coefficient, as a baseline does, the stand-in's is not identified, and its proof stops by itself.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from breakdown.arrays import Bools, Floats, Ints
from breakdown.data.levels import levels_in
from breakdown.data.spelling import MISSING_LEVEL
from breakdown.estimators.formulas import Factor, Formula, Term
from breakdown.estimators.own_regression import Obstacles
from breakdown.results.obstacles import Obstacle

MANY_LEVELS = 13
FREEZE = "To freeze it, compute such columns before you fit."


@dataclass
class FormulaEffects:
    formula: Formula
    design: Floats
    frame: Any
    used: Bools
    """The frame's rows that lack no value. The others still count towards a category's levels."""

    @cached_property
    def levels(self) -> dict[str, Ints]:
        """Each row's, for each category whose levels can be told."""
        found = {}
        for factor in (each for each in self.formula.factors if each.is_category):
            alone = [term for term in self.formula.terms if term.factors == (factor,)]
            if factor.column is not None:
                found[factor.code] = self.frame[factor.column][self.used].factorize()[0]
            elif alone:
                rows = self.design[:, alone[0].span]
                found[factor.code] = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
        return found

    def named(self, code: str, levels: Ints) -> Any:
        """Each row's level as the frame spells it, or its number if a table would merge two."""
        column = next(each.column for each in self.formula.factors if each.code == code)
        if column is None or not np.array_equal(levels, self.levels[code]):
            return levels
        names = [str(value) for value in self.frame[column][self.used].unique()]
        read = levels_in(pl.Series(names), {"", MISSING_LEVEL})
        is_clear = len(read.names) == len(names) and not read.in_doubt
        return np.array(names, object)[levels] if is_clear else levels

    def absorbed(self, asked: Collection[int]) -> list[Term]:
        """The main effects with many levels, but those that have a column which is `asked` for."""
        found, spans_constant = [], False
        for term in self.formula.terms:
            is_asked = any(term.span.start <= at < term.span.stop for at in asked)
            spans_constant |= not (term.factors or is_asked)
            if is_asked or len(term.factors) != 1 or term.factors[0].change != "nothing":
                continue
            size = self.levels.get(term.factors[0].code, np.zeros(1)).max() + 1
            block = self.design[:, term.span]
            # Contrasts of the user's own may have fewer columns than the levels need.
            if size >= MANY_LEVELS and block.shape[1] >= size - 1 and self._is_coded(term):
                found.append(term)
                spans_constant |= bool((block.sum(axis=1) == 1).all())
        return found if spans_constant else []

    @staticmethod
    def _is_coded(term: Term) -> bool:
        return all(each.has_known_coding for each in term.factors)

    def column_levels(self) -> tuple[list[tuple[str, Ints]], list[Obstacle]]:
        """The levels that take a column out of the design if they lose their rows, as the
        correction for clusters must know. An obstacle stands for those that do something else."""
        counted: list[tuple[str, Ints]] = []
        obstacles: list[Obstacle] = []
        for term in self.formula.terms:
            is_simple = len(term.categories) == 1 and self._is_coded(term)
            is_simple &= term.span.stop > term.span.start
            for factor in term.factors:
                if not factor.is_category or factor.has_fixed_levels:
                    continue
                cure = "To do without it, fit with `use_correction=False`."
                step = f"the correction for clusters, which counts the levels of {factor.code},"
                if not is_simple or factor.code not in self.levels:
                    obstacles.append(Obstacle.of_step(step, cure, self._spare_rows(factor)))
                elif not (lasting := self._lasting(factor)).all():
                    codes = self.levels[factor.code]
                    counted.append((factor.code, np.where(lasting, codes.max() + 1, codes)))
                    if lasting.any():
                        obstacles.append(Obstacle.of_step(step, cure, int(lasting.sum()) - 1))
        return counted, obstacles

    def _lasting(self, factor: Factor) -> Bools:
        """The rows whose level a row with a missing value has too, so that its column stays."""
        if factor.column is None:
            return np.zeros(len(self.design), bool)
        column = self.frame[factor.column]
        return column[self.used].isin(column[~self.used]).to_numpy()

    def _spare_rows(self, factor: Factor) -> int:
        """So many can go and leave every level some."""
        codes = self.levels.get(factor.code)
        return 0 if codes is None else int(np.bincount(codes).min()) - 1

    def obstacles(self, column: int) -> Obstacles:
        """To a proof about the coefficient of this column of the design, under drops."""
        terms, found = self.formula.terms, Obstacles()
        own = next(term for term in terms if term.span.start <= column < term.span.stop)
        for factor in self.formula.factors:
            within, step = [t for t in terms if factor in t.factors], factor.code
            if factor.change != "nothing":
                if factor.change == "anything" or not self._absorbs_a_shift(factor, within, own):
                    found.to_all.append(Obstacle.of_step(step, FREEZE))
                elif factor.change == "origin and unit" and factor in own.factors:
                    found.to_size.append(Obstacle.of_step(f"the unit of {step}", FREEZE))
            elif factor.is_category and not factor.keeps_its_meaning(self._names(factor)):
                is_touched = any(term.numbers == own.numbers for term in within)
                if is_touched or not factor.has_known_coding:
                    cure = "To freeze it, give the column a categorical dtype."
                    spare = self._spare_rows(factor)
                    found.to_all.append(Obstacle.of_step(f"the coding of {step}", cure, spare))
        return found

    def _names(self, factor: Factor) -> list[Any]:
        return [] if factor.column is None else self.frame[factor.column].unique().tolist()

    def _absorbs_a_shift(self, factor: Factor, within: list[Term], own: Term) -> bool:
        """Shifting a factor adds to each of its terms a multiple of that term without it. Nothing
        else changes if the formula has those terms too, and the coefficient is none of theirs."""
        terms = [term for term in self.formula.terms if self._is_coded(term)]
        for term in within:
            rest = term.numbers - {factor.code}
            is_there = any(t.numbers == rest and t.categories >= term.categories for t in terms)
            is_own = own.numbers == rest and (
                # Beside a term of numbers alone, no category's columns are needed to make it up.
                not own.categories
                or bool(term.categories)
                or not any(t.numbers == rest and not t.categories for t in terms)
            )
            if is_own or not is_there:
                return False
        return True
