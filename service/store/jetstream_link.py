"""The connection to one JetStream stream: its requests, their retries, and whether it is well."""

import asyncio
import base64
import contextlib
import logging
import secrets
import ssl
from collections.abc import AsyncIterator
from time import monotonic
from typing import Any, NamedTuple

import nats.errors
import orjson
from nats.aio.client import Client
from nats.js import JetStreamContext

from jointrank.errors import BadInput, StoreError
from jointrank.service.settings import NatsSettings

FORMAT = 1
WRONG_SEQUENCE = (10071, 10164)
LATEST_ONLY = {"Nats-Rollup": "sub"}  # the header of a message that replaces its subject's others

_NO_MESSAGE, _NO_STREAM, _NAME_IN_USE, _NOT_DELETED = 10037, 10059, 10058, (10043, 10057)
_NOT_A_CLUSTER = 10074
_PASSING = (10004, 10005, 10008, 10009, 10118)  # no peers, no leader or a stream offline
_ATTEMPT_S = 1.0
_PAUSE_S = 0.05
_PROBE_S = 1.0
_START_S = 60.0  # a cluster that starts with us first elects its leaders
_PART_BYTES = 256 * 1024
_TLS_REFUSALS = (ssl.SSLError, nats.errors.SecureConnFailedError, nats.errors.SecureConnWantedError)

log = logging.getLogger("jointrank")

Reply = dict[str, Any]


class Message(NamedTuple):
    sequence: int
    subject: str
    data: bytes


def error_code(reply: Reply) -> int:
    code: int = reply["error"].get("err_code", -1) if "error" in reply else 0
    return code


