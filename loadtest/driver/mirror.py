"""A server that does no work, to show what the load generator and the loopback cost alone.

Run as a script with the size of its answer. It prints its port, and serves one connection.
"""

import socket
import sys


def serve(size: int) -> None:
    reply = (
        b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n" % size
    )
    reply += b" " * size
    socket.setdefaulttimeout(30)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(listener.getsockname()[1], flush=True)
        connection, _ = listener.accept()
    with connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while request := connection.recv(65_536):
            if request.endswith(b"}"):
                connection.sendall(reply)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
