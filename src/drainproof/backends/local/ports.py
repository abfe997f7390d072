"""Blocks of loopback ports that no other cluster, of this run or another, will pick."""

import random
import socket
from contextlib import ExitStack, suppress
from itertools import chain

from drainproof.errors import Inconclusive

BLOCK = 32
_STARTS = range(10_016, 32_000, BLOCK)  # below the range that the kernel hands out


class PortTaken(Inconclusive):
    """Something else bound a port after we had found it free."""


def claim(held: ExitStack) -> range:
    """Free ports, ours until `held` closes. The claim is a socket on the port before them."""
    # Not the shared generator: a test that seeds it would send every worker to the same block.
    first = random.Random().randrange(len(_STARTS))
    for start in chain(_STARTS[first:], _STARTS[:first]):
        with suppress(OSError), ExitStack() as attempt:
            attempt.enter_context(socket.socket()).bind(("127.0.0.1", start))
            for port in (ports := range(start + 1, start + BLOCK)):
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", port))
            held.push(attempt.pop_all())
            return ports
    raise Inconclusive(f"there are no free ports on loopback between {_STARTS.start} and {_STARTS.stop}")
