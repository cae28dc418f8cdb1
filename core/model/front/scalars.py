"""Python's arithmetic on single numbers, with a check wherever Python would raise an error."""

from __future__ import annotations

import math

from jointrank.model.front import calls
from jointrank.model.front.context import Context
from jointrank.model.front.values import Mistake, Refusal, is_numpy
from jointrank.model.library import elementary
from jointrank.model.typed import GREATEST, LEAST, Operand, Var, kind_of, widest

PAST_64_BITS = "a whole number passes 64 bits; use a float, or take a remainder as you go"
_BY_ZERO = "division by zero"
_BASIC = {"+": "add", "-": "sub", "*": "mul"}
_BITWISE = {"&": "and", "|": "or", "^": "xor"}


def real(c: Context, value: Operand) -> Operand:
    return c.convert(value, "float")


def arithmetic(c: Context, op: str, a: Operand, b: Operand, *, in_array: bool = False) -> Operand:
    """Apply a binary operator. `in_array` gives it NumPy's meaning where that differs."""
    kind = widest(kind_of(a), kind_of(b))
    if kind == "bool" and op in _BITWISE:
        return c.emit(_BITWISE[op], a, b)
    if kind == "bool" and (in_array or is_numpy(a, b)) and op != "/":
        if op != "*":
            raise Refusal(
                f"NumPy does not treat two booleans as numbers under {op}; write int(...) around "
                "one of them, or use | and &"
            )
        return c.emit("and", a, b)
    if op == "**":
        return _power(c, a, b, in_array)
    if kind == "float" or op == "/":
        return _of_floats(c, op, real(c, a), real(c, b), in_array)
    return _of_wholes(c, op, c.convert(a, "int"), c.convert(b, "int"))


def _of_floats(c: Context, op: str, a: Operand, b: Operand, in_array: bool) -> Operand:
    if op in _BASIC:
        return c.emit(_BASIC[op], a, b)
    if op == "/":
        if not in_array:
            c.require(c.emit("ne", b, 0.0), _BY_ZERO)
        return c.emit("div", a, b)
    if op in ("//", "%"):
        return calls.library(
            c, elementary.remainder if op == "%" else elementary.floor_divide, a, b
        )
    raise Mistake(f"{op} needs whole numbers or booleans, and one side is a float; use int(...)")


def _of_wholes(c: Context, op: str, a: Operand, b: Operand) -> Operand:
    if op in _BASIC:
        if not c.is_trusted:
            c.require(c.emit(f"{_BASIC[op]}_fits", a, b), PAST_64_BITS)
        return c.emit(_BASIC[op], a, b)
    if op in _BITWISE:
        return c.emit(_BITWISE[op], a, b)
    if op in ("//", "%"):
        c.require(c.emit("ne", b, 0), _BY_ZERO)
        if op == "//":
            c.require(c.emit("or", c.emit("ne", b, -1), c.emit("ne", a, LEAST)), PAST_64_BITS)
        return c.emit("quotient" if op == "//" else "remainder", a, b)
    if op not in ("<<", ">>"):
        raise Mistake(f"{op} needs arrays")
    if c.is_trusted:
        return c.emit("shl" if op == "<<" else "shr", a, b)
    c.require(c.emit("le", 0, b), "a shift's count is negative")
    count = c.emit("min", b, 63)
    if op == ">>":
        return c.emit("shr", a, count)
    shifted = c.emit("shl", a, count)
    is_short = c.emit("or", c.emit("le", b, 63), c.emit("eq", a, 0))
    c.require(c.emit("and", is_short, c.emit("eq", c.emit("shr", shifted, count), a)), PAST_64_BITS)
    return shifted


def _power(c: Context, a: Operand, b: Operand, in_array: bool) -> Operand:
    are_whole = widest(kind_of(a), kind_of(b)) != "float"
    if not isinstance(b, Var) and b in (0, 1, 2, 3, 4):
        base = c.convert(a, "int" if are_whole else "float")
        if b < 2:
            return base if b else c.convert(True, kind_of(base))
        square = arithmetic(c, "*", base, base)
        return square if b == 2 else arithmetic(c, "*", square, base if b == 3 else square)
    if are_whole and not isinstance(a, Var) and not isinstance(b, Var) and b >= 0:
        if (abs(a) > 1 and b > 63) or not LEAST <= a**b <= GREATEST:
            c.fail(PAST_64_BITS)
        return int(a**b)
    if are_whole and (isinstance(b, Var) or b >= 0):
        return calls.prelude(c, "whole_power", c.convert(a, "int"), c.convert(b, "int"))  # type: ignore[no-any-return]
    a, b = real(c, a), real(c, b)
    if in_array:  # NumPy gives NaN for a root of a negative number, and np.where may drop it
        a = c.emit("select", c.emit("eq", c.emit("floor", b), b), a, nan_below(c, a, 0.0))
    if not isinstance(b, Var) and b == 0.5:
        return c.emit("abs", square_root(c, a))
    if not in_array:
        return calls.library(c, elementary.power, a, b)
    is_pole = c.emit("and", c.emit("lt", b, 0.0), c.emit("eq", a, 0.0))
    found = calls.library(c, elementary.power, a, c.emit("select", is_pole, c.emit("neg", b), b))
    return c.emit("select", is_pole, c.emit("div", 1.0, found), found)


