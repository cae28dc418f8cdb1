"""The names, flags and routes that a user's program may rest on.

A surface maps a subject, such as "jointrank serve takes", to its names. For a release,
`python tests/released/surface.py` prints the part of today's surface that the manual shows.
Defaults are not part of it, so they stay free to be tuned.
"""

import importlib
import inspect
import re
import typing
from pathlib import Path
from typing import NamedTuple

import click
from pydantic import BaseModel

from jointrank.service.cli import main

ROOT = Path(__file__).parents[2]

# The manual imports from these. Without `__all__`, all that one defines is a candidate.
MODULES = (
    "jointrank",
    "jointrank.fit.effects",
    "jointrank.fit.jsonl",
    "jointrank.gpu",
    "jointrank.reference",
)


class Names(NamedTuple):
    """The manual shows one of `names` if some page has both it and all the words of `context`."""

    subject: str
    names: typing.Iterable[str]
    context: tuple[str, ...] = ()


def python_names():
    for title in MODULES:
        module = importlib.import_module(title)
        exported = getattr(module, "__all__", None) or [
            name
            for name, item in vars(module).items()
            if name[0] != "_" and getattr(item, "__module__", "") == title
        ]
        yield Names(f"{title} has", exported)
        for name in exported:
            item = getattr(module, name)
            if inspect.isclass(item):
                yield from _class_names(f"{title}.{name}", item)
            elif callable(item):
                yield Names(f"{title}.{name} takes", _parameters(item), (name,))


def _class_names(title, kind):
    context = (kind.__name__,)
    if issubclass(kind, BaseException):
        yield Names(f"{title} is a", [base.__name__ for base in kind.__mro__[1:]], context)
        yield Names(f"{title} is the problem", [str(kind.status), kind.slug])
    elif issubclass(kind, BaseModel):  # the manual lists an answer's fields without its class
        yield Names(f"{title} has the fields", kind.model_fields)
        if title.endswith("Answer"):
            yield Names(f"{title} has", {"to_frame", "plot"}.intersection(dir(kind)))
    else:
        members = [name for name in dir(kind) if name[0] != "_"]
        if not issubclass(kind, tuple):
            yield Names(f"{title} takes", _parameters(kind), context)
        yield Names(f"{title} has", members, context)
        for name in members:
            if inspect.isfunction(method := getattr(kind, name)):
                # The clients and the scanner take a route's parameters, from any page.
                shown_with = () if title.endswith(("Client", "Scanner")) else (*context, name)
                yield Names(f"{title}.{name} takes", _parameters(method), shown_with)


def _parameters(function):
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            for options in typing.get_args(parameter.annotation):
                yield from typing.get_type_hints(options)
        elif parameter.name != "self":
            yield parameter.name


def command_names():
    context = click.Context(main)
    yield Names("jointrank has the commands", main.list_commands(context))
    for name in main.list_commands(context):
        options = [p for p in main.get_command(context, name).params if isinstance(p, click.Option)]
        flags = [flag for option in options for flag in option.opts + option.secondary_opts]
        yield Names(f"jointrank {name} takes", flags, (name,))
        yield Names(f"jointrank {name} reads", [o.envvar for o in options if o.envvar], (name,))
        for option in options:
            flag, choices = option.opts[0], map(str, getattr(option.type, "choices", ()))
            yield Names(f"jointrank {name} {flag} may be", choices, (name, flag))


def route_names(server):
    schema = server.get("/openapi.json").json()
    models = schema["components"]["schemas"]
    for path, methods in schema["paths"].items():
        context = (re.findall(r"/([\w-]+)", path)[-1],)
        yield Names(f"{path} answers", map(str.upper, methods), context)
        for method, operation in methods.items():
            title, parameters = f"{method.upper()} {path}", operation.get("parameters", ())
            replies = [reply for status, reply in operation["responses"].items() if status < "3"]
            yield Names(f"{title} takes", [p["name"] for p in parameters if p["in"] != "path"])
            yield Names(f"{title} reads", _fields(operation.get("requestBody"), models, set()))
            yield Names(f"{title} gives", _fields(replies, models, set()))
    pages = ("docs", "healthz", "metrics", "readyz")
    yield Names("/ has", [page for page in pages if server.get(f"/{page}").status_code == 200])
    metrics = re.findall(r"^# TYPE jointrank_(\w+)", server.get("/metrics").text, re.MULTILINE)
    yield Names("/metrics has", metrics)


def _fields(part, models, seen):
    """Yield the name of every field in a part of the schema, however deep."""
    if isinstance(part, dict):
        yield from part.get("properties", ())
        if (model := part.get("$ref")) and model not in seen:
            seen.add(model)
            yield from _fields(models[model.rpartition("/")[2]], models, seen)
        part = list(part.values())
    for inner in part if isinstance(part, list) else ():
        yield from _fields(inner, models, seen)


def _all_names(server):
    return [*python_names(), *command_names(), *route_names(server)]


def surface(server):
    return {subject: set(names) for subject, names, _ in _all_names(server)}


def shown_surface(server):
    """Return the part of the surface that the manual writes as code."""
    pages = []
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        code = " ".join(re.findall(r"```.*?```|`.*?`|\| \d{3} \|", page.read_text("utf-8"), re.S))
        pages.append(set(re.findall(r"[\w-]+", code.replace("jointrank_", ""))))
    return {
        subject: {name for name in names if any(words >= {name, *context} for words in pages)}
        for subject, names, context in _all_names(server)
    }


if __name__ == "__main__":
    import sys
    import tempfile

    sys.path.insert(0, str(ROOT / "tests"))
    from support.live_server import LiveServer

    with tempfile.TemporaryDirectory() as data, LiveServer(data) as live, live.client() as http:
        for subject, names in shown_surface(http).items():
            if names:
                print(f"{subject}:", *sorted(names))
