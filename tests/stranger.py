"""Another user of the machine, who tries the doors of a cluster that a test has started."""

import json
import os
import socket
import ssl
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import msgpack

UID = 54321  # owns nothing
_ENCRYPTED_GOSSIP = b"\x0a"


def doors_of(backend):
    """Each is a kind, and an address or a path."""
    doors = []
    for agent in backend.agents.values():
        at = agent.location
        doors += [("http", at.host, at.http)]
        doors += [("nomad-rpc", at.host, at.rpc), ("gossip", at.host, at.serf)] * agent.is_server
    for name, ports in backend.consul._ports.items() if backend.consul else ():
        doors += [("http", "127.0.0.1", ports[0]), ("gossip", "127.0.0.1", ports[1])]
        doors += [("consul-rpc", "127.0.0.1", ports[2])] * (name == "consul-server")
    return doors


def gets_through(doors):
    """Those that let in someone with no credentials. If we are root, that is another user."""
    answer = subprocess.check_output([sys.executable, __file__], input=json.dumps(doors), text=True)
    return list(map(tuple, json.loads(answer)))


def _answers(address, request, before_tls=None):
    """To the request in the clear, and under TLS without a certificate."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    for encrypted in [False] if before_tls is None else [False, True]:
        # Outside the `suppress`: that nothing listens there would prove nothing.
        with socket.create_connection(address, 30) as plain, suppress(ssl.SSLError, ConnectionError):
            plain.sendall(before_tls if encrypted else b"")
            with tls.wrap_socket(plain) if encrypted else plain as connection:
                connection.sendall(request)
                yield connection.recv(4096)


def _opens(kind, *where):
    if kind == "http":
        request = b"GET /v1/agent/self HTTP/1.0\r\n\r\n"
        return any(b" 200 " in answer[:15] for answer in _answers(where, request, b""))
    if kind.endswith("-rpc"):
        plain, tls = (b"\x01", b"\x04") if kind == "nomad-rpc" else (b"\x00", b"\x03")
        request = plain + msgpack.packb({"ServiceMethod": "Status.Ping", "Seq": 0}) + msgpack.packb({})
        return any(b"Status.Ping" in answer for answer in _answers(where, request, tls))
    if kind == "gossip":
        ping = b"\x00" + msgpack.packb({"SeqNo": 1})
        return any(answer[:1] not in (b"", _ENCRYPTED_GOSSIP) for answer in _answers(where, ping))
    return any(os.access(Path(*where), wish) for wish in (os.R_OK, os.W_OK, os.X_OK))


if __name__ == "__main__":
    "loaded while Python's files are within reach".encode("idna")
    if os.geteuid() == 0:
        os.setgroups([])
        os.setgid(UID)
        os.setuid(UID)
    print(json.dumps([door for door in json.load(sys.stdin) if _opens(*door)]))
