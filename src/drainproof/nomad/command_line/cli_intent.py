"""What a `nomad` command line would do, as far as that can be told for certain."""

from collections.abc import Sequence
from typing import NamedTuple

_READS = (
    "version", "status", "node status", "job status", "job inspect", "job history", "job allocs",
    "alloc status", "alloc logs", "eval status", "deployment status", "service info", "server members",
)  # fmt: skip
_ELSEWHERE = {"address", "region", "token", "ui"}
_SWITCHES = {
    "enable", "disable", "yes", "detach", "monitor", "force", "no-deadline", "ignore-system",
    "keep-ineligible",
}  # fmt: skip
_VALUED = {"deadline", "m", "meta"}
_DISCREET = (
    "node drain", "node eligibility", "node status", "alloc status", "alloc stop", "alloc restart",
    "alloc signal", "job status", "job allocs", "job eval", "job stop", "job run", "job restart", "job scale",
    "deployment", "eval", "volume status", "volume deregister", "volume detach", "plugin status", "service",
)  # fmt: skip


class Intent(NamedTuple):
    changes_node: str | None = None  # as it was written: it may be a prefix
    drains: bool = False


def intent_of(arguments: Sequence[str]) -> Intent | None:
    """None for any command that is not known to be a read, or a change to one node."""
    if any(list(arguments[: len(read.split())]) == read.split() for read in _READS):
        flags = {_flag(word) for word in arguments if word.startswith("-")}
        return None if flags & _ELSEWHERE else Intent()
    if list(arguments[:2]) not in (["node", "drain"], ["node", "eligibility"]):
        return None
    flags, rest = set(), list(arguments[2:])
    while rest and rest[0].startswith("-"):
        word = rest.pop(0)
        flags.add(_flag(word))
        if _flag(word) in _VALUED and "=" not in word:
            del rest[:1]
    if len(rest) != 1 or not flags <= _SWITCHES | _VALUED:
        return None
    if not flags & {"enable", "disable"}:
        return Intent()
    return Intent(rest[0], drains=arguments[1] == "drain" and "enable" in flags)


def is_discreet(arguments: Sequence[str]) -> bool:
    """Whether it is known to print nothing of a job's contents, of variables or of tokens."""
    flags = {_flag(word) for word in arguments if word.startswith("-")}
    known = any(list(arguments[: len(verb.split())]) == verb.split() for verb in _DISCREET)
    return known and not flags & {"json", "t", "output"}


def _flag(word: str) -> str:
    return word.lstrip("-").partition("=")[0]
