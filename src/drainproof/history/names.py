"""How people name a job."""

from fnmatch import fnmatchcase

from drainproof.history.records import JobKey


def job_name(key: JobKey) -> str:
    return key[1] if key[0] == "default" else "/".join(key)


def is_named(key: JobKey, pattern: str) -> bool:
    """By its id, by `namespace/id`, or by a pattern of either."""
    return any(name == pattern or fnmatchcase(name, pattern) for name in (key[1], "/".join(key)))
