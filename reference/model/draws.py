"""Keep the stock from which lanes draw. Philox makes the first words of four values at a time."""

from abc import ABC, abstractmethod

from jointrank.reference.model.assembly import Assembly, Value
from jointrank.reference.model.philox import PATH, Draw, chosen, first_words, is_below, unit_of

_BLOCK = 4
_KEPT = 2 * _BLOCK
_DRAWN, _MADE = _KEPT, _KEPT + 1  # after the words, which lie at their numbers modulo `_KEPT`
_POINTERS = "ptr noalias %stock, ptr %keys"


class Stock(ABC):
    """The random values that a group of paths has made and not yet drawn.

    The constructor prints the code that empties it, so call that where a group of paths begins.
    """

    def __init__(self, code: Assembly, path: Value) -> None:
        self._code, self._path = code, path
        self._draws: dict[Value, Draw] = {}  # those whose words are at hand, by uniform value

    def is_less(self, a: Value, b: Value) -> Value:
        """Compare two doubles. A draw is compared by its word, which saves making it a double."""
        if a in self._draws and not b.varies:
            return is_below(self._code, self._draws[a], b)
        return self._code.binary("fcmp olt", a, b)

    @abstractmethod
    def drawn(self) -> Value:
        """Return how many values each lane has drawn."""

    @abstractmethod
    def draw(self, mask: Value) -> Value:
        """Return the next uniform value of each lane under the mask."""

    @abstractmethod
    def definitions(self) -> list[str]:
        """Return the functions that the draws call."""


def _restock_if(code: Assembly, condition: Value, *args: Value) -> None:
    ready, given = code.name(), ", ".join(map(code.typed, args))
    code.branch(condition, ready)
    code.lines.append(f"call void @restock(ptr %stock, ptr %keys, {given})")
    code.jump(ready)
    code.begin(ready)


class InStep(Stock):
    """A stock with one count for all lanes. No lane may skip a draw and then make a later one."""

    def __init__(self, code: Assembly, path: Value) -> None:
        super().__init__(code, path)
        code.entry.append(f"%stock = alloca {code.llvm_type('f64', True)}, i32 {_BLOCK}")
        self._drawn = code.variable("u32", False)
        code.write(self._drawn, Value("0", "u32"))

    def drawn(self) -> Value:
        return self._code.read(self._drawn)

    def draw(self, mask: Value) -> Value:
        code, number = self._code, self.drawn()
        place = code.binary("and", number, _BLOCK - 1)
        _restock_if(code, code.binary("icmp eq", place, 0), self._path, number)
        code.write(self._drawn, code.binary("add", number, 1))
        return code.read(_value(code, place))

    def definitions(self) -> list[str]:
        code, first = self._code.another(), Value("%first", "u32")
        for place, bits in enumerate(first_words(code, first)):
            draw = Draw(Value("true", "bool"), PATH, code.binary("add", first, place), bits)
            code.write(_value(code, place), unit_of(code, draw))
        return code.definition("@restock", _POINTERS, (PATH, first))


def _value(code: Assembly, place: Value | int) -> Value:
    return code.address("%stock", place, 8 * code.lanes)._replace(type="f64", varies=True)


class Apart(Stock):
    """A stock with a count for each lane, so that lanes may draw at different rates.

    Each lane keeps up to two blocks. When any has no word left, all that have room take a new one.
    """

    def __init__(self, code: Assembly, path: Value) -> None:
        super().__init__(code, path)
        code.entry.append(f"%stock = alloca {code.llvm_type('u32', True)}, i32 {_MADE + 1}")
        for place in (_DRAWN, _MADE):
            code.write(_field(code, place), Value("0", "u32"))

    def drawn(self) -> Value:
        return self._code.read(_field(self._code, _DRAWN))

    def draw(self, mask: Value) -> Value:
        draw = _draw_apart(self._code, mask, self._path)
        self._draws[unit := unit_of(self._code, draw)] = draw
        return unit

    def definitions(self) -> list[str]:
        code = self._code.another()
        drawn, made = (code.read(_field(code, place)) for place in (_DRAWN, _MADE))
        has_room = code.binary("icmp ule", code.binary("sub", made, drawn), _BLOCK)
        is_upper = code.has_bits(made, _BLOCK)
        takes = [code.binary("and", has_room, half) for half in (code.negated(is_upper), is_upper)]
        for place, bits in enumerate(first_words(code, made)):
            word = code.resized(bits, "u32")
            for half, is_taken in enumerate(takes):
                at = _field(code, _BLOCK * half + place)
                code.write(at, code.select(is_taken, word, code.read(at)))
        more = code.binary("add", made, _BLOCK)
        code.write(_field(code, _MADE), code.select(has_room, more, made))
        return code.definition("@restock", _POINTERS, (PATH,))


class ApartByCall(Apart):
    """The same stock, with a call for each draw. A model with many draws then compiles sooner."""

    def draw(self, mask: Value) -> Value:
        code = self._code
        given = f"ptr %stock, ptr %keys, {code.typed(mask)}, {code.typed(self._path)}"
        return code.put(f"call {code.llvm_type('f64', True)} @draw({given})", "f64", True)

    def definitions(self) -> list[str]:
        code, mask = self._code.another(), Value("%mask", "bool", True)
        unit = unit_of(code, _draw_apart(code, mask, PATH))
        return super().definitions() + code.definition("@draw", _POINTERS, (mask, PATH), unit)


def _field(code: Assembly, place: int) -> Value:
    return code.address("%stock", place, 4 * code.lanes)._replace(type="u32", varies=True)


def _draw_apart(code: Assembly, mask: Value, path: Value) -> Draw:
    number, made = (code.read(_field(code, place)) for place in (_DRAWN, _MADE))
    lacks = code.binary("and", mask, code.binary("icmp eq", number, made))
    _restock_if(code, code.reduced("or", lacks), path)
    code.write(_field(code, _DRAWN), code.binary("add", number, code.resized(mask, "u32")))
    bits = chosen(code, [code.read(_field(code, place)) for place in range(_KEPT)], number)
    return Draw(mask, path, number, bits)
