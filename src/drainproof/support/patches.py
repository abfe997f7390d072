"""What results say of the patch that `--changed` named."""

from msgspec import Struct


class SourceLine(Struct, frozen=True):
    path: str
    number: int
    text: str


class LinesRun(Struct, frozen=True, kw_only=True):
    """Of the lines that the patch adds or alters, on a build with `-cover`."""

    nomad: str  # that build's path
    total: int = 0
    unrun: tuple[SourceLine, ...] = ()
    unmeasured: tuple[str, ...] = ()  # the files that the build does not count in
    doubt: str = ""


class PatchRun(Struct, frozen=True, kw_only=True):
    origin: str
    map: str  # in words
    budget: float
    chosen: tuple[str, ...] = ()  # the most specific first
    left_out: tuple[str, ...] = ()  # they reach it too, but there was no time
    unreached: tuple[str, ...] = ()  # the changed functions and files that no scenario runs
    nothing: str = ""  # why no scenario was chosen
    lines: LinesRun | None = None
