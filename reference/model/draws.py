"""Keep the stock from which lanes draw. Philox makes the first words of four values at a time."""

from abc import ABC, abstractmethod

from jointrank.reference.model import philox
from jointrank.reference.model.assembly import Assembly, Value
from jointrank.reference.model.philox import OF_PATH, PATH, Draw, Products, chosen, unit_of

_BLOCK = 4
_KEPT = 2 * _BLOCK
_DRAWN, _MADE = _KEPT, _KEPT + 1  # after the words, which lie at their numbers modulo `_KEPT`
_PRODUCTS = _MADE + 1  # of 64 bits, so that each takes two fields
_FIELDS = _PRODUCTS + 2 * len(OF_PATH)
_POINTERS = "ptr noalias %stock, ptr %keys"


class Stock(ABC):
    """The random values that a group of paths has made and not yet drawn.

    The constructor prints the code that empties it for the `fresh` lanes, which begin new paths.
    """

    def __init__(self, code: Assembly, path: Value, fresh: Value) -> None:
        self._code, self._path = code, path
        self.draws: dict[Value, Draw] = {}  # those whose words are at hand, by uniform value
        code.entry.append(f"%stock = alloca {code.llvm_type('u32', True)}, i32 {_FIELDS}")
        philox.first_words(code, products := Products(), path, Value("0", "u32"))
        for number, at in _products(code).items():
            code.write(at, products[number])

    def _unit(self, draw: Draw) -> Value:
        self.draws[unit := unit_of(self._code, draw)] = draw
        return unit

    def is_between_blocks(self) -> Value:
        """Say whether some lanes could begin new paths here, while the others go on."""
        return Value("true", "bool")

    @abstractmethod
    def drawn(self) -> Value:
        """Return how many values each lane has drawn."""

    @abstractmethod
    def draw(self, mask: Value) -> Value:
        """Return the next uniform value of each lane under the mask."""

    @abstractmethod
    def definitions(self) -> list[str]:
        """Return the functions that the draws call."""


def _field(code: Assembly, place: Value | int, kind: str = "u32") -> Value:
    return code.address("%stock", place, 4 * code.lanes)._replace(type=kind, varies=True)


def _products(code: Assembly) -> Products:
    return {number: _field(code, _PRODUCTS + 2 * n, "i64") for n, number in enumerate(OF_PATH)}


def _first_words(code: Assembly, number: Value) -> list[Value]:
    known = {each: code.read(at) for each, at in _products(code).items()}
    return philox.first_words(code, known, PATH, number)


def _restock_if(code: Assembly, condition: Value, *args: Value) -> None:
    ready, given = code.name(), ", ".join(map(code.typed, args))
    code.branch(condition, ready)
    code.lines.append(f"call void @restock(ptr %stock, ptr %keys, {given})")
    code.jump(ready)
    code.begin(ready)


class InStep(Stock):
    """A stock with one count for all lanes. No lane may skip a draw and then make a later one."""

    _keeps_words = False

    def __init__(self, code: Assembly, path: Value, fresh: Value) -> None:
        super().__init__(code, path, fresh)
        self._drawn = code.variable("u32", False)  # since any lanes were fresh
        self._earlier = code.variable("u32", fresh.varies)  # a whole number of blocks
        code.write(self._earlier, code.select(fresh, Value("0", "u32"), self.drawn()))
        code.write(self._drawn, Value("0", "u32"))

    def is_between_blocks(self) -> Value:
        return self._code.negated(self._code.has_bits(self._code.read(self._drawn), _BLOCK - 1))

    def drawn(self) -> Value:
        return self._code.binary("add", *map(self._code.read, (self._earlier, self._drawn)))

    def draw(self, mask: Value) -> Value:
        code, number, shared = self._code, self.drawn(), self._code.read(self._drawn)
        place = code.binary("and", shared, _BLOCK - 1)
        _restock_if(code, code.binary("icmp eq", place, 0), self._path, self.drawn())
        code.write(self._drawn, code.binary("add", shared, 1))
        if self._keeps_words:
            return self._unit(Draw(mask, self._path, number, code.read(_field(code, place))))
        return code.read(_field(code, code.binary("mul", place, 2), "f64"))

    def definitions(self) -> list[str]:
        code, first = self._code.another(), Value("%first", "u32", self._earlier.varies)
        for place, bits in enumerate(_first_words(code, first)):
            if self._keeps_words:
                code.write(_field(code, place), bits)
            else:
                draw = Draw(Value("true", "bool"), PATH, code.binary("add", first, place), bits)
                code.write(_field(code, 2 * place, "f64"), unit_of(code, draw))
        return code.definition("@restock", _POINTERS, (PATH, first))


class InStepAsWords(InStep):
    """The same stock for draws that are compared with limits, and so need not become doubles."""

    _keeps_words = True


class Apart(Stock):
    """A stock with a count for each lane, so that lanes may draw at different rates.

    Each lane keeps up to two blocks. When any has no word left, all that have room take a new one.
    """

    def __init__(self, code: Assembly, path: Value, fresh: Value) -> None:
        super().__init__(code, path, fresh)
        for at in (_field(code, _DRAWN), _field(code, _MADE)):
            code.write(at, code.select(fresh, Value("0", "u32"), code.read(at)))

    def drawn(self) -> Value:
        return self._code.read(_field(self._code, _DRAWN))

    def draw(self, mask: Value) -> Value:
        return self._unit(_draw_apart(self._code, mask, self._path))

    def definitions(self) -> list[str]:
        code = self._code.another()
        drawn, made = (code.read(_field(code, place)) for place in (_DRAWN, _MADE))
        has_room = code.binary("icmp ule", code.binary("sub", made, drawn), _BLOCK)
        is_upper = code.has_bits(made, _BLOCK)
        takes = [code.binary("and", has_room, half) for half in (code.negated(is_upper), is_upper)]
        for place, word in enumerate(_first_words(code, made)):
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


def _draw_apart(code: Assembly, mask: Value, path: Value) -> Draw:
    number, made = (code.read(_field(code, place)) for place in (_DRAWN, _MADE))
    lacks = code.binary("and", mask, code.binary("icmp eq", number, made))
    _restock_if(code, code.reduced("or", lacks), path)
    code.write(_field(code, _DRAWN), code.binary("add", number, code.resized(mask, "u32")))
    bits = chosen(code, [code.read(_field(code, place)) for place in range(_KEPT)], number)
    return Draw(mask, path, number, bits)
