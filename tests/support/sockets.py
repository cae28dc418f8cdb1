"""Requests on a bare socket."""

import json
import socket
from http.client import HTTPResponse

from support.service_rig import DICE

EVENT = '{"inputs": {"ann": 2}}'


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=60)


def post(route, body=EVENT, extra=""):
    head = f"POST {DICE}/{route} HTTP/1.1\r\nHost: localhost\r\n{extra}"
    return f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()


def replies(connection):
    """The JSON of every reply until the server hangs up."""
    parts = connection.makefile("rb").read().split(b"HTTP/1.1 ")[1:]
    return [json.loads(part.partition(b"\r\n\r\n")[2]) for part in parts]


def exchange(connection, server, *parts):
    """Send the parts one by one, and read one reply."""
    for part in parts:
        connection.sendall(part)
        server.get("/healthz")
    reply = HTTPResponse(connection)
    reply.begin()
    return json.loads(reply.read())
