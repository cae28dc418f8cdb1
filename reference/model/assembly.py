"""Write the instructions of one LLVM function whose values are scalars or vectors of lanes."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

from jointrank.model.typed import LEAST, Step, bounds_of, cell_type

_LLVM_TYPES = {"bool": "i1", "u8": "i8", "i32": "i32", "u32": "i32", "i64": "i64", "f64": "double"}
_BITS = {"bool": 1, "u8": 8, "i32": 32, "u32": 32, "i64": 64}
_OF_FLOATS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv"}
_FLOAT_TESTS = {"lt": "olt", "le": "ole", "eq": "oeq", "ne": "une"}
_INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "floor": "floor", "rint": "rint", "fma": "fma"}


class Value(NamedTuple):
    """A constant or a register. One that is the same in every lane is kept as a scalar."""

    text: str
    type: str
    varies: bool = False


class Assembly:
    """`declarations` gathers the intrinsics that a module's functions call."""

    def __init__(self, lanes: int, declarations: set[str]) -> None:
        self.lanes, self._declarations = lanes, declarations
        self.entry: list[str] = []
        self.lines: list[str] = []
        self._names = 0

    def another(self) -> "Assembly":
        """Begin another function of the same module."""
        return Assembly(self.lanes, self._declarations)

    def definition(
        self, name: str, pointers: str, parameters: Iterable[Value], result: Value | None = None
    ) -> list[str]:
        """Return these instructions as a function that is never inlined."""
        returns = self.llvm_type(result.type, result.varies) if result else "void"
        given = ", ".join([pointers, *map(self.typed, parameters)])
        last = f"ret {returns} {result.text if result else ''}"
        return [
            f"define internal {returns} {name}({given}) #1 {{",
            *self.entry,
            *self.lines,
            last,
            "}",
        ]

    def name(self) -> str:
        self._names += 1
        return f"%n{self._names}"

    def llvm_type(self, kind: str, varies: bool) -> str:
        scalar = _LLVM_TYPES.get(kind, kind)
        return f"<{self.lanes} x {scalar}>" if varies else scalar

    def typed(self, value: Value) -> str:
        return f"{self.llvm_type(value.type, value.varies)} {value.text}"

    def put(self, instruction: str, kind: str, varies: bool = False) -> Value:
        name = self.name()
        self.lines.append(f"{name} = {instruction}")
        return Value(name, kind, varies)

    def constant(self, number: float, kind: str) -> Value:
        if kind == "f64":
            return Value("0x" + struct.pack(">d", number).hex(), kind)
        half = 1 << _BITS[kind] - 1
        return Value(str((int(number) + half) % (2 * half) - half), kind)

    def spread(self, value: Value) -> Value:
        """Return the value as a vector."""
        if value.varies:
            return value
        if not value.text.startswith("%"):
            return Value(f"splat ({self.typed(value)})", value.type, True)
        vector, places = self.llvm_type(value.type, True), self.llvm_type("i32", True)
        first = self.put(
            f"insertelement {vector} poison, {self.typed(value)}, i32 0", value.type, True
        )
        every = f"shufflevector {self.typed(first)}, {vector} poison, {places} zeroinitializer"
        return self.put(every, value.type, True)

    def alike(self, *values: Value) -> list[Value]:
        return list(map(self.spread, values) if any(each.varies for each in values) else values)

    def convert(self, how: str, value: Value, kind: str) -> Value:
        target = self.llvm_type(kind, value.varies)
        return self.put(f"{how} {self.typed(value)} to {target}", kind, value.varies)

    def resized(self, value: Value, kind: str) -> Value:
        """Return a whole number in another width."""
        if value.type == kind or _LLVM_TYPES[value.type] == _LLVM_TYPES[kind]:
            return value._replace(type=kind)
        if _BITS[kind] < _BITS[value.type]:
            return self.convert("trunc", value, kind)
        return self.convert("sext" if value.type == "i32" else "zext", value, kind)

    def binary(self, op: str, a: Value, b: Value | float) -> Value:
        a, b = self.alike(a, b if isinstance(b, Value) else self.constant(b, a.type))
        return self.put(
            f"{op} {self.typed(a)}, {b.text}", "bool" if "cmp" in op else a.type, a.varies
        )

    def negated(self, condition: Value) -> Value:
        return self.binary("xor", condition, 1)

    def has_bits(self, number: Value, bits: int) -> Value:
        """Say whether any of these bits is set."""
        return self.binary("icmp ne", self.binary("and", number, bits), 0)

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        a, b = self.alike(a, b, condition)[:2]
        return self.put(f"select {', '.join(map(self.typed, (condition, a, b)))}", a.type, a.varies)

    def suffix(self, value: Value) -> str:
        scalar = "f64" if value.type == "f64" else _LLVM_TYPES[value.type]
        return f"v{self.lanes}{scalar}" if value.varies else scalar

    def call(self, function: str, result: str, *args: Value) -> str:
        """Return a call of an intrinsic, which is declared as well."""
        types = ", ".join(self.llvm_type(each.type, each.varies) for each in args)
        self._declarations.add(f"declare {result} @llvm.{function}({types})")
        return f"call {result} @llvm.{function}({', '.join(map(self.typed, args))})"

    def intrinsic(self, function: str, *given: Value) -> Value:
        args = self.alike(*given)
        kind, varies = args[0].type, args[0].varies
        name, result = f"{function}.{self.suffix(args[0])}", self.llvm_type(kind, varies)
        return self.put(self.call(name, result, *args), kind, varies)

    def reduced(self, op: str, vector: Value) -> Value:
        name = f"vector.reduce.{op}.{self.suffix(vector)}"
        return self.put(self.call(name, _LLVM_TYPES[vector.type], vector), vector.type)

    def address(self, base: str, offset: Value | int, size: int = 1) -> Value:
        """Return `base + offset * size`."""
        index = (
            self.resized(offset, "i64") if isinstance(offset, Value) else Value(str(offset), "i64")
        )
        return self.put(
            f"getelementptr [{size} x i8], ptr {base}, {self.typed(index)}", "ptr", index.varies
        )

    def variable(self, kind: str, varies: bool = True) -> Value:
        """Return the address of a new variable that begins at zero, with the type of its value."""
        name, held = self.name(), self.llvm_type(kind, varies)
        self.entry += [f"{name} = alloca {held}", f"store {held} zeroinitializer, ptr {name}"]
        return Value(name, kind, varies)

    def read(self, at: Value) -> Value:
        held = self.llvm_type(at.type, at.varies)
        return self.put(f"load {held}, ptr {at.text}, align 1", at.type, at.varies)

    def write(self, at: Value, value: Value) -> None:
        held = self.spread(value) if at.varies else value
        self.lines.append(f"store {self.typed(held)}, ptr {at.text}, align 1")

    def jump(self, target: str) -> None:
        self.lines.append(f"br label {target}")

    def begin(self, label: str) -> None:
        self.lines.append(f"{label[1:]}:")

    def branch(self, condition: Value, otherwise: str, is_rare: bool = False) -> None:
        """Go on here if the condition holds."""
        here, weights = self.name(), ", !prof !0" if is_rare else ""
        self.lines.append(f"br i1 {condition.text}, label {here}, label {otherwise}{weights}")
        self.begin(here)

    def operation(self, step: Step, args: list[Value], kind: str) -> Value:
        """Apply one of the core's operations to arguments that have the working type `kind`."""
        assert step.result
        op, a = step.op, args[0]
        if op == "select":
            return self.select(*args)
        if op == "not":
            return self.negated(a)
        if kind == "f64":
            return self._of_floats(op, args)
        sign = "u" if kind == "u32" else "s"
        if op in ("lt", "le", "eq", "ne", "within"):
            test = {"lt": f"{sign}lt", "le": f"{sign}le", "within": "ult"}.get(op, op)
            return self.binary(f"icmp {test}", *args)
        if op in ("shl", "shr"):
            how = "shl" if op == "shl" else "lshr" if sign == "u" else "ashr"
            return self.binary(how, a, self.binary("and", args[1], _BITS[kind] - 1))
        if op in ("min", "max"):
            return self.intrinsic(sign + op, *args)
        if op in ("quotient", "remainder"):
            return self._divided(step, *args)
        if op.endswith("_fits"):
            a, b = self.alike(*args)
            pair = f"{{{self.llvm_type('i64', a.varies)}, {self.llvm_type('bool', a.varies)}}}"
            both = self.put(
                self.call(f"s{op[:3]}.with.overflow.{self.suffix(a)}", pair, a, b), pair
            )
            return self.negated(self.put(f"extractvalue {pair} {both.text}, 1", "bool", a.varies))
        if op == "float":
            return self.convert(f"{sign}itofp", a, "f64")
        if op == "bits_float":
            return self.convert("bitcast", a, "f64")
        if op == "neg":
            return self.binary("sub", self.constant(0, cell_type(step.result)), a)
        return self.binary(op, *args)

    def _of_floats(self, op: str, args: list[Value]) -> Value:
        a = args[0]
        if op in _OF_FLOATS:
            return self.binary(_OF_FLOATS[op], *args)
        if op in _FLOAT_TESTS:
            return self.binary(f"fcmp {_FLOAT_TESTS[op]}", *args)
        if op in _INTRINSICS:
            return self.intrinsic(_INTRINSICS[op], *args)
        if op == "neg":
            return self.put(f"fneg {self.typed(a)}", "f64", a.varies)
        whole = self.convert("bitcast" if op == "float_bits" else "fptosi", a, "i64")
        return self.put(f"freeze {self.typed(whole)}", "i64", a.varies)

    def _divided(self, step: Step, a: Value, b: Value) -> Value:
        """Divide as Python does. A lane that is off may hold anything, and must not trap."""
        is_quotient, (low, high) = step.op == "quotient", bounds_of(step.args[1])
        is_plain = bounds_of(step.args[0])[0] >= 0 and low >= 0
        divisor = b
        if low != high or low in (0, -1):
            traps = self.binary("icmp eq", b, 0)
            if not is_plain:
                is_least = self.binary("icmp eq", a, LEAST >> 64 - _BITS[a.type])
                traps = self.binary(
                    "or", traps, self.binary("and", is_least, self.binary("icmp eq", b, -1))
                )
            divisor = self.select(traps, self.constant(1, b.type), b)
        if is_plain:
            return self.binary("udiv" if is_quotient else "urem", a, divisor)
        rest = self.binary("srem", a, divisor)
        signs_differ = self.binary("icmp slt", self.binary("xor", rest, divisor), 0)
        is_over = self.binary("and", signs_differ, self.binary("icmp ne", rest, 0))
        if is_quotient:
            return self.binary(
                "sub", self.binary("sdiv", a, divisor), self.resized(is_over, a.type)
            )
        return self.select(is_over, self.binary("add", rest, divisor), rest)
