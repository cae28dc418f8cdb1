"""The public surface as lines of text, each a fact that a user's program may rest on.

`python tests/released/surface.py` prints today's. A release keeps every line of the earlier ones.
"""

import dataclasses
import importlib
import inspect
import typing

import click
from pydantic import BaseModel

from jointrank.service.cli import main

# The manual imports from these. Without `__all__`, everything that one defines is public.
MODULES = (
    "jointrank",
    "jointrank.fit.effects",
    "jointrank.fit.jsonl",
    "jointrank.gpu",
    "jointrank.reference",
)
_SPECIAL = ("__init__", "__enter__", "__exit__", "__aenter__", "__aexit__")
_PLAIN = (type(None), bool, int, float, str, tuple)


def python_facts():
    for name in MODULES:
        module = importlib.import_module(name)
        defined = (
            key for key, item in vars(module).items() if getattr(item, "__module__", "") == name
        )
        for key in getattr(module, "__all__", None) or (k for k in defined if k[0] != "_"):
            item, title = getattr(module, key), f"{name}.{key}"
            yield title
            if inspect.isclass(item):
                yield from _class_facts(title, item)
            elif callable(item):
                yield from _call_facts(title, item)


def _class_facts(title, kind):
    for base in kind.__mro__[1:]:
        if issubclass(base, BaseException):
            yield f"{title} is a {base.__name__}"
    if issubclass(kind, BaseException):
        yield f"{title} has status {kind.status} and slug {kind.slug}"
    if issubclass(kind, BaseModel):
        yield from (f"{title}.{field}" for field in kind.model_fields)
        if kind.model_config.get("extra") == "forbid":
            required = [key for key, field in kind.model_fields.items() if field.is_required()]
            yield f"{title} requires {required}"
    elif dataclasses.is_dataclass(kind) or issubclass(kind, tuple):
        yield from _call_facts(title, kind)
    ours = (base for base in kind.__mro__ if base.__module__.startswith("jointrank"))
    for key in sorted({key for base in ours for key in vars(base)}):
        if key in _SPECIAL or not key.startswith(("_", "model_")):
            yield f"{title}.{key}"
            if inspect.isroutine(member := getattr(kind, key)):
                yield from _call_facts(f"{title}.{key}", member)


def _call_facts(title, function):
    parameters = list(inspect.signature(function).parameters.values())
    if inspect.iscoroutinefunction(function):
        yield f"{title} is awaited"
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    yield f"{title} requires {[p.name for p in named if p.default is p.empty]}"
    for place, parameter in enumerate(parameters):
        if parameter.kind is parameter.VAR_KEYWORD:
            (options,) = typing.get_args(parameter.annotation)
            yield from (f"{title} takes {key}" for key in typing.get_type_hints(options))
        elif parameter in named and parameter.name != "self":
            yield f"{title} takes {parameter.name}"
            if parameter.kind is not parameter.KEYWORD_ONLY:
                yield f"{title} takes {parameter.name} in place {place}"
            if isinstance(parameter.default, _PLAIN):
                yield f"{title} takes {parameter.name}, by default {parameter.default!r}"


def command_facts():
    context = click.Context(main)
    commands = {f"jointrank {n}": main.get_command(context, n) for n in main.list_commands(context)}
    page = importlib.import_module("jointrank.loadtest.page").main
    for title, command in (commands | {"jointrank": main, "loadtest.page": page}).items():
        arguments = [p for p in command.params if isinstance(p, click.Argument)]
        yield f"{title} requires {[p.opts[0] for p in command.params if p.required]}"
        for parameter in command.params:
            flags = parameter.opts + parameter.secondary_opts
            if parameter in arguments:
                flags = [f"argument {arguments.index(parameter)}"]
            for flag in flags:
                yield from (f"{title} {flag}{fact}" for fact in _parameter_facts(parameter))


def _parameter_facts(parameter):
    yield " is a switch" if getattr(parameter, "is_flag", False) else " takes a value"
    if parameter.multiple or parameter.nargs == -1:
        yield " repeats"
    if parameter.envvar:
        yield f" reads {parameter.envvar}"
    if isinstance(parameter.default, _PLAIN[1:]):
        yield f" is by default {parameter.default!r}"
    yield from (f" may be {choice}" for choice in getattr(parameter.type, "choices", ()))


def route_facts(server):
    schema = server.get("/openapi.json").json()
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            title = f"{method.upper()} {path}"
            yield f"{title} is {operation['operationId']}"
            yield from (f"{title} takes {each['name']}" for each in operation.get("parameters", ()))
            for status, reply in operation["responses"].items():
                yield from (f"{title} gives {status} as {t}" for t in reply.get("content", [None]))
    for name, model in schema["components"]["schemas"].items():
        yield from (f"schema {name} has {field}" for field in model["properties"])
    for path in ("/", "/docs", "/healthz", "/readyz"):
        yield f"HEAD {path} gives {server.head(path).status_code}"
    for line in server.get("/metrics").text.splitlines():
        if line.startswith("# TYPE jointrank_"):
            yield f"metric {line.removeprefix('# TYPE ')}"


def facts(server):
    return list(dict.fromkeys([*python_facts(), *command_facts(), *route_facts(server)]))


if __name__ == "__main__":
    import sys
    import tempfile
    from pathlib import Path

    sys.path.insert(0, str(Path(__file__).parents[1]))
    from support.live_server import LiveServer

    with tempfile.TemporaryDirectory() as data, LiveServer(data) as live, live.client() as http:
        print(*facts(http), sep="\n")
