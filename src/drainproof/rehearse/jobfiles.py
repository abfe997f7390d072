"""Reads the job files that users have: HCL2, JSON, `nomad job inspect` output and rendered packs."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from drainproof.errors import BadInput
from drainproof.nomad.api.decode import Json
from drainproof.nomad.command_line import hcl, jobspec
from drainproof.nomad.visiting.survey import in_parallel
from drainproof.rehearse import jobsearch
from drainproof.rehearse.jobsearch import PACK_HEADING, Search
from drainproof.support import userfiles

_NAMED = 8  # of the files that were left out for one reason


class JobFile(NamedTuple):
    path: Path
    job: Json


@dataclass
class Reading:
    """`admission.admit_all` raises the faults, together with those that only a server finds."""

    files: list[JobFile] = field(default_factory=list)
    left_out: dict[Path, str] = field(default_factory=dict)  # with the reason
    ignored: list[str] = field(default_factory=list)  # sentences about keys that Nomad does not know
    faults: list[str] = field(default_factory=list)

    @property
    def paths(self) -> list[Path]:
        return list(dict.fromkeys(file.path for file in self.files))

    def lines(self) -> Iterator[str]:
        if self.files:
            yield f"Read {len(self.files)} job(s) from {', '.join(map(str, self.paths))}."
        by_reason = defaultdict(list)
        for path, reason in self.left_out.items():
            by_reason[reason].append(path)
        for reason, paths in sorted(by_reason.items()):
            # Every file that has a job in it is named, and those that could have had one come first.
            with_jobs = reason in (jobsearch.TEMPLATE, jobsearch.COPY, jobsearch.EMBEDDED)
            paths.sort(key=lambda path: (path.suffix.lower() not in jobsearch.SUFFIXES, len(path.parts)))
            named = paths if with_jobs else paths[:_NAMED]
            more = f" and {len(paths) - len(named)} more" if named != paths else ""
            yield f"Left out ({reason}): {', '.join(map(str, named))}{more}."
        yield from self.ignored

    def refuse_faults(self) -> None:
        if len(self.faults) > 1:
            raise BadInput("\n\n".join([f"the job files have {len(self.faults)} faults", *self.faults]))
        if self.faults:
            raise BadInput(self.faults[0])


def read(binary: str, paths: Sequence[Path], variables: Sequence[str], var_files: Sequence[Path]) -> Reading:
    """A variable has to be declared by one of the files, but not by each."""
    parser = _Parser(binary, variables, var_files)
    search = Search.of(paths)
    left_out = search.left_out | {path: "variables" for path in var_files if path in search.left_out}
    reading = Reading(left_out=left_out, faults=search.faults)
    unused, seen = parser.given(), dict[object, JobFile]()
    for parsed in in_parallel(parser.parse, search.found):
        reading.faults += parsed.faults
        reading.ignored += parsed.ignored
        unused = {name: source for name, source in unused.items() if name not in parsed.declared}
        for file in parsed.files:
            first = seen.setdefault((file.job.get("Namespace") or "default", file.job["ID"]), file)
            if first is file:
                reading.files.append(file)
            elif first.job != file.job:
                reading.faults.append(f"{first.path} and {file.path} both hold the job {file.job['ID']}")
            elif file.path not in reading.paths:
                reading.left_out[file.path] = "the same job as one that was read"
    for folder in filter(Path.is_dir, paths):
        if not any(
            path.resolve().is_relative_to(folder.resolve()) or folder in path.parents for path in search.found
        ):
            inside = {path: why for path, why in left_out.items() if folder in path.parents}
            reading.faults.append(
                "\n".join([f"the folder {folder} has no job file", *Reading(left_out=inside).lines()])
            )
    reading.faults += [
        f"no job file has the variable {name!r}, which {by} sets" for name, by in unused.items()
    ]
    if not reading.files:
        reading.refuse_faults()
    return reading


@dataclass
class _Parsed(Reading):
    declared: set[str] = field(default_factory=set)  # of the variables that were given


class _Parser:
    def __init__(self, binary: str, variables: Sequence[str], var_files: Sequence[Path]) -> None:
        for variable in variables:
            if "=" not in variable:
                raise BadInput(f"--var takes NAME=VALUE, not {variable!r}")
        self._binary = binary
        self._variables = dict(variable.split("=", 1) for variable in variables)
        self._var_files = {path: userfiles.read_text(path, jobspec.MAX_BYTES) for path in var_files}
        self._given = dict.fromkeys(self._variables, "--var")
        faults = []
        for path, text in self._var_files.items():
            try:
                self._given |= dict.fromkeys(hcl.set_by(binary, path, text), str(path))
            except BadInput as error:
                faults.append(str(error))
        if faults:
            raise BadInput("\n\n".join(faults))

    def given(self) -> dict[str, str]:
        """Each variable's name, and what sets it."""
        return dict(self._given)

    def parse(self, path: Path) -> _Parsed:
        parsed = _Parsed()
        try:
            parts = _jobs_in(path)
        except BadInput as error:
            return _Parsed(faults=[str(error)], declared=set(self._given))  # for all that is known
        for part in parts:
            try:
                job = (
                    self._hcl(path, part, parsed) if isinstance(part, str) else self._json(path, part, parsed)
                )
                parsed.files.append(JobFile(path, job))
            except BadInput as error:
                parsed.faults.append(str(error))
        return parsed

    def _hcl(self, path: Path, text: str, parsed: _Parsed) -> Json:
        undeclared: set[str] = set()
        try:
            return hcl.with_options(self._binary, path, text, self._variables, self._var_files, undeclared)
        finally:
            parsed.declared |= self._given.keys() - undeclared

    def _json(self, path: Path, written: Json, parsed: _Parsed) -> Json:
        """Nomad reads keys in any letter case, and passes over those that it does not know."""
        job = hcl.from_json(self._binary, path, written)
        lost = dict(_lost_keys(written, job))
        if slips := [f"unknown key {key!r}: did you mean {meant!r}?" for key, meant in lost.items() if meant]:
            raise BadInput("\n".join(f"{path}: {slip}" for slip in slips))
        if lost:  # as in what another release, or a server, has written
            parsed.ignored.append(f"This Nomad ignores {', '.join(lost)} in {path}.")
        return job


