"""Walk a whole model: its constants, the inputs of `path`, its body and the measures it returns."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple

from jointrank.errors import show
from jointrank.model.front import (
    arrays,
    calls,
    choices,
    control,
    dicts,
    items,
    lists,
    series,
    statements,
)
from jointrank.model.front.context import Context, Facts, walk_until_settled
from jointrank.model.front.syntax import assigned_in
from jointrank.model.front.trial import Trial
from jointrank.model.front.values import (
    RANDOM,
    ROW,
    UNBOUND,
    Array,
    Dict,
    Frozen,
    Function,
    List,
    Memory,
    Refusal,
    Unreachable,
    Value,
    describe,
    is_number,
    options_of,
    with_type,
)
from jointrank.model.typed import (
    GREATEST_WHOLE,
    MOST_INPUTS,
    Buffer,
    Input,
    Kind,
    Measure,
    Operand,
    Step,
    Var,
    kind_of,
)

MOST_MEASURES = 4096
MOST_PRESENT = 64

_CONSTANT = Frozen(
    "this changes a constant, which every path shares; change a copy of it, made with list(...), "
    "dict(...) or .copy()",
    is_copy=False,
)


class Walked(NamedTuple):
    steps: list[Step]
    given: Buffer  # the inputs
    inputs: tuple[Input, ...]
    measures: tuple[Measure, ...]
    columns: tuple[str, ...]


def walk(module: ast.Module, table: Mapping[str, Kind] | None, room: int) -> Walked:
    """Return the steps of one path. `table` has the kinds of the board's columns, if it has any.

    `room` is for the items of each list whose greatest length cannot be worked out.
    """

    def once(c: Context) -> Walked:
        c.table_kinds = dict(table or {})
        c.at_the_end.append(lambda: lists.settle_rooms(c))
        c.frame.local = assigned_in(module.body)
        statements.run(c, module.body)
        path = c.frame.variables.get("path")
        if not (isinstance(path, Function) and isinstance(path.node, ast.FunctionDef)):
            c.line = 0
            raise Refusal("the text must define a function called path, as in: def path(random):")
        c.line, c.node = path.node.lineno, path.node
        for thing in c.things.values():
            if isinstance(thing, List | Dict | Memory):
                thing.frozen = _CONSTANT
        reading, c.is_on_a_path = _Inputs(c), True
        arguments = reading.arguments(path, has_table=table is not None)
        first = [arguments.pop(each.arg) for each in path.node.args.posonlyargs]
        result = calls.call(c, path, first, arguments)
        returns = [each.lineno for each in path.node.body if isinstance(each, ast.Return)]
        c.line, c.node = returns[-1] if returns else c.line, path.node
        inputs = tuple(reading.inputs.values())
        measures = _Measures(c, Trial(c, reading.given, [each.default for each in inputs]))
        measures.add_all(result)
        return Walked(c.steps, reading.given, inputs, tuple(measures.found.values()), (*c.columns,))

    return walk_until_settled(Facts(room), once)[0]


def _checked_id(name: str, kind: str, known: Mapping[str, object], most: int) -> str:
    if not re.fullmatch(r"[^\x00-\x1f\x7f\ud800-\udfff]{1,128}", name):
        raise Refusal(f"{show(name)} cannot name {kind}; use 1 to 128 printable characters")
    if name in known:
        raise Refusal(f"{show(name)} names {kind} twice; rename one")
    if len(known) >= most:
        raise Refusal(f"{show(name)} is {kind} too many, as the limit is {most:,}")
    return name


def _key_name(key: object) -> str:
    if type(key := with_type(key, of_numpy=False)) not in (str, int):
        raise Refusal(
            f"the key {show(key)} cannot be part of an id; use a string or a whole number"
        )
    return str(key)


class _Inputs:
    def __init__(self, c: Context) -> None:
        self._c, self.given = c, Buffer("float", 0, prepared=True)
        self.inputs: dict[str, Input] = {}

    def arguments(self, path: Function, has_table: bool) -> dict[str, Value]:
        signature = path.node.args
        names = [
            each.arg for each in (*signature.posonlyargs, *signature.args, *signature.kwonlyargs)
        ]
        plain = [name for name in names if name not in path.defaults]
        if ("row" in plain) != has_table:
            raise Refusal(
                "this board has samples, so path() needs a parameter called row, with no default"
                if has_table
                else "path() has a parameter row, so the board needs samples to take rows from"
            )
        sources = [name for name in plain if name != "row"]
        if len(sources) > 1:
            extra = next(name for name in sources[::-1] if name != "random")
            raise Refusal(f"the parameter {extra} needs a default, which makes it an input")
        ordered = sorted(path.defaults, key=lambda name: name != "present")  # it has the first bits
        given = {name: self._argument(name, path.defaults[name]) for name in ordered}
        return given | {name: ROW if name == "row" else RANDOM for name in plain}

    def _argument(self, name: str, default: Value) -> Value:
        c = self._c
        if is_number(default):
            return self._input(name, default)
        if not isinstance(default, Dict):
            return default  # such as a list or a string, which stays a constant
        entries = dicts.entries_of(c, default)
        for key, value in entries.items():
            if name == "present":
                if not is_number(value) or value not in (0, 1):
                    raise Refusal(f"present[{show(key)}] must be True or False")
                if len(entries) > MOST_PRESENT:
                    raise Refusal(
                        f"present may have {MOST_PRESENT} keys; keep those that can be out"
                    )
                entries[key] = self._input(_key_name(key), bool(value), is_presence=True)
            elif is_number(value):
                entries[key] = self._input(f"{_key_name(key)}.{name}", value)
        return dicts.new(c, entries)

    def _input(self, name: str, default: Operand, is_presence: bool = False) -> Operand:
        c, kind = self._c, kind_of(default)
        _checked_id(name, "an input", self.inputs, MOST_INPUTS)
        greatest = GREATEST_WHOLE if kind == "int" else math.nextafter(math.inf, 0)
        if isinstance(default, Var) or not abs(default) <= greatest:
            raise Refusal(f"the default of {name} must be a finite number, written out")
        value = c.load(self.given, len(self.inputs))
        self.inputs[name] = Input(name, kind, with_type(default, of_numpy=False), is_presence)
        self.given.size += 1
        if kind == "int":  # the bounds always hold, and let later passes drop checks
            return c.emit("max", c.emit("min", c.emit("truncate", value), greatest), -greatest)
        return c.emit("lt", 0.0, value) if kind == "bool" else value


class _Measures:
    def __init__(self, c: Context, trial: Trial) -> None:
        self._c, self._trial = c, trial
        self.found: dict[str, Measure] = {}

    def add_all(self, result: Value) -> None:
        message = 'path() must return a dict of measures, as in {"loss": loss}, and not '
        kept = choices.narrowed(self._c, result, _is_dict, lambda other: message + describe(other))
        for key, value in self._entries(kept).items():
            self._add(_key_name(key), value, None)
        if not self.found:
            raise Refusal("path() must return at least one measure")

    def _entries(self, value: Value) -> dict[object, Value]:
        options = options_of(value)
        keys = list(dict.fromkeys(key for each in options for key in each.entries))
        if any(each.optional for each in options):
            keys = self._without_absent(value, keys)
        for key in keys:
            if any(key not in each.entries for each in options):
                raise Refusal(_some_lack(key))
        return {key: items.get(self._c, value, key) for key in keys}

    def _without_absent(self, value: Value, keys: list[Hashable]) -> list[Hashable]:
        """Drop the keys that a dict might gain but lacks in the trial. No path may have those."""
        c = self._c
        held = [choices.dispatch(c, value, partial(dicts.contains, c, key=key)) for key in keys]
        tried = self._trial.values_of(held) or [True] * len(keys)
        for key, has, had in zip(keys, held, tried, strict=True):
            c.require(has if had else c.emit("not", has), _some_lack(key))
        return list(compress(keys, tried))

    def _length(self, name: str, value: Value, length: Operand) -> int:
        """Return the length that a sequence must have on every path, and check that it has."""
        if not isinstance(length, Var):
            return int(length)
        c, is_list = self._c, isinstance(value, List)
        message = (
            f"the measure {show(name)} must have the same length on every path, whatever the "
            "inputs; make it with that length at once"
        )
        if not (is_list and value.is_regular) and (tried := self._trial.values_of([length])):
            c.require(c.emit("eq", length, tried[0]), message)
            return int(tried[0])
        if not is_list:
            raise Refusal(message)
        return lists.expected_length(c, value)

    def _add(self, name: str, value: Value, owner: str | None) -> None:
        c = self._c
        options = options_of(value)
        if all(map(_is_dict, options)):
            self._add_entries(name, self._entries(value))
        elif all(type(each) in (List, Array, tuple) for each in options):
            self._add_sequence(name, value, owner)
        else:

            def wrong(other: Value) -> str:
                advice = (
                    "return math.inf for what never happens"
                    if other in (None, UNBOUND)
                    else "return a number or a boolean, such as winner == 'ann'"
                )
                return f"the measure {show(name)} is {describe(other)}; {advice}"

            self._write([name], 0, choices.narrowed(c, value, is_number, wrong), [owner], name)

    def _add_entries(self, name: str, entries: Mapping[object, Value]) -> None:
        c, owners, values = self._c, list(map(_key_name, entries)), tuple(entries.values())
        names = [f"{owner}.{name}" for owner in owners]
        kinds = {kind_of(each) if is_number(each) else None for each in values}
        if len(values) > arrays.MOST_UNROLLED and len(kinds) == 1 and None not in kinds:
            read = arrays.reader(c, arrays.convert(c, values), (len(values),))
            control.count_to(c, len(values), lambda i: self._write(names, i, read(i), owners, name))
        else:
            for each, item, owner in zip(names, values, owners, strict=True):
                self._add(each, item, owner)

    def _add_sequence(self, name: str, value: Value, owner: str | None) -> None:
        c = self._c
        source = series.of(c, value)
        count = self._length(name, value, source.length())
        if count > MOST_MEASURES:
            raise Refusal(f"{show(name)} has {count:,} measures and the limit is {MOST_MEASURES:,}")
        names = [f"{name}.{place}" for place in range(count)]
        is_followed = source.is_written_out or source.is_constant
        if count > arrays.MOST_UNROLLED and not is_followed and _is_of_numbers(c, source.item):
            owners = [owner] * len(names)
            control.count_to(
                c, count, lambda i: self._write(names, i, source.item(i), owners, name)
            )
        else:
            for place, each in enumerate(names):
                self._add(each, source.item(place), owner)

    def _write(
        self,
        names: Sequence[str],
        place: Operand,
        value: Operand,
        owners: Sequence[str | None],
        shown: str,
    ) -> None:
        """Write the measure that has this place among the names. A failure calls it `shown`."""
        c, first = self._c, len(self.found)
        for name, owner in zip(names, owners, strict=True):
            _checked_id(name, "a measure", self.found, MOST_MEASURES)
            self.found[name] = Measure(name, kind_of(value), owner)
        if kind_of(value) == "float":
            c.require(c.emit("eq", value, value), f"the measure {show(shown)} is not a number")
        elif kind_of(value) == "int":
            kept = c.emit("max", c.emit("min", value, GREATEST_WHOLE), -GREATEST_WHOLE)
            is_small = c.emit(
                "and",
                *(
                    c.emit("le", *pair)
                    for pair in ((-GREATEST_WHOLE, value), (value, GREATEST_WHOLE))
                ),
            )
            c.require(is_small, f"the measure {show(shown)} passes 2 ** 53; return it as a float")
            value = kept
        c.add(Step("output", (c.emit("add", place, first), value)))


def _some_lack(key: object) -> str:
    return f"every path must return the same measures, and some lack {show(key)}"


def _is_dict(value: Value) -> bool:
    return isinstance(value, Dict)


def _is_of_numbers(c: Context, item: arrays.Reader) -> bool:
    try:
        with c.into([]):
            return is_number(item(Var("int")))
    except Unreachable:
        return False