class Link:
    """Sends requests to one stream, and retries them.

    While `trouble` is set, every request fails at once, and a probe looks for the end of it.
    """

    def __init__(self, settings: NatsSettings) -> None:
        self.settings, self.stream, self.trouble = settings, settings.stream, ""
        self._client = Client()
        self._identity = ""  # the stream's description, which a new stream would not share
        self._last_error = "no reply"
        self._probe_due = asyncio.Event()
        self._watching: asyncio.Task[None] | None = None

    @property
    def part_bytes(self) -> int:
        """Return the most to put in one message. A read sends it back a third larger."""
        return min(_PART_BYTES, self._client.max_payload // 2)

    def jetstream(self) -> JetStreamContext:
        """Return the NATS client's own interface, which has none of this class's retries."""
        if self.trouble:
            raise self.gave_up()
        return self._client.jetstream(timeout=self.settings.timeout_s)

    async def open(self, *, create: bool) -> None:
        await self._connect()
        await self._find_stream(create)
        self._watching = asyncio.create_task(self._watch())

    async def close(self) -> None:
        if self._watching:
            self._watching.cancel()
        with contextlib.suppress(OSError, RuntimeError, nats.errors.Error):
            await asyncio.wait_for(self._client.close(), _ATTEMPT_S)

    async def attempts(self, patience_s: float = 0) -> AsyncIterator[None]:
        """Yield once for each attempt, until time is up. A stall of this process costs only one."""
        left_s = patience_s or self.settings.timeout_s
        while left_s > 0 and (patience_s or not self.trouble):
            began = monotonic()
            yield
            await asyncio.sleep(_PAUSE_S)
            left_s -= min(monotonic() - began, _ATTEMPT_S)

    def gave_up(self, fate: str = "Nothing was changed; try again") -> StoreError:
        """Return the error for a request whose attempts are over, and refuse further requests."""
        self._report(self._no_answer())
        self._probe_due.set()
        return StoreError(f"{self.trouble}. {fate}")

    async def send(
        self, subject: str, data: bytes, headers: dict[str, str] | None = None
    ) -> Reply | None:
        """Make one attempt. Return None if no node took it, or raise `TimeoutError` if unsure."""
        if not self._client.is_connected:  # the client would keep it, and send it much later
            return None
        try:
            async with asyncio.timeout(_ATTEMPT_S):
                message = await self._client.request(subject, data, 2 * _ATTEMPT_S, False, headers)
        except nats.errors.NoRespondersError:
            self._last_error = "no node leads the stream"
            return None
        except (OSError, nats.errors.Error) as error:
            self._last_error = str(error) or "no reply"
            raise TimeoutError from error
        reply: Reply = orjson.loads(message.data)
        if error_code(reply) in _PASSING:
            self._last_error = reply["error"].get("description", "")
            return None
        return reply

    async def request(
        self,
        subject: str,
        data: bytes,
        headers: dict[str, str] | None = None,
        *,
        allow: tuple[int, ...] = (),
        patience_s: float = 0,
    ) -> Reply:
        """Send what may safely arrive twice. An error is raised unless its code is in `allow`."""
        async for _ in self.attempts(patience_s):
            with contextlib.suppress(TimeoutError):
                if (reply := await self.send(subject, data, headers)) is not None:
                    if error_code(reply) not in (0, *allow):
                        raise self.refusal(reply)
                    return reply
        raise self.gave_up()

    def refusal(self, reply: Reply) -> StoreError:
        return StoreError(
            f"JetStream refused a request on the stream {self.stream} "
            f"({reply['error'].get('description')}); check the NATS servers' limits and logs"
        )

    async def publish(self, subject: str, data: bytes) -> int:
        return int((await self.request(subject, data))["seq"])

    async def fence(self, subject: str) -> int:
        """Commit an empty message. Whatever was acknowledged earlier has a lower sequence."""
        return int((await self.request(subject, b"", LATEST_ONLY))["seq"])

    async def at(self, sequence: int) -> Message | None:
        return await self._get(seq=sequence)

    async def following(self, subject: str, after: int) -> Message | None:
        return await self._get(seq=after + 1, next_by_subj=subject)

    async def last(self, subject: str) -> Message | None:
        return await self._get(last_by_subj=subject)

    async def subjects(self, pattern: str, *, fresh: bool = False) -> list[str]:
        """List the matching subjects that hold a message. With `fresh`, no new one is missed."""
        fence = await self.fence(f"{self.stream}.probe") if fresh else 0
        async for _ in self.attempts():
            found: list[str] = []
            while True:
                reply = await self._api("INFO", subjects_filter=pattern, offset=len(found))
                found += (page := reply["state"].get("subjects") or ())
                if reply["state"]["last_seq"] < fence:
                    break
                if not page or len(found) >= reply.get("total", 0):
                    return found
        raise self.gave_up()

    async def purge(self, subject: str, before: int) -> None:
        if before > 1:  # JetStream takes 0 and 1 to mean everything
            await self._api("PURGE", filter=subject, seq=before)

    async def remove(self, sequence: int) -> None:
        await self._api("MSG.DELETE", (_NO_MESSAGE, *_NOT_DELETED), seq=sequence, no_erase=True)

    async def _get(self, **which: Any) -> Message | None:
        found = (await self._api("MSG.GET", (_NO_MESSAGE,), **which)).get("message")
        if found is None:
            return None
        return Message(found["seq"], found["subject"], base64.b64decode(found.get("data", "")))

    async def _api(
        self, verb: str, allow: tuple[int, ...] = (), patience_s: float = 0, **fields: Any
    ) -> Reply:
        subject = f"$JS.API.STREAM.{verb}.{self.stream}"
        return await self.request(subject, orjson.dumps(fields), allow=allow, patience_s=patience_s)

    async def _connect(self) -> None:
        settings = self.settings
        refused: asyncio.Future[str] = asyncio.Future()  # a reset often follows, and says less

        async def failed(error: Exception) -> None:
            self._last_error = str(error) or type(error).__name__
            lasts = isinstance(error, _TLS_REFUSALS) or "authorization" in self._last_error.lower()
            if lasts and not refused.done():
                refused.set_result(self._last_error)

        self._client = Client()
        connecting = asyncio.create_task(
            self._client.connect(
                list(settings.urls),
                error_cb=failed,
                name="jointrank",
                max_reconnect_attempts=-1,
                reconnect_time_wait=0.2,  # type: ignore[arg-type]
                ping_interval=1,
                max_outstanding_pings=3,
                user=settings.user,
                password=settings.password,
                token=settings.token,
                user_credentials=settings.credentials,
                tls=_tls(settings),
            )
        )
        either: list[asyncio.Future[Any]] = [connecting, refused]
        try:
            await asyncio.wait(
                either, timeout=3 * settings.timeout_s, return_when=asyncio.FIRST_COMPLETED
            )
        finally:
            connecting.cancel()
        if connecting.done() and not connecting.cancelled():
            if (error := connecting.exception()) is None:
                return
            self._last_error = str(error)
        cause = refused.result() if refused.done() else self._last_error
        raise StoreError(
            f"cannot connect to NATS at {settings.addresses} ({cause}); check --nats, "
            "the credentials and the TLS settings"
        )

    async def _find_stream(self, create: bool) -> None:
        reply = await self._api("INFO", (_NO_STREAM,), _START_S)
        if error_code(reply) and not create:
            raise StoreError(
                f"NATS at {self.settings.addresses} has no stream {self.stream}; "
                "name the servers' stream with --nats-stream"
            )
        if error_code(reply):
            allow = (_NAME_IN_USE, _NOT_A_CLUSTER)
            reply = await self._api("CREATE", allow, _START_S, **self._configuration())
            if error_code(reply) == _NOT_A_CLUSTER:
                raise StoreError(
                    f"NATS at {self.settings.addresses} is one node and cannot keep "
                    f"{self.settings.replicas} copies; start a cluster, or use --nats-replicas 1"
                )
            async for _ in self.attempts(_START_S):  # another replica's may still be on its way
                if not error_code(reply := await self._api("INFO", (_NO_STREAM,), _START_S)):
                    break
            else:
                raise self.gave_up()
        self._identity = self._check(reply["config"])
        await self.request(f"{self.stream}.probe", b"", LATEST_ONLY, patience_s=_START_S)

    def _configuration(self) -> Reply:
        return {
            "name": self.stream,
            "description": f"jointrank format {FORMAT} {secrets.token_hex(8)}",
            "subjects": [f"{self.stream}.>"],
            "num_replicas": self.settings.replicas,
            "storage": "file",
            "retention": "limits",
            "discard": "new",
            "allow_rollup_hdrs": True,
        }

    def _check(self, config: Reply) -> str:
        """Refuse a stream that is foreign, from a later release, or set to drop messages."""
        identity: str = config.get("description", "")
        words = identity.split()
        if words[:2] != ["jointrank", "format"] or len(words) != 4:
            raise StoreError(
                f"the stream {self.stream} is not a jointrank store; choose another --nats-stream"
            )
        if words[2] != str(FORMAT):
            raise StoreError(
                f"the stream {self.stream} has format {words[2]} and this release reads format "
                f"{FORMAT}; upgrade jointrank"
            )
        for limit in ("max_age", "max_msgs_per_subject"):
            if config.get(limit, 0) > 0:
                raise StoreError(
                    f"the stream {self.stream} has a {limit}, which would drop boards; "
                    "remove it and use --retain"
                )
        return identity

    async def _watch(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._probe_due.wait(), _PROBE_S)
            self._probe_due.clear()
            try:
                await self._probe()
            except StoreError as error:
                self._report(str(error))
                await asyncio.sleep(_PAUSE_S)

    async def _probe(self) -> None:
        """Check for a quorum by a commit, since a leader without one goes on answering reads."""
        if self._client.is_closed:
            await self._connect()
        patience_s = self.settings.timeout_s
        await self.request(f"{self.stream}.probe", b"", LATEST_ONLY, patience_s=patience_s)
        config = (await self._api("INFO", (), patience_s))["config"]
        if config.get("description") != self._identity:
            self.trouble = ""
            self._report(f"the stream {self.stream} has been replaced; restart this server")
            await asyncio.Future()  # positions in the old stream mean nothing in the new one
        if self.trouble:
            self.trouble = ""
            log.info("JetStream answers again")

    def _report(self, trouble: str) -> None:
        if not self.trouble:
            self.trouble = trouble
            if self._watching:
                log.error("Requests are refused: %s", trouble)

    def _no_answer(self) -> str:
        return f"JetStream has no quorum or cannot be reached ({self._last_error})"


def _tls(settings: NatsSettings) -> ssl.SSLContext | None:
    if not (settings.ca_certs or settings.certfile):
        return None
    try:
        context = ssl.create_default_context(cafile=settings.ca_certs)
        if settings.certfile:
            context.load_cert_chain(settings.certfile, settings.keyfile)
    except OSError as error:
        raise BadInput(
            f"TLS for NATS cannot be set up ({error}); check --nats-ca-certs, --nats-certfile "
            "and --nats-keyfile"
        ) from None
    return context