def nan_below(c: Context, x: Operand, least: float) -> Operand:
    return c.emit("select", c.emit("lt", x := real(c, x), least), math.nan, x)


def square_root(c: Context, x: Operand) -> Operand:
    x = real(c, x)
    c.require(c.emit("not", c.emit("lt", x, 0.0)), "a negative number has no square root")
    return c.emit("sqrt", x)


def negative(c: Context, x: Operand) -> Operand:
    return c.emit("neg", x) if kind_of(x) == "float" else _of_wholes(c, "-", 0, c.convert(x, "int"))


def inverted(c: Context, x: Operand, *, in_array: bool = False) -> Operand:
    """Return `~x`."""
    if kind_of(x) == "bool":
        if not (in_array or is_numpy(x)):
            raise Refusal("~ makes -1 or -2 of a Python boolean; write `not`")
        return c.emit("not", x)
    return arithmetic(c, "^", x, -1)


def absolute(c: Context, x: Operand) -> Operand:
    if kind_of(x) == "float":
        return c.emit("abs", x)
    return c.emit("max", c.emit("max", c.convert(x, "int"), negative(c, x)), 0)


def compare(c: Context, op: str, a: Operand, b: Operand) -> Operand:
    kind = widest("int", kind_of(a), kind_of(b))
    a, b = c.convert(a, kind), c.convert(b, kind)
    name = {"<": "lt", ">": "lt", "<=": "le", ">=": "le", "==": "eq", "!=": "ne"}[op]
    return c.emit(name, b, a) if op[0] == ">" else c.emit(name, a, b)


def extreme(c: Context, a: Operand, b: Operand, *, greatest: bool, keeps_nan: bool) -> Operand:
    """Return the greater or the lesser. Python's keeps `a` unless `b` is better, even for NaN."""
    kind = widest(kind_of(a), kind_of(b))
    a, b = c.convert(a, kind), c.convert(b, kind)
    if kind == "bool":
        return c.emit("or" if greatest else "and", a, b)
    if kind == "int":
        return c.emit("max" if greatest else "min", a, b)
    is_better = compare(c, ">" if greatest else "<", b, a)
    if keeps_nan:
        is_better = c.emit("or", is_better, c.emit("ne", b, b))
    return c.emit("select", is_better, b, a)


def is_true(c: Context, x: Operand) -> Operand:
    return x if kind_of(x) == "bool" else compare(c, "!=", x, 0)


def to_whole(c: Context, x: Operand, rounding: str | None = None) -> Operand:
    """Convert to a whole number, after `floor` or `rint` or else towards zero."""
    if kind_of(x) != "float":
        return c.convert(x, "int")
    if not c.is_trusted:
        message = (
            "this float is infinite, not a number or past 64 bits, so no whole number holds it"
        )
        c.require(c.emit("lt", c.emit("abs", x), 2.0**63), message)
    return c.emit("truncate", c.emit(rounding, x) if rounding else x)


def ceiling(c: Context, x: Operand) -> Operand:
    return c.emit("neg", c.emit("floor", c.emit("neg", x))) if kind_of(x) == "float" else x


def rounded(c: Context, x: Operand, digits: int, *, as_numpy: bool) -> Operand:
    """Round to decimal places. Python rounds the exact value, and NumPy the scaled double."""
    if kind_of(x) != "float":
        return x if digits >= 0 else to_whole(c, rounded(c, real(c, x), digits, as_numpy=as_numpy))
    scale = float(10 ** abs(digits))
    scaled = c.emit("mul" if digits >= 0 else "div", x, scale)
    whole = c.emit("rint", scaled)
    if not as_numpy:  # scaling may have made a tie of a value that lies to one side of it
        if digits >= 0:
            lost = c.emit("fma", x, scale, c.emit("neg", scaled))
        else:
            lost = c.emit("fma", scaled, -scale, x)
        is_tie = c.emit("eq", c.emit("abs", c.emit("sub", scaled, whole)), 0.5)
        side = c.emit("add", scaled, c.emit("select", c.emit("lt", lost, 0.0), -0.5, 0.5))
        whole = c.emit("select", c.emit("and", is_tie, c.emit("ne", lost, 0.0)), side, whole)
    result = c.emit("div" if digits >= 0 else "mul", whole, scale)
    return c.emit("select", c.emit("lt", c.emit("abs", scaled), 2.0**53), result, x)
