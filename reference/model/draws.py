"""Philox for every lane at once, and the two ways in which lanes keep its words in stock."""

from typing import ClassVar

from jointrank.model.library.primitives import float_bits
from jointrank.reference.model.assembly import Assembly, Value

_BLOCK = 4  # words
_TAIL, _FINER = 1 << 12, 1 << 16  # this many words at each end are refined, by the word so numbered
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_LOW_WORD = 0xFFFFFFFF
_ZERO, _PATH = Value("0", "u32"), Value("%path", "u32", True)


def _philox(code: Assembly, *counter: Value) -> list[Value]:
    """Return a block's words, each in the low half of 64 bits whose high half is arbitrary."""
    a, b, c, d = (code.resized(each, "i64") for each in counter)
    for number in range(10):
        keys = [code.address("%keys", 2 * number + half, 4)._replace(type="u32") for half in (0, 1)]
        k0, k1 = (code.resized(code.read(key), "i64") for key in keys)
        p, q = (
            code.binary("mul", code.binary("and", each, _LOW_WORD), by)
            for each, by in zip((a, c), _MULTIPLIERS, strict=True)
        )
        a = code.binary("xor", code.binary("xor", code.binary("lshr", q, 32), b), k0)
        c = code.binary("xor", code.binary("xor", code.binary("lshr", p, 32), d), k1)
        b, d = q, p
    return [a, b, c, d]


def _has_bit(code: Assembly, number: Value, bit: int) -> Value:
    return code.binary("icmp ne", code.binary("and", number, bit), 0)


def _chosen(code: Assembly, words: list[Value], number: Value) -> Value:
    """Return each lane's `words[number % len(words)]`."""
    bit = 1
    while len(words) > 1:
        is_odd = _has_bit(code, number, bit)
        pairs = zip(words[::2], words[1::2], strict=True)
        words, bit = [code.select(is_odd, odd, even) for even, odd in pairs], 2 * bit
    return words[0]


def _unit(code: Assembly, mask: Value, path: Value, number: Value, bits: Value) -> Value:
    """Turn a value's first word into its uniform value, as the library's `unit` does."""

    def centred(fraction: Value, width: int) -> Value:
        """Return `(fraction + 1/2) / 2 ** width`, by writing it into the bits of a double."""
        base = 2.0 ** (52 - width)
        whole = code.convert("bitcast", code.binary("or", fraction, float_bits(base)), "f64")
        return code.binary("fsub", whole, base - 2.0 ** -(width + 1))

    unit, ready = code.variable("f64"), code.name()
    wide = code.binary("and", code.resized(bits, "i64"), _LOW_WORD)
    code.write(unit, centred(wide, 32))
    is_far = code.negated(_has_bit(code, code.binary("add", bits, _TAIL), 2**32 - 2 * _TAIL))
    code.branch(code.reduced("or", code.binary("and", mask, is_far)), ready, is_rare=True)
    more = code.resized(word(code, path, number, code.constant(_FINER, "u32")), "i64")
    finer = code.binary("or", code.binary("shl", wide, 20), code.binary("lshr", more, 12))
    code.write(unit, code.select(is_far, centred(finer, 52), code.read(unit)))
    code.jump(ready)
    code.begin(ready)
    return code.read(unit)


def word(code: Assembly, path: Value, number: Value, k: Value) -> Value:
    args = ", ".join(code.typed(code.spread(each)) for each in (path, number, k))
    return code.put(f"call {code.llvm_type('u32', True)} @word(ptr %keys, {args})", "u32", True)


def _function(code: Assembly, name: str, parameters: str, result: Value | None = None) -> list[str]:
    returns = code.llvm_type(result.type, True) if result else "void"
    return [
        f"define internal {returns} @{name}({parameters}) #1 {{",
        *(*code.entry, *code.lines, f"ret {code.typed(result) if result else 'void'}\n}}"),
    ]


def word_function(code: Assembly) -> list[str]:
    number, k = Value("%n", "u32", True), Value("%k", "u32", True)
    later = code.binary("sub", k, 1)
    block = _philox(code, _PATH, number, Value("1", "u32"), code.binary("lshr", later, 2))
    result = _chosen(code, [code.resized(each, "u32") for each in block], later)
    return _function(code, "word", ", ".join(["ptr %keys", *map(code.typed, (_PATH, number, k))]), result)


def _restock_if(code: Assembly, condition: Value, *args: Value) -> None:
    ready = code.name()
    code.branch(condition, ready)
    code.lines.append(f"call void @restock(ptr %stock, ptr %keys, {', '.join(map(code.typed, args))})")
    code.jump(ready)
    code.begin(ready)


