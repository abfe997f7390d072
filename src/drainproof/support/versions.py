"""Nomad's version numbers."""

import re
from functools import cache
from typing import NamedTuple

from drainproof.errors import BadInput

PATTERN = r"[vV]?(\d+)\.(\d+)\.(\d+)(?:-[0-9A-Za-z.-]+)?(?:\+[0-9A-Za-z.-]+)?"


class Release(NamedTuple):
    major: int
    minor: int
    patch: int

    @classmethod
    @cache
    def of(cls, version: str) -> "Release":
        """A `-dev` or `-rc.1` build counts as the release it leads to; `+ent` changes nothing."""
        if not (match := re.fullmatch(PATTERN, version.strip())):
            raise BadInput(f"{version!r} is not a Nomad version such as 1.11.3")
        return cls(*map(int, match.groups()))

    def includes(self, *arrivals: str) -> bool:
        """Whether this release has a change that came in `arrivals`: one release and its backports."""
        releases = [Release.of(version) for version in arrivals]
        backported = any(self[:2] == other[:2] and self >= other for other in releases)
        return backported or (bool(releases) and self >= max(releases))


def is_development(version: str) -> bool:
    return version.partition("+")[0].endswith("-dev")
