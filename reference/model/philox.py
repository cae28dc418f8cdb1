"""Print Philox for every lane at once, and turn its words into uniform values."""

from typing import NamedTuple

from jointrank.model.library.primitives import float_bits
from jointrank.reference.model.assembly import Assembly, Value

PATH = Value("%path", "u32", True)
"""The parameter that has each lane's path, in every function but the entries."""

_TAIL, _FINER = 1 << 12, 1 << 16  # this many words at each end are refined, by the word so numbered
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_LOW_WORD = 0xFFFFFFFF

Products = dict[int, Value]  # of a block, by the order in which they are made
OF_PATH = (0, 3, 4)
"""Among the products that make a block of first words, these depend only on the path."""


class Draw(NamedTuple):
    """One random value in each lane under a mask."""

    mask: Value
    path: Value
    number: Value
    bits: Value  # its first word


class Limit(NamedTuple):
    """A double that draws are compared with, which the lanes share or choose among shared ones."""

    words: Value  # how many first words give a value below it
    is_far: Value  # in some lane it may be NaN, or in or beyond a refined tail


def _shuffled(code: Assembly, words: Value, places: list[int], kind: str) -> Value:
    """Pick among the 32-bit parts of a vector, and return them as a vector of another kind."""
    given = f"<{code.lanes * (2 if words.type == 'i64' else 1)} x i32>"
    made, order = f"<{len(places)} x i32>", ", ".join(f"i32 {place}" for place in places)
    parts = code.put(f"bitcast {code.typed(words)} to {given}", given)
    picked = code.put(f"shufflevector {code.typed(parts)}, {given} poison, {made} <{order}>", made)
    return code.put(f"bitcast {code.typed(picked)} to {code.llvm_type(kind, True)}", kind, True)


def _philox(code: Assembly, products: Products, *counter: Value) -> list[Value]:
    """Return a block's words. The products that are not given are added to `products`.

    Meanwhile each word is the low half of 64 bits whose high half is arbitrary. The even lanes
    come first, since they lie in such halves already.
    """
    lanes = range(code.lanes)
    wide = [*lanes, *(lane | 1 for lane in lanes)]
    narrow = [lane + lane % 2 * (code.lanes - 1) for lane in lanes]
    a, b, c, d = (
        _shuffled(code, each, wide, "i64") if each.varies else code.resized(each, "i64")
        for each in counter
    )
    for n in range(0, 20, 2):
        k0, k1 = (code.read(code.address("%keys", at, 8)._replace(type="i64")) for at in (n, n + 1))
        p, q = (
            products.setdefault(at, code.binary("mul", code.binary("and", each, _LOW_WORD), by))
            for at, each, by in zip((n, n + 1), (a, c), _MULTIPLIERS, strict=True)
        )
        a = code.binary("xor", code.binary("xor", code.binary("lshr", q, 32), b), k0)
        c = code.binary("xor", code.binary("xor", code.binary("lshr", p, 32), d), k1)
        b, d = q, p
    return [_shuffled(code, each, narrow, "u32") for each in (a, b, c, d)]


def first_words(code: Assembly, products: Products, path: Value, number: Value) -> list[Value]:
    """Return the first word of each value in the block that holds value `number`."""
    zero = Value("0", "u32")
    return _philox(code, products, path, code.binary("lshr", number, 2), zero, zero)


def chosen(code: Assembly, words: list[Value], number: Value) -> Value:
    """Return each lane's `words[number % len(words)]`."""
    bit = 1
    while len(words) > 1:
        is_odd = code.has_bits(number, bit)
        pairs = zip(words[::2], words[1::2], strict=True)
        words, bit = [code.select(is_odd, odd, even) for even, odd in pairs], 2 * bit
    return words[0]


def unit_of(code: Assembly, draw: Draw) -> Value:
    """Turn a value's first word into its uniform value, as the library's `unit` does."""

    def centred(fraction: Value, width: int) -> Value:
        """Return `(fraction + 1/2) / 2 ** width`, by writing it into the bits of a double."""
        base = 2.0 ** (52 - width)
        whole = code.convert("bitcast", code.binary("or", fraction, float_bits(base)), "f64")
        return code.binary("fsub", whole, base - 2.0 ** -(width + 1))

    (mask, path, number, bits), unit, ready = draw, code.variable("f64"), code.name()
    wide = code.resized(bits, "i64")
    code.write(unit, centred(wide, 32))
    is_far = code.negated(code.has_bits(code.binary("add", bits, _TAIL), 2**32 - 2 * _TAIL))
    code.branch(code.reduced("or", code.binary("and", mask, is_far)), ready, is_rare=True)
    more = code.resized(word(code, path, number, code.constant(_FINER, "u32")), "i64")
    finer = code.binary("or", code.binary("shl", wide, 20), code.binary("lshr", more, 12))
    code.write(unit, code.select(is_far, centred(finer, 52), code.read(unit)))
    code.jump(ready)
    code.begin(ready)
    return code.read(unit)


def limit_of(code: Assembly, shared: Value) -> Limit:
    """Prepare a double that the lanes share for comparison with first words."""
    scaled = code.binary("fmul", shared, 2.0**32)
    words = code.convert("fptoui", code.intrinsic("ceil", code.binary("fsub", scaled, 0.5)), "u32")
    from_middle = code.intrinsic("fabs", code.binary("fsub", scaled, 2.0**31))
    return Limit(words, code.binary("fcmp uge", from_middle, 2.0**31 - _TAIL))


def is_below(code: Assembly, draw: Draw, value: Value, limit: Limit) -> Value:
    """Say whether a draw is below a value, by its first word if that settles it."""
    holds, ready = code.variable("bool"), code.name()
    code.write(holds, code.binary("icmp ult", draw.bits, limit.words))
    code.branch(limit.is_far, ready, is_rare=True)
    code.write(holds, code.binary("fcmp olt", unit_of(code, draw), value))
    code.jump(ready)
    code.begin(ready)
    return code.read(holds)


def word(code: Assembly, path: Value, number: Value, k: Value) -> Value:
    """Return word `k` of value `number`, where `k` is at least 1."""
    args = ", ".join(code.typed(code.spread(each)) for each in (path, number, k))
    call = f"call {code.llvm_type('u32', True)} @word(ptr %keys, {args})"
    return code.put(f"{call} memory(read) willreturn", "u32", True)  # so it goes if it is not used


def define_word(code: Assembly) -> list[str]:
    """Return the definition of the function that `word` calls."""
    number, k = Value("%n", "u32", True), Value("%k", "u32", True)
    later = code.binary("sub", k, 1)
    block = _philox(code, {}, PATH, number, Value("1", "u32"), code.binary("lshr", later, 2))
    result = chosen(code, block, later)
    return code.definition("@word", "ptr %keys", (PATH, number, k), result)
