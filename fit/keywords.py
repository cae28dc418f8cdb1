"""The keywords of the Python functions, which are the commands' options, and their checks."""

import dataclasses
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from os import PathLike
from typing import Any, Literal, TypedDict, TypeVar, get_type_hints

import numpy as np
from pydantic import TypeAdapter, ValidationError

from jointrank.engine.choice import Preference
from jointrank.engine.protocol import Engine
from jointrank.errors import BadInput, show, unknown

T = TypeVar("T")
Pairs = Mapping[str, Any] | Sequence[tuple[str, str]]


class SheetOptions(TypedDict, total=False):
    encoding: str | None
    skip_bad_lines: bool
    engine: Preference | Engine
    progress: bool


class FitOptions(SheetOptions, total=False):
    like: str | PathLike[str] | Mapping[str, Any] | None
    half_life: float | None
    time_bins: int
    spread: float | None
    absences: bool | None
    effects: bool
    remember: Literal["auto", "activity"] | None
    carry_resource: bool
    carry_age: float | Sequence[float]
    case: str | None
    activity: str | None
    resource: str | None
    timestamp: str | Sequence[str] | None
    start: str | None
    lifecycle: str | None
    no_timestamp: bool
    sum: str | Sequence[str]
    timezone: str | None
    date_order: Literal["dmy", "mdy", "ymd"] | None
    date_format: str | None
    time_unit: Literal["seconds", "minutes", "hours", "days"]
    order: Literal["start", "end"]
    until: datetime | date | str | None


class LineOptions(SheetOptions, total=False):
    name: str | None
    market: str | None
    side: str | None
    line: str | None
    odds: str | None
    odds_format: str | None
    where: Pairs
    alias: Pairs


def checked_keywords(kind: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are not None, with NumPy's values as Python's."""
    known = get_type_hints(kind)
    for key in options.keys() - known.keys():
        raise unknown("keywords", "keyword", key, known)
    return {key: without_numpy(value) for key, value in options.items() if value is not None}


def without_numpy(value: Any) -> Any:
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[us]").item()
    if isinstance(value, np.floating):
        return float(str(value))  # so that a float32's 0.1 stays 0.1
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not value.ndim):
        return value.item()
    if isinstance(value, Mapping):
        return {without_numpy(key): without_numpy(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [without_numpy(item) for item in value]
    return value


def checked(name: str, kind: Any, value: object) -> Any:
    """`value` as the type `kind`."""
    try:
        return TypeAdapter(kind).validate_python(without_numpy(value))
    except ValidationError as error:
        raise BadInput(f"{name}: {error.errors()[0]['msg']} (got {show(value)})") from None


def chosen(kind: type[T], options: Mapping[str, Any]) -> T:
    """A dataclass, from the options that are its fields. One value stands for a list of one."""
    types, values = get_type_hints(kind, include_extras=True), {}
    for field in dataclasses.fields(kind):  # type: ignore[arg-type]
        if (value := options.get(field.name)) is not None:
            if isinstance(value, Mapping):
                value = [(key, str(one)) for key, some in value.items() for one in _listed(some)]
            value = _listed(value) if field.default == () else value
            values[field.name] = checked(field.name, types[field.name], value)
    return kind(**values)


def _listed(value: object) -> Sequence[object]:
    return value if isinstance(value, list | tuple) else [value]
