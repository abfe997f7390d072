"""Callers, who look a service up in Nomad's discovery and try each address that is listed."""

import socket
import time

PAUSE, COUNT_PAUSE = 0.15, 0.25


def call(http, job, stop):
    """Until `stop` is set. Returns the time of each round, and whether it was served."""
    rounds = []
    while not stop.wait(PAUSE):
        listed = http.get("service", job.name, namespace=job.namespace) or ()
        served = any(_answers(job, entry["Address"], entry["Port"]) for entry in listed)
        rounds.append((time.time(), served))
    return rounds


def count(http, job, stop):
    """Until `stop` is set. Returns the time of each round, and how many addresses answered."""

    def answering():
        listed = http.get("service", job.name, namespace=job.namespace) or ()
        return sum(_answers(job, entry["Address"], entry["Port"]) for entry in listed)

    rounds = [(time.time(), answering())]
    while not stop.wait(COUNT_PAUSE):
        if (answers := answering()) < rounds[-1][1]:
            answers = answering()  # a list that aged while we were starved of CPU lacks the replacement
        rounds.append((time.time(), answers))
    return rounds


def _answers(job, *address):
    try:
        with socket.create_connection(address, timeout=3) as connection:
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            return connection.recv(4096).endswith(job.key.encode())
    except OSError:
        return False
