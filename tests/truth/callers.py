"""Callers, who look a service up in Nomad's discovery and try each address that is listed."""

import socket
import time

PAUSE = 0.15


def call(http, job, stop):
    """Until `stop` is set. Returns the time of each round, and whether it was served."""
    rounds = []
    while not stop.wait(PAUSE):
        listed = http.get("service", job.name, namespace=job.namespace) or ()
        served = any(_answers(job, entry["Address"], entry["Port"]) for entry in listed)
        rounds.append((time.time(), served))
    return rounds


def _answers(job, *address):
    try:
        with socket.create_connection(address, timeout=3) as connection:
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            return connection.recv(4096).endswith(job.key.encode())
    except OSError:
        return False
