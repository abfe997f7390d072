"""Durations as users give them: seconds, or Nomad's own strings such as "1m30s"."""

import math
import re

from drainproof.errors import BadInput

Duration = float | str

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_PART = rf"(\d+\.?\d*|\.\d+)\s*({'|'.join(_UNITS)})\s*"


def is_duration(text: str) -> bool:
    return re.fullmatch(f"(?:{_PART})+", text) is not None


def seconds(duration: Duration) -> float:
    text = str(duration).strip().lower()
    if is_duration(text):
        return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_PART, text))
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise BadInput(f'{duration!r} is not a duration: give seconds, or a string such as "1m30s"')
    return value


def for_nomad(duration: Duration) -> str:
    return f"{math.ceil(round(seconds(duration) * 1000, 6))}ms"


def in_words(seconds: float) -> str:
    """Such as `0.4 s`, `12 s`, `5 min` or `1 h 2 min`."""
    if seconds < 120:
        return f"{round(seconds, 1 if seconds < 10 else None):g} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return " ".join(([f"{hours} h"] if hours else []) + ([f"{minutes} min"] if minutes else []))
