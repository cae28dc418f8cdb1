"""Roll the product of a constant matrix and a vector back into loops.

The compiler writes such a product out, with an `fma` for each entry that is not zero. That suits a
GPU. On a CPU the code outgrows the instruction cache, and the totals outgrow the registers. Here a
few rows at a time loop over their first columns, and each row adds its terms in the same order.
"""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from jointrank.model.typed import Buffer, Operand, Program, Step, Var, walk

_LEAST_TERMS = 128
_ROWS = 3  # whose totals fit in the registers together

_Row = list[Step]


def with_products_rolled(program: Program) -> Program:
    """Return a copy of a program with its long products as loops, and their rows as constants."""
    roller = _Roller(program)
    body = roller.rolled(program.body)
    return dataclasses.replace(program, body=body, constants=bytes(roller.constants))


def _is_term(step: Step) -> bool:
    return step.op == "fma" and isinstance(step.args[0], float) and isinstance(step.args[1], Var)


def _load(buffer: Buffer, index: Operand, steps: list[Step]) -> Var:
    steps.append(Step("load", (index,), result := Var("float"), buffer))
    return result


class _Roller:
    def __init__(self, program: Program) -> None:
        self.constants = bytearray(program.constants)
        self._uses = Counter(arg for step in walk(program.body) for arg in step.args)

    def rolled(self, steps: Sequence[Step]) -> list[Step]:
        found: list[Step] = []
        for are_terms, group in itertools.groupby(steps, _is_term):
            some = list(group)
            if are_terms and len(some) >= _LEAST_TERMS and (rows := self._rows(some)):
                found += self._product(rows)
            else:
                found += map(self._within, some)
        return found

    def _within(self, step: Step) -> Step:
        if not (step.body or step.otherwise):
            return step
        body, otherwise = self.rolled(step.body), self.rolled(step.otherwise)
        return dataclasses.replace(step, body=body, otherwise=otherwise)

    def _rows(self, terms: list[Step]) -> list[_Row] | None:
        """Split the terms into running totals, unless one total depends on another."""
        rows: list[_Row] = []
        results = {term.result for term in terms}
        for term in terms:
            _, element, total = term.args
            if rows and total is rows[-1][-1].result and self._uses[total] == 1:
                rows[-1].append(term)
            elif total in results:
                return None
            else:
                rows.append([term])
            if element in results:
                return None
        return rows

    def _product(self, rows: list[_Row]) -> Iterator[Step]:
        """Store the vector in an array that a loop can index, and then add up the rows."""
        elements = dict.fromkeys(term.args[1] for row in rows for term in row)
        places = {element: place for place, element in enumerate(elements)}
        vector = Buffer("float", len(places))
        for element, place in places.items():
            yield Step("store", (place, element), buffer=vector)
        for first in range(0, len(rows), _ROWS):
            yield from self._tile(rows[first : first + _ROWS], vector, places)

    def _tile(self, rows: list[_Row], vector: Buffer, places: dict[Operand, int]) -> list[Step]:
        """Loop over the columns with which all these rows begin, and write out the others."""
        shared = min(map(len, rows)) - 1  # a row's last term stays, since it defines the result
        for row in rows:
            shared = next((n for n in range(shared) if places[row[n].args[1]] != n), shared)
        column = Var("int")
        column.low, column.high = 0, max(shared - 1, 0)
        before, turn, after = list[Step](), list[Step](), list[Step]()
        element = _load(vector, column, turn)
        for row in rows:
            total, weights = Buffer("float"), self._table([term.args[0] for term in row])
            before.append(Step("store", (0, row[0].args[2]), buffer=total))
            added = Var("float")
            fma = Step("fma", (_load(weights, column, turn), element, _load(total, 0, turn)), added)
            turn += [fma, Step("store", (0, added), buffer=total)]
            so_far = _load(total, 0, after)
            for term in row[shared:]:
                assert term.result
                args = term.args[0], _load(vector, places[term.args[1]], after), so_far
                after.append(Step("fma", args, so_far := term.result))
        return [*before, Step("for", (shared,), column, body=turn), *after]

    def _table(self, weights: list[Operand]) -> Buffer:
        data = np.array(weights, np.float64)
        table = Buffer("float", len(data), data, start=len(self.constants))
        self.constants += data.tobytes()
        return table
