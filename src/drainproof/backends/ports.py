"""Blocks of loopback ports that no other cluster, of this run or another, will pick."""

import random
import socket
from contextlib import ExitStack

from drainproof.errors import Inconclusive

BLOCK = 32
_STARTS = range(10_016, 32_000, BLOCK)  # below the range that the kernel hands out


def claim(held: ExitStack) -> range:
    """Free ports, ours until `held` closes. The claim is a socket on the port before them."""
    # Not the shared generator: a test that seeds it would send every worker to the same block.
    for start in random.SystemRandom().sample(_STARTS, len(_STARTS)):
        if claimed := _bind(start):
            ports = range(start + 1, start + BLOCK)
            if all(map(_is_free, ports)):
                held.enter_context(claimed)
                return ports
            claimed.close()
    raise Inconclusive(f"there are no free ports on loopback between {_STARTS.start} and {_STARTS.stop}")


def _bind(port: int) -> socket.socket | None:
    attempt = socket.socket()
    try:
        attempt.bind(("127.0.0.1", port))
    except OSError:
        attempt.close()
        return None
    return attempt


def _is_free(port: int) -> bool:
    if attempt := _bind(port):
        attempt.close()
    return attempt is not None
