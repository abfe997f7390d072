"""How a bug is declared."""

from dataclasses import KW_ONLY, dataclass

from drainproof.bugs.effects import Effect
from drainproof.bugs.scene import Cause, cause, name_of


@dataclass
class Bug:
    """Stands above its cause, or alone if what it `does` needs none. See docs/reference/known-issues.md."""

    id: str
    summary: str
    does: Effect
    _: KW_ONLY
    link: str = ""  # within github.com/hashicorp/nomad
    introduced: str = ""  # releases, with spaces between them,
    fixed: str = ""  # as these are
    shown_by: str = ""  # within e2e/
    red: str | None = None
    green: str | None = None
    racy: bool = False
    cause: str | None = None

    def __post_init__(self) -> None:
        BUGS.append(self)

    def __call__(self, check: Cause) -> Cause:
        self.cause = name_of(check)
        return cause(check)


BUGS: list[Bug] = []
