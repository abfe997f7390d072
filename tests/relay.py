"""Stands between drainproof and a cluster of the tests' own, as a load balancer or a proxy would."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from typing import NamedTuple
from urllib.parse import urlsplit


class Request(NamedTuple):
    method: str
    target: str
    headers: dict


class Relay(socketserver.ThreadingTCPServer):
    """Passes on one request for each connection. `refuse` may give a status to answer with instead."""

    daemon_threads = True

    def __init__(self, upstream, path=None, tls=None):
        self.upstream, self.tls = upstream, tls
        self.requests, self.streams, self.refuse = [], [], lambda request: None
        self.address_family = socket.AF_UNIX if path else socket.AF_INET
        super().__init__(str(path) if path else ("127.0.0.1", 0), _Handler)
        scheme = "https" if tls else "http"
        self.address = f"unix://{path}" if path else f"{scheme}://127.0.0.1:{self.server_address[1]}"

    def close_streams(self):
        while self.streams:
            with suppress(OSError):
                self.streams.pop().shutdown(socket.SHUT_RDWR)


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        relay, url = self.server, urlsplit(self.server.upstream.address)
        with suppress(OSError, ValueError), socket.create_connection((url.hostname, url.port)) as upstream:
            client = relay.tls.wrap_socket(self.request, server_side=True) if relay.tls else self.request
            reader = client.makefile("rb")
            method, target, _ = reader.readline().decode().split()
            lines = iter(lambda: reader.readline().decode().strip(), "")
            request = Request(method, target, dict(line.split(": ", 1) for line in lines))
            body = reader.read(int(request.headers.get("Content-Length", 0)))
            relay.requests.append(request)
            if status := relay.refuse(request):
                client.sendall(b"HTTP/1.1 %d No\r\nConnection: close\r\nContent-Length: 0\r\n\r\n" % status)
            elif method == "CONNECT":
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                threading.Thread(target=_copy, args=(client, upstream), daemon=True).start()
                _copy(upstream, client)
            else:
                self._pass_on(request, body, client, upstream)

    def _pass_on(self, request, body, client, upstream):
        if tls := self.server.upstream.tls_context():
            upstream = tls.wrap_socket(upstream, server_hostname="127.0.0.1")
        headers = "".join(f"{k}: {v}\r\n" for k, v in (request.headers | {"Connection": "close"}).items())
        with upstream, client:
            upstream.sendall(f"{request.method} {request.target} HTTP/1.1\r\n{headers}\r\n".encode() + body)
            if "/event/stream" in request.target:
                self.server.streams.append(upstream)
            _copy(upstream, client)


def _copy(source, target):
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)


@contextmanager
def relay_to(upstream, **how):
    with Relay(upstream, **how) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.05], daemon=True).start()
        yield relay
        relay.close_streams()
        relay.shutdown()
