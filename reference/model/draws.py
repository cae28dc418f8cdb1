"""Philox for every lane at once, and the words that each lane keeps in stock.

Lanes that branch apart use up their words at different rates. So each keeps up to two blocks, and
when any lane has none left, every lane that has room takes a new block.
"""

from jointrank.model.library.primitives import float_bits
from jointrank.reference.model.assembly import Assembly, Value

_STOCK = 8
_TAIL, _FINER = 1 << 12, 1 << 16  # this many words at each end are refined, by the word so numbered
_DRAWN, _MADE = _STOCK, _STOCK + 1  # after the words, which lie at their numbers modulo `_STOCK`
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)

STOCK_VECTORS = _STOCK + 2


def _field(code: Assembly, place: int) -> Value:
    return code.address("%stock", place, 4 * code.lanes)._replace(type="u32", varies=True)


def _philox(code: Assembly, *counter: Value) -> list[Value]:
    a, b, c, d = (code.spread(code.resized(each, "i64")) for each in counter)
    for number in range(10):
        keys = [code.address("%keys", 2 * number + half, 4)._replace(type="u32") for half in (0, 1)]
        k0, k1 = (code.resized(code.read(key), "i64") for key in keys)
        p, q = (
            code.binary("mul", code.binary("and", each, 0xFFFFFFFF), by)
            for each, by in zip((a, c), _MULTIPLIERS, strict=True)
        )
        a = code.binary("xor", code.binary("xor", code.binary("lshr", q, 32), b), k0)
        c = code.binary("xor", code.binary("xor", code.binary("lshr", p, 32), d), k1)
        b, d = q, p
    return [code.resized(each, "u32") for each in (a, b, c, d)]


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


def functions(lanes: int, declarations: set[str]) -> list[str]:
    """Return the definitions of `@restock`, `@draw` and `@word`."""
    path, zero = Value("%path", "u32", True), Value("0", "u32")
    code = Assembly(lanes, declarations)
    words, made = code.llvm_type("u32", True), code.read(_field(code, _MADE))
    has_room = code.binary("icmp ule", code.binary("sub", made, code.read(_field(code, _DRAWN))), 4)
    is_upper = _has_bit(code, made, 4)
    takes = [code.binary("and", has_room, half) for half in (code.negated(is_upper), is_upper)]
    for place, word in enumerate(_philox(code, path, code.binary("lshr", made, 2), zero, zero)):
        for half, is_taken in enumerate(takes):
            at = _field(code, 4 * half + place)
            code.write(at, code.select(is_taken, word, code.read(at)))
    code.write(_field(code, _MADE), code.select(has_room, code.binary("add", made, 4), made))
    restock = [
        f"define internal void @restock(ptr noalias %stock, ptr %keys, {words} %path) #1 {{",
        *code.lines,
        "ret void\n}",
    ]
    code = Assembly(lanes, declarations)
    later = code.binary("sub", Value("%k", "u32", True), 1)
    block = _philox(
        code, path, Value("%n", "u32", True), Value("1", "u32"), code.binary("lshr", later, 2)
    )
    result = _chosen(code, block, later)
    apart = Assembly(lanes, declarations)
    unit = draw(apart, mask := Value("%mask", "bool", True), path)
    given = f"ptr noalias %stock, ptr %keys, {apart.typed(mask)}, {apart.typed(path)}"
    return [
        *restock,
        f"define internal {apart.llvm_type('f64', True)} @draw({given}) #1 {{",
        *(*apart.entry, *apart.lines, f"ret {apart.typed(unit)}\n}}"),
        f"define internal {words} @word(ptr %keys, {words} %path, {words} %n, {words} %k) #1 {{",
        *code.lines,
        f"ret {code.typed(result)}\n}}",
    ]


def start(code: Assembly) -> None:
    for place in (_DRAWN, _MADE):
        code.write(_field(code, place), Value("0", "u32"))


def drawn(code: Assembly) -> Value:
    return code.read(_field(code, _DRAWN))


def draw(code: Assembly, mask: Value, path: Value) -> Value:
    number, ready = drawn(code), code.name()
    lacks = code.binary("and", mask, code.binary("icmp eq", number, code.read(_field(code, _MADE))))
    code.branch(code.reduced("or", lacks), ready)
    code.lines.append(f"call void @restock(ptr %stock, ptr %keys, {code.typed(path)})")
    code.jump(ready)
    code.begin(ready)
    code.write(_field(code, _DRAWN), code.binary("add", number, code.resized(mask, "u32")))
    bits = _chosen(code, [code.read(_field(code, place)) for place in range(_STOCK)], number)
    return _unit(code, mask, path, number, bits)


def draw_apart(code: Assembly, mask: Value, path: Value) -> Value:
    """Draw by a call, which is quicker to compile where a model has many draws."""
    given = f"ptr %stock, ptr %keys, {code.typed(mask)}, {code.typed(path)}"
    return code.put(f"call {code.llvm_type('f64', True)} @draw({given})", "f64", True)


def _unit(code: Assembly, mask: Value, path: Value, number: Value, bits: Value) -> Value:
    """Turn a value's first word into its uniform value, as the library's `unit` does."""

    def centred(fraction: Value, width: int) -> Value:
        """Return `(fraction + 1/2) / 2 ** width`, by writing it into the bits of a double."""
        base = 2.0 ** (52 - width)
        whole = code.convert("bitcast", code.binary("or", fraction, float_bits(base)), "f64")
        return code.binary("fsub", whole, base - 2.0 ** -(width + 1))

    unit, wide, ready = code.variable("f64"), code.resized(bits, "i64"), code.name()
    code.write(unit, centred(wide, 32))
    is_far = code.binary("icmp ult", code.binary("add", bits, _TAIL), 2 * _TAIL)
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