class InStep:
    """The lanes have all drawn equally often, so they share one count and one block of values."""

    def __init__(self, code: Assembly, path: Value) -> None:
        self._code, self._path = code, path
        self._drawn = code.variable("u32", False)
        code.entry.append(f"%stock = alloca {code.llvm_type('f64', True)}, i32 {_BLOCK}")
        code.write(self._drawn, _ZERO)

    def drawn(self) -> Value:
        return self._code.read(self._drawn)

    def draw(self, mask: Value) -> Value:
        code, number = self._code, self.drawn()
        place = code.binary("and", number, _BLOCK - 1)
        _restock_if(code, code.binary("icmp eq", place, 0), self._path, number)
        code.write(self._drawn, code.binary("add", number, 1))
        return code.read(self._value(code, place))

    @staticmethod
    def _value(code: Assembly, place: Value | int) -> Value:
        return code.address("%stock", place, 8 * code.lanes)._replace(type="f64", varies=True)

    def functions(self, declarations: set[str]) -> list[str]:
        code, first = Assembly(self._code.lanes, declarations), Value("%first", "u32")
        block = _philox(code, _PATH, code.binary("lshr", first, 2), _ZERO, _ZERO)
        for place, bits in enumerate(block):
            number = code.binary("add", first, place)
            unit = _unit(code, Value("true", "bool"), _PATH, number, bits)
            code.write(self._value(code, place), unit)
        given = f"ptr noalias %stock, ptr %keys, {code.typed(_PATH)}, {code.typed(first)}"
        return _function(code, "restock", given)


_STOCK = 8
_DRAWN, _MADE = _STOCK, _STOCK + 1  # after the words, which lie at their numbers modulo `_STOCK`


def _field(code: Assembly, place: int) -> Value:
    return code.address("%stock", place, 4 * code.lanes)._replace(type="u32", varies=True)


class Apart:
    """Lanes that branch apart use up their words at different rates.

    So each keeps up to two blocks, and when any lane has none left, every lane that has room takes
    a new block.
    """

    def __init__(self, code: Assembly, path: Value, by_call: bool) -> None:
        self._code, self._path, self._by_call = code, path, by_call
        code.entry.append(f"%stock = alloca {code.llvm_type('u32', True)}, i32 {_STOCK + 2}")
        for place in (_DRAWN, _MADE):
            code.write(_field(code, place), _ZERO)

    def drawn(self) -> Value:
        return self._code.read(_field(self._code, _DRAWN))

    def draw(self, mask: Value) -> Value:
        code = self._code
        if not self._by_call:
            return self._draw(code, mask, self._path)
        given = f"ptr %stock, ptr %keys, {code.typed(mask)}, {code.typed(self._path)}"
        return code.put(f"call {code.llvm_type('f64', True)} @draw({given})", "f64", True)

    @staticmethod
    def _draw(code: Assembly, mask: Value, path: Value) -> Value:
        number = code.read(_field(code, _DRAWN))
        lacks = code.binary("and", mask, code.binary("icmp eq", number, code.read(_field(code, _MADE))))
        _restock_if(code, code.reduced("or", lacks), path)
        code.write(_field(code, _DRAWN), code.binary("add", number, code.resized(mask, "u32")))
        bits = _chosen(code, [code.read(_field(code, place)) for place in range(_STOCK)], number)
        return _unit(code, mask, path, number, bits)

    def functions(self, declarations: set[str]) -> list[str]:
        code = Assembly(self._code.lanes, declarations)
        made = code.read(_field(code, _MADE))
        has_room = code.binary("icmp ule", code.binary("sub", made, code.read(_field(code, _DRAWN))), 4)
        is_upper = _has_bit(code, made, 4)
        takes = [code.binary("and", has_room, half) for half in (code.negated(is_upper), is_upper)]
        for place, word in enumerate(_philox(code, _PATH, code.binary("lshr", made, 2), _ZERO, _ZERO)):
            for half, is_taken in enumerate(takes):
                at = _field(code, 4 * half + place)
                code.write(at, code.select(is_taken, code.resized(word, "u32"), code.read(at)))
        code.write(_field(code, _MADE), code.select(has_room, code.binary("add", made, 4), made))
        lines = _function(code, "restock", f"ptr noalias %stock, ptr %keys, {code.typed(_PATH)}")
        if self._by_call:
            code, mask = Assembly(code.lanes, declarations), Value("%mask", "bool", True)
            given = f"ptr noalias %stock, ptr %keys, {code.typed(mask)}, {code.typed(_PATH)}"
            lines += _function(code, "draw", given, self._draw(code, mask, _PATH))
        return lines
