"""A loopback proxy that plays one scripted fault per request, and then behaves."""

import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import orjson

LOSE_REQUEST, LOSE_REPLY, HALF_REPLY, STALL = "lose request", "lose reply", "half reply", "stall"


def canned(status, body=b"", media_type="text/html", **headers):
    """A reply of the proxy's own. The request goes no further."""
    lines = [f"HTTP/1.1 {status} X", f"content-type: {media_type}", "connection: close"]
    lines += [f"{name.replace('_', '-')}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", ""]).encode() + body


def problem(status, slug, **headers):
    fields = {"type": f"urn:jointrank:problem:{slug}", "title": "T", "detail": f"it is {slug}"}
    body = orjson.dumps(fields | {"status": status})
    return canned(status, body, "application/problem+json", **headers)


class FlakyProxy(ThreadingHTTPServer):
    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.upstream, self.script, self.seen = upstream, deque(), []
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def relay(self):
        proxy, body = self.server, self.rfile.read(int(self.headers.get("content-length", 0)))
        proxy.seen.append((self.command, self.path, body))
        fault = proxy.script.popleft() if proxy.script else None
        if isinstance(fault, bytes):
            self.wfile.write(fault)
        elif fault == STALL:
            proxy.closing.wait(60)
        elif fault != LOSE_REQUEST:
            headers = httpx.Headers(self.headers.items())
            reply = proxy.upstream.request(self.command, self.path, content=body, headers=headers)
            kind, size = reply.headers.get("content-type", ""), len(reply.content)
            whole = canned(reply.status_code, reply.content, kind, content_length=size)
            if fault != LOSE_REPLY:
                self.wfile.write(whole[: -size // 2] if fault == HALF_REPLY else whole)

    do_GET = do_PUT = do_POST = do_DELETE = relay
