"""Finds the job files in a folder by what they hold, and says of every other file why it is none."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from drainproof.errors import BadInput
from drainproof.nomad.command_line import jobspec
from drainproof.support import userfiles

# `nomad-pack render` heads each template with its name.
PACK_HEADING = re.compile(r"^[\w./-]+/[\w.-]+:[ \t]*$", re.MULTILINE)

TEMPLATE, COPY, EMBEDDED = "a template: render it first", "a backup", "a job inside other text"
NO_JOB = "no job"

_NAMES_A_JOB = (".nomad", ".nomad.hcl", ".nomad.json", ".job")
SUFFIXES = {".nomad", ".hcl", ".json", ".job"}
_TEMPLATES = {".tpl", ".tmpl", ".tftpl", ".ctmpl", ".template", ".j2", ".jinja", ".jinja2", ".erb", ".in"}
_BACKUPS = ("~", ".bak", ".backup", ".orig", ".old", ".rej", ".swp", ".save", ".disabled")
_OF_TOOLS = {
    ".git",
    ".hg",
    ".svn",
    ".jj",
    ".terraform",
    "node_modules",
    "__pycache__",
    "drainproof-artifacts",
}

# Heredocs, the insides of strings, and comments. One that is not closed runs to the end.
_NOT_CODE = re.compile(
    r'<<-?([\w-]+)[ \t]*\n.*?(?:^[ \t]*\1[ \t]*$|\Z)|(")(?:[^"\\\n]|\\.)*"?|/\*.*?(?:\*/|\Z)|(?:#|//)[^\n]*',
    re.MULTILINE | re.DOTALL,
)
_BEGINS_AS_A_JOB = re.compile(
    r'\s*(job\s*("|[\w-]+[ \t]*\{)|variable\s*["\w][\w -]*\{|(variables|locals)\s*\{)'
)


def _has(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"^[ \t]*(?:{pattern})", re.MULTILINE | re.IGNORECASE)


_JOB = _has(r'job[ \t]*(?:"|[\w-]*[ \t]*\{|\[\[|\{\{)')
_GROUP, _TASK = _has(r'group[ \t]*"'), _has(r'task[ \t]*"')
# Either the API's JSON, whole or cut short, or HCL's own JSON syntax.
_JOB_IN_JSON = re.compile(r'"(?i:taskgroups)"\s*:\s*\[|\A[\s\[{]*"Job"\s*:\s*\{')
_BLOCK_IN_JSON = re.compile(r'"(job|group|task)"\s*:\s*[{\[]')
_OTHER_KINDS = {
    "an agent's configuration": _has(
        r"(?:server|client|advertise|ports)[ \t]*\{|(?:data_dir|bind_addr)[ \t]*="
    ),
    "a volume specification": _has(r"plugin_id[ \t]*=|capability[ \t]*\{"),
    "an ACL policy": _has(r"(?:policy|capabilities)[ \t]*=|(?:namespace|node|agent)[ \t\"]*\{[ \t]*policy"),
    "variables": re.compile(r'\A\s*(?:[\w-]+[ \t]*=|variables?[ \t"]*\{)'),
}


@dataclass
class Search:
    """Each file is in one of the three."""

    found: list[Path] = field(default_factory=list)
    left_out: dict[Path, str] = field(default_factory=dict)  # with the reason
    faults: list[str] = field(default_factory=list)
    _seen: dict[str, Path] = field(default_factory=dict)

    @classmethod
    def of(cls, paths: Sequence[Path]) -> "Search":
        """A file that is named is a job file, whatever it looks like."""
        search = cls()
        search.found += [path for path in paths if not path.is_dir() and search._is_new(path)]
        for folder in filter(Path.is_dir, paths):
            for path in search._files_in(folder):
                search._sort(path)
        return search

    def _files_in(self, top: Path) -> Iterator[Path]:
        def refuse(error: OSError) -> None:
            self.faults.append(f"cannot read the folder {error.filename}: {error.strerror}")

        def enters(folder: Path) -> bool:
            if folder.name in _OF_TOOLS or os.path.exists(folder / "pyvenv.cfg"):  # noqa: PTH110 (never raises)
                self.left_out[folder] = "a tool's folder"
            elif folder.resolve() in top.resolve().parents:
                self.left_out[folder] = "a link to a folder above"
            return folder not in self.left_out and self._is_new(folder)

        if self._is_new(top):
            for parent, folders, names in os.walk(top, onerror=refuse, followlinks=True):
                folders[:] = [name for name in sorted(folders) if enters(Path(parent, name))]
                yield from (Path(parent, name) for name in sorted(names))

    def _is_new(self, path: Path) -> bool:
        real = os.path.realpath(path)
        if real not in self._seen:
            self._seen[real] = path
            return True
        if self._seen[real] != path:
            self.left_out[path] = "another name for what was read"
        return False

    def _sort(self, path: Path) -> None:
        if reason := _why_not(path):
            self.left_out[path] = reason
        elif self._is_new(path):
            self.found.append(path)


def holds_a_job(hcl: str) -> bool:
    """Even one with a mistake in it, so that it is refused and not passed over."""
    code = _code_of(hcl)
    return bool(_JOB.search(code) or (_GROUP.search(code) and _TASK.search(code)))


def is_json(text: str) -> bool:
    return bool(re.match(r'\s*(\{(?![{%#])|\[\s*[{\]"])', text))


def _code_of(hcl: str) -> str:
    return _NOT_CODE.sub(lambda found: found[2] or "", hcl)


def _why_not(path: Path) -> str | None:
    """None also for what may be a job but cannot be read: reading it will say why."""
    name = path.name.lower()
    suffixes = set(Path(name).suffixes)
    likely = Path(name).suffix in SUFFIXES and not name.startswith(("._", ".#"))
    if os.path.exists(path) and not path.is_file():  # noqa: PTH110
        return NO_JOB
    try:
        text = userfiles.beginning_of(path, jobspec.MAX_BYTES)
    except BadInput:
        return None if likely else "unreadable"
    if reason := _why_not_json(text) if is_json(text) else _why_not_hcl(text, likely):
        return None if reason == NO_JOB and likely and name.endswith(_NAMES_A_JOB) else reason
    return COPY if name.endswith(_BACKUPS) else TEMPLATE if suffixes & _TEMPLATES else None


def _why_not_json(text: str) -> str | None:
    if re.match(r'\s*\{\s*"version"\s*:\s*\d+\s*,\s*"taken_at"', text):
        return "a snapshot"
    return None if _JOB_IN_JSON.search(text) or len(set(_BLOCK_IN_JSON.findall(text))) == 3 else NO_JOB


def _why_not_hcl(text: str, likely: bool) -> str | None:
    if holds_a_job(text):
        alone = likely or PACK_HEADING.match(text.lstrip()) or _BEGINS_AS_A_JOB.match(_code_of(text))
        return None if alone or text.lstrip().startswith(("[[", "{{", "{%", "{#", "<%", "%{")) else EMBEDDED
    if (_JOB.search(text) and _TASK.search(text)) or _JOB_IN_JSON.search(text):
        return None if likely else EMBEDDED  # in doubt, Nomad decides
    code = _code_of(text)
    return next((kind for kind, sign in _OTHER_KINDS.items() if likely and sign.search(code)), NO_JOB)
