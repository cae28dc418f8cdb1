"""The `--nats` options, which reach a command as one `NatsSettings`, or None."""

import functools
import re
from typing import Any, cast
from urllib.parse import urlsplit

import click

from jointrank.errors import BadInput, show
from jointrank.service.commands.options import F, setting
from jointrank.service.settings import NatsSettings

_FILE = click.Path(exists=True, dir_okay=False)
_DETAILS: dict[str, tuple[str, Any]] = {
    "stream": ("The stream that holds the boards.", str),
    "replicas": ("Copies of the stream, if it has to be made.", click.IntRange(1, 5)),
    "timeout_s": ("How long a request waits for a quorum.", click.FloatRange(0.1, 600)),
    "user": ("A NATS user.", str),
    "password": ("That user's password.", str),
    "token": ("A NATS token.", str),
    "credentials": ("A NATS .creds file.", _FILE),
    "ca_certs": ("Use TLS to NATS, and trust these certificates.", _FILE),
    "certfile": ("A client certificate for NATS.", _FILE),
    "keyfile": ("That certificate's private key.", _FILE),
}
_NEEDS = {"keyfile": "certfile", "user": "password", "password": "user"}


def nats_options(command: F) -> F:
    """Add the `--nats` options to a command, which gets them as the one argument `nats`."""

    @functools.wraps(command)
    def gathered(*, nats: str | None, **others: Any) -> Any:
        details = {field: others.pop(f"nats_{field}") for field in _DETAILS}
        return command(nats=_settings(nats, details), **others)

    for field, (meaning, kind) in reversed(_DETAILS.items()):
        default = getattr(NatsSettings, field)
        setting(_flag(field), type=kind, default=default, help=meaning)(gathered)
    meaning = "Keep boards in NATS JetStream, not SQLite. Separate several servers with commas."
    return cast(F, setting("--nats", metavar="URL", help=meaning)(gathered))


def _flag(field: str) -> str:
    return "--nats-" + field.replace("_", "-")


def _settings(urls: str | None, details: dict[str, Any]) -> NatsSettings | None:
    if urls is None:
        for field, value in details.items():
            if value != getattr(NatsSettings, field):
                raise BadInput(f"{_flag(field)}: it has no use without --nats; give the URL too")
        return None
    for field, needed in _NEEDS.items():
        if details[field] and not details[needed]:
            raise BadInput(f"{_flag(needed)}: missing; {_flag(field)} needs it")
    if not re.fullmatch("[A-Za-z0-9_-]{1,32}", details["stream"]):
        raise BadInput(
            f"--nats-stream: {show(details['stream'])} cannot name a stream; "
            "use 1 to 32 of A-Z a-z 0-9 _ -"
        )
    return NatsSettings(tuple(_url(url.strip()) for url in urls.split(",")), **details)


def _url(text: str) -> str:
    url = text if "://" in text else f"nats://{text}"
    try:
        parts = urlsplit(url)
        extra = parts.path.strip("/") or parts.query or parts.fragment
        if parts.scheme in ("nats", "tls") and parts.hostname and parts.port != 0 and not extra:
            return url
    except ValueError:
        pass
    # Not quoted, since it may hold a password.
    raise BadInput(
        "--nats: write each server as nats://HOST:PORT or tls://HOST:PORT, and give a password "
        "as JOINTRANK_NATS_PASSWORD"
    )
