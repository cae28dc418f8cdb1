"""Who may call: bearer keys, and without keys a guard against other sites' pages."""

import functools
import ipaddress
import re
from collections.abc import Mapping
from hmac import compare_digest

from jointrank.errors import BadInput, Forbidden, Unauthorized, show
from jointrank.service.settings import Settings

PROBES = frozenset({"/healthz", "/readyz", "/metrics"})

_READING_POSTS = (
    "/what-if",
    "/reference",
    "/query",
    "/cascade",
    "/distributions",
    "/sheet",
    "/v1/tickets",
    "/v1/exposure",
)
_HOST = re.compile(r"(?:\[([^\]]+)\]|([^:\[\]]+))(?::[0-9]*)?")


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def is_reading(method: str, path: str) -> bool:
    """Say whether a request changes nothing."""
    return method in ("GET", "HEAD") or (method == "POST" and path.endswith(_READING_POSTS))


def check_settings(settings: Settings) -> None:
    """Refuse to start with keys that cannot work, or open to a network by accident."""
    keys = settings.write_keys + settings.read_keys
    if not all(re.fullmatch("[!-~]+", key) for key in keys):
        raise BadInput("a key is empty or holds a space or non-ASCII text; use plain characters")
    if set(settings.write_keys) & set(settings.read_keys):
        raise BadInput("one key is both a --write-key and a --read-key; a write key reads too")
    if not (keys or settings.allow_anonymous or is_loopback(settings.host)):
        raise BadInput(
            f"--host: {show(settings.host)} is beyond loopback and there is no key; give "
            "--write-key (JOINTRANK_WRITE_KEYS), or --allow-anonymous to let anyone in"
        )


def _host_name(header: str) -> str:
    parts = _HOST.fullmatch(header)
    return (parts[1] or parts[2] if parts else header).lower().removesuffix(".")


class Access:
    """Checks each request's key, or on a server without keys its `Host` and `Origin`."""

    def __init__(self, settings: Settings) -> None:
        self._keys = [(key.encode(), True) for key in settings.write_keys]
        self._keys += [(key.encode(), False) for key in settings.read_keys]
        self._hosts = {*map(_host_name, settings.allowed_hosts), settings.host.lower()}
        self._any_host = "*" in self._hosts or bool(self._keys and not settings.allowed_hosts)
        self._any_address = not is_loopback(settings.host)
        self._knows_host_cached = functools.lru_cache(64)(self._knows_host)

    def check(self, method: str, path: str, headers: Mapping[bytes, bytes]) -> None:
        if path in PROBES:
            return
        host = headers.get(b"host", b"localhost")
        if not (self._any_host or self._knows_host_cached(host)):
            raise Forbidden(
                f"Host: {show(host.decode('latin-1'))} is not a name of this server; "
                "add it to --allowed-hosts"
            )
        if not path.startswith("/v1"):
            return  # the page and the schema hold no data
        if not self._keys:
            if b"origin" in headers or b"sec-fetch-site" in headers:
                _check_same_site(host, headers)
        elif not self._may_write(headers.get(b"authorization", b"")) and not is_reading(
            method, path
        ):
            raise Forbidden("Authorization: this key is read-only; use a write key")

    def _knows_host(self, header: bytes) -> bool:
        # Another site can point a name of its own at this server, but never a bare address.
        name = _host_name(header.decode("latin-1"))
        return (
            name in self._hosts or is_loopback(name) or bool(self._any_address and _address(name))
        )

    def _may_write(self, authorization: bytes) -> bool:
        """Say whether the bearer key is a write key, and refuse one that is unknown."""
        scheme, _, given = authorization.partition(b" ")
        given, known, writes = given.strip(), False, False
        for key, may_write in self._keys:  # all of them, so that the time gives nothing away
            same = compare_digest(given, key)
            known |= same
            writes |= same & may_write
        if not known or scheme.lower() != b"bearer":
            raise Unauthorized(
                f"Authorization: the key is {'wrong' if authorization else 'missing'}; "
                "send `Authorization: Bearer KEY`"
            )
        return writes


def _check_same_site(host: bytes, headers: Mapping[bytes, bytes]) -> None:
    origin = headers.get(b"origin")
    own_origin = origin is None or origin.partition(b"://")[2].lower() == host.lower()
    if not own_origin or headers.get(b"sec-fetch-site", b"none") not in (b"none", b"same-origin"):
        site = show(origin.decode("latin-1")) if origin else "another site"
        raise Forbidden(
            f"Origin: a page from {site} may not call a server that has no key; "
            "use this server's own page, or start it with --write-key"
        )