def _jobs_in(path: Path) -> list[str] | list[Json]:
    """Each as HCL that keeps its line numbers, or in the API's JSON."""
    text = userfiles.read_text(path, jobspec.MAX_BYTES)
    if jobsearch.is_json(text):
        jobs = jobspec.jobs_in_json(path, text)
        # HCL has a JSON syntax too, with the job's name as its only key.
        in_hcl = len(jobs) == 1 and all(isinstance(v, dict | list) for v in jobs[0].values())
        return [text.lstrip()] if in_hcl and re.search(r'"group"\s*:', text) else jobs
    if not PACK_HEADING.match(text.lstrip()):
        return [text]
    headings = list(PACK_HEADING.finditer(text))
    parts = []
    for heading, end in zip(headings, [*(later.start() for later in headings[1:]), len(text)], strict=True):
        part = text[heading.end() : end]
        if ".nomad" in Path(heading[0]).name or jobsearch.holds_a_job(part):
            parts.append("\n" * text.count("\n", 0, heading.end()) + part)
    if not parts:
        raise BadInput(f"the rendered pack in {path} has no job")
    return parts


def _lost_keys(written: Any, read: Any) -> Iterator[tuple[str, str | None]]:
    """Each key with a value that Nomad did not read, and the one that was probably meant."""
    if isinstance(written, list) and isinstance(read, list):
        for pair in zip(written, read, strict=False):
            yield from _lost_keys(*pair)
    elif isinstance(written, dict) and isinstance(read, dict):
        known = {key.lower(): key for key in read}
        unset = known.keys() - {key.lower() for key, value in written.items() if value is not None}
        for key, value in written.items():
            if key.lower() in known:
                yield from _lost_keys(value, read.get(key, read[known[key.lower()]]))
            elif value is not None:
                close = get_close_matches(key.lower(), unset, n=1, cutoff=0.8)
                if close or value:
                    yield key, known[close[0]] if close else None
