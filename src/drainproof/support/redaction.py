"""Makes text fit to print or save: without tokens, and without what UTF-8 cannot hold."""

from collections.abc import Iterator
from itertools import takewhile

HIDDEN = "<redacted>"

# pytest shortens a long value to its two ends, so a part of a token is hidden too, from this length on.
_PART = 8
_STEP = 4

_secrets: set[str] = set()
_words: set[str] = set()


def protect(secret: str) -> str:
    if secret:
        _secrets.add(secret)
    return secret


def protect_any(secret: str) -> None:
    """A short one may be an ordinary word, so it is hidden only in logs: it would garble a history."""
    if secret:
        (_secrets if len(secret) >= _PART else _words).add(secret)


def scrub_log(text: str) -> str:
    text = scrub(text)
    for word in sorted(_words, key=len, reverse=True):
        text = text.replace(word, HIDDEN)
    return text


def scrub(text: str) -> str:
    secrets = tuple(_secrets)
    for secret in secrets:
        text = text.replace(secret, HIDDEN)
    parts = {part for secret in secrets for part in _parts_in(text, secret)}
    for part in sorted(parts, key=len, reverse=True):
        text = text.replace(part, HIDDEN)
    return text.encode(errors="replace").decode()


def _parts_in(text: str, secret: str) -> Iterator[str]:
    """Every long enough part holds one of a few short anchors, and those are quick to find."""
    width = _PART - _STEP + 1
    for offset in range(0, len(secret) - width + 1, _STEP):
        found = -1
        while (found := text.find(secret[offset : offset + width], found + 1)) >= 0:
            before = _common(secret[:offset][::-1], text[max(found - offset, 0) : found][::-1])
            part = before[::-1] + _common(secret[offset:], text[found : found + len(secret)])
            if len(part) >= _PART and not part.isdigit():  # digits alone are more likely a number's
                yield part


def _common(one: str, other: str) -> str:
    return "".join(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


def printable(text: str) -> str:
    """One line that a terminal shows and does not obey, whatever names are in it."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in scrub(text))
