"""Keeps tokens out of everything that is printed or saved."""

_secrets: set[str] = set()


def protect(secret: str) -> str:
    if secret:
        _secrets.add(secret)
    return secret


def scrub(text: str) -> str:
    for secret in tuple(_secrets):
        text = text.replace(secret, "<redacted>")
    return text
