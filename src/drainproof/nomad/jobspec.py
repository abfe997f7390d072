"""A job file, parsed by the Nomad under test and fitted to the cluster that will run it."""

import json
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import IO, Annotated, Any

import msgspec

from drainproof.errors import BadInput, Unsupported, unknown
from drainproof.nomad.cli import Command, CommandResult
from drainproof.support import durations, places, userfiles

MAX_BYTES = 1024 * 1024

# What `note() { eval "$DRAINPROOF_NOTE"; }` does in a task's script: it adds a line to the journal.
_NOTE = (
    '[ "$DRAINPROOF_JOURNAL" ] || DRAINPROOF_JOURNAL=$NOMAD_ALLOC_DIR/journal; '
    # The `date` of macOS may lack %N. Its Perl stands in.
    "noted_at=$(date +%s.%N); case $noted_at in *N) "
    """noted_at=$(perl -MTime::HiRes=time -e 'printf "%.6f", time') ;; esac; """
    'echo "$noted_at $NOMAD_ALLOC_ID $NOMAD_TASK_NAME $*" >>"$DRAINPROOF_JOURNAL"'
)

# Nomad has no command that lists a file's variables, but it quotes each text that `parseint` refuses.
_LIST_VARIABLES = """
locals { drainproof = [for k, v in var : [parseint("var ${k}=", 10), parseint("var ${k}=${v}", 10)]] }
"""


class _Group(msgspec.Struct):
    Tasks: list[dict[str, Any]] | None = None


class _Job(msgspec.Struct):
    """The parts that we walk through. Nomad checks the rest."""

    ID: Annotated[str, msgspec.Meta(min_length=1)] | int
    TaskGroups: Annotated[list[_Group], msgspec.Meta(min_length=1)]


class JobSpec:
    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data
        self._confinements: list[list[str]] = []

    @classmethod
    def parse(cls, binary: str, path: Path, variables: Mapping[str, object]) -> "JobSpec":
        """Reads HCL2 through `nomad job run -output`, which needs no server, or reads API JSON."""
        # Nomad takes neither UTF-16 nor a byte order mark, and CRLF would break a task's script.
        text = userfiles.read_text(path, MAX_BYTES)
        if not text.lstrip().startswith(("{", "[")):
            job = _from_hcl(binary, path, text, variables)
        elif variables:
            raise BadInput(f"{path}: it has no variable {next(iter(variables))!r}")
        else:
            job, *more = jobs_in_json(path, text)
            if more:
                raise BadInput(f"the job file {path} holds {len(more) + 1} jobs: give each a file of its own")
        spec = cls(_checked(path, job))
        if "$DRAINPROOF_TASK" in json.dumps(job):
            spec.set_environment("DRAINPROOF_TASK", (places.JOBS / "task.sh").read_text(encoding="utf-8"))
        if "$DRAINPROOF_NOTE" in json.dumps(job):
            spec.set_environment("DRAINPROOF_NOTE", _NOTE)
        return spec

    @property
    def id(self) -> str:
        return str(self.data["ID"])

    @property
    def namespace(self) -> str:
        return str(self.data.get("Namespace") or "default")

    @property
    def type(self) -> str:
        return str(self.data.get("Type") or "service")

    @property
    def periodic(self) -> bool:
        return bool(self.data.get("Periodic"))

    @property
    def is_template(self) -> bool:
        """It runs nothing itself: its children do."""
        return self.periodic or bool(self.data.get("ParameterizedJob"))

    def tasks(self) -> Iterator[dict[str, Any]]:
        for group in self.data["TaskGroups"]:
            yield from group.get("Tasks") or ()

    def rename(self, job_id: str) -> None:
        self.data["ID"] = self.data["Name"] = job_id

    def move_to(self, *, datacenters: Iterable[str], namespace: str = "") -> None:
        self.data["Datacenters"] = sorted(set(datacenters))
        self.data["Region"] = None
        if namespace:
            self.data["Namespace"] = namespace

    def move_to_pools(self, pools: set[str]) -> None:
        self.data["NodePool"] = (min(pools) or None) if len(pools) == 1 else "all"

    def shared_state(self) -> str | None:
        """The first thing in it that reaches past its own allocations."""
        blocks = {
            "a multiregion block": self.data.get("Multiregion"),
            "a volume": any(group.get("Volumes") for group in self.data["TaskGroups"]),
            "a CSI plugin": any(task.get("CSIPluginConfig") for task in self.tasks()),
        }
        return next((name for name, present in blocks.items() if present), None)

    def disguise_services(self) -> None:
        """So that no load balancer takes them for the real ones, by name or by tag."""
        for owner in (*self.data["TaskGroups"], *self.tasks()):
            for service in owner.get("Services") or ():
                service["Tags"] = service["CanaryTags"] = None
                if service.get("Name"):
                    service["Name"] += f"-{self.id.rpartition('-')[2]}"

    def switch_driver(self, driver: str, image: str) -> None:
        """For raw_exec tasks that need only a shell."""
        for task in self.tasks():
            if task["Driver"] == "raw_exec":
                task["Driver"] = driver
                task["Config"] |= {"image": image} if driver == "docker" else {}

    def insist_on_driver(self, driver: str, image: str) -> None:
        """As `switch_driver`, but no task may stay on another driver."""
        for task in self.tasks():
            is_script = task["Driver"] == "raw_exec" and (task["Config"] or {}).get("command") == "/bin/sh"
            if task["Driver"] != driver and not is_script:
                raise Unsupported(
                    f"its task {task['Name']!r} cannot move to {driver}: run it without --driver"
                )
        self.switch_driver(driver, image)

    def label_containers(self, labels: dict[str, str]) -> None:
        for task in self.tasks():
            if task["Driver"] == "docker":
                theirs = task["Config"].get("labels") or []
                task["Config"]["labels"] = [*(theirs if isinstance(theirs, list) else [theirs]), labels]

    def mount_journal(self, host_volume: str) -> None:
        """For tasks that cannot see the machine's files."""
        mount = {"Volume": host_volume, "Destination": f"/{host_volume}"}
        for group in self.data["TaskGroups"]:
            volume = {"Name": host_volume, "Type": "host", "Source": host_volume}
            group["Volumes"] = {**(group.get("Volumes") or {}), host_volume: volume}
        for task in self.tasks():
            task["VolumeMounts"] = [*(task.get("VolumeMounts") or ()), mount]
        self.set_environment("DRAINPROOF_JOURNAL", mount["Destination"])

    def allows(self, node_id: str) -> bool:
        return all(node_id in node_ids for node_ids in self._confinements)

    def confine_to(self, node_ids: list[str]) -> None:
        self._confinements.append(node_ids)
        only_these = {
            "LTarget": "${node.unique.id}",
            "Operand": "set_contains_any",
            "RTarget": ",".join(node_ids),
        }
        self.data["Constraints"] = [*(self.data.get("Constraints") or ()), only_these]

    def accept_any_consul(self) -> None:
        """Nomad asks for Consul 1.8 or later for each group and task that does not say which it needs."""
        any_consul = {"LTarget": "${attr.consul.version}", "Operand": "is_set"}
        for owner in (*self.data["TaskGroups"], *self.tasks()):
            owner["Constraints"] = [*(owner.get("Constraints") or ()), any_consul]

    def set_environment(self, name: str, value: str) -> None:
        for task in self.tasks():
            task["Env"] = {**(task.get("Env") or {}), name: value}

    def disable_logs(self) -> None:
        """Saves one Nomad process a task, from 1.5.5 on. Older releases ignore it."""
        for task in self.tasks():
            task["LogConfig"] = task.get("LogConfig") or {"Disabled": True}


def jobs_in_json(path: Path, text: str) -> list[dict[str, Any]]:
    """One or more: one after another or in a list, each bare or under the key `Job`."""
    decoder, documents, rest = json.JSONDecoder(object_pairs_hook=_each_key_once), [], text
    try:
        position = len(text) - len(text.lstrip())
        while rest:
            document, position = decoder.raw_decode(text, position)
            documents += document if isinstance(document, list) else [document]
            rest = text[position:].lstrip()
            position = len(text) - len(rest)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"the job file {path} is not valid JSON: {error}") from None
    jobs = []
    for document in documents:
        inner = (
            [v for key, v in document.items() if key.lower() == "job"] if isinstance(document, dict) else []
        )
        if inner and json.dumps(document).count('"TaskGroups"') > json.dumps(inner).count('"TaskGroups"'):
            raise BadInput(f"the job file {path} has a job beside its key Job: put the jobs in a list")
        jobs += [job for some in inner or [document] for job in (some if isinstance(some, list) else [some])]
    if not jobs or not all(isinstance(job, dict) for job in jobs):
        raise BadInput(f"the job file {path} holds no job, or more than jobs")
    return jobs


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is given twice")
    return mapping


def job_from(path: Path, result: CommandResult) -> dict[str, Any]:
    """What `evaluate` made of a file."""
    if result.exit_code:
        raise BadInput(f"Nomad cannot read the job file {path}:\n{result.output.strip()}")
    document, _ = json.JSONDecoder().raw_decode(result.output, result.output.find("{"))
    return _checked(path, document["Job"])


def _checked(path: Path, job: dict[str, Any]) -> dict[str, Any]:
    try:
        msgspec.convert(job, _Job)
    except msgspec.ValidationError as error:
        raise BadInput(f"the job file {path} holds no job with an id and a group: {error}") from None
    return job


def _from_hcl(binary: str, path: Path, text: str, variables: Mapping[str, object]) -> dict[str, Any]:
    """A number means seconds where the variable's default is a duration."""
    numbers = {name: value for name, value in variables.items() if isinstance(value, int | float)}
    others = json.dumps({k: v for k, v in variables.items() if k not in numbers}, default=str)

    def declared() -> dict[str, str]:
        # The first is remembered for every use of the file. The second is for locals that need a value.
        return _defaults(binary, path, text, "{}") or _defaults(binary, path, text, others)

    timed = [name for name in numbers if durations.is_duration(declared().get(name, ""))]
    values = {**variables, **{name: durations.for_nomad(numbers[name]) for name in timed}}
    result = _evaluate(binary, path, text, json.dumps(values, default=str))
    # In a file with other faults, a variable may be undefined because of those.
    if (
        result.exit_code
        and f"{path.name}:" not in result.output.partition("\n")[2]
        and declared()
        and (undeclared := variables.keys() - declared().keys())
    ):
        raise BadInput(f"{path}: {unknown('variable', min(undeclared), declared())}")
    return job_from(path, result)


@cache
def _defaults(binary: str, path: Path, text: str, values: str) -> dict[str, str]:
    """The file's variables, each with its default if that is text. Empty if Nomad cannot read the file."""
    complaints = _evaluate(binary, path, text + _LIST_VARIABLES, values).output
    return dict(re.findall(r'"var ([\w-]+)=([^"]*)"', complaints))


def _evaluate(binary: str, path: Path, text: str, values: str) -> CommandResult:
    """`values` is JSON, in which a text stays plain text."""
    return evaluate(binary, path, text, var_files={Path("the variables"): values}, cwd=path.parent)


def evaluate(
    binary: str,
    path: Path,
    text: str,
    arguments: Sequence[str] = (),
    var_files: Mapping[Path, str] = {},
    *,
    environment: Mapping[str, str] = {},
    cwd: Path | None = None,
) -> CommandResult:
    """Has Nomad print a job as JSON. The paths are only for its messages.

    Jobs and variables hold secrets, so they go in files without a name, which not even SIGKILL leaves behind.
    """
    with ExitStack() as stack:

        def nameless(content: str) -> IO[bytes]:
            file = stack.enter_context(tempfile.TemporaryFile())
            # Nomad takes a file for JSON only if nothing but spaces comes before the brace.
            file.write(re.sub(r"\A\s+(?=\{)", "", content).encode())
            file.seek(0)
            return file

        paths = {nameless(content).fileno(): real for real, content in var_files.items()}
        words = ["job", "run", "-output", *arguments, *(f"-var-file=/dev/fd/{fd}" for fd in paths), "-"]
        result = Command(binary, words, environment, cwd, stdin=nameless(text), pass_fds=list(paths)).wait()
    if not result.exit_code:
        return result
    names = {"stdin": path, "from -": f"from {path}", **{f"/dev/fd/{fd}": real for fd, real in paths.items()}}
    said = re.sub(r"(stdin|from -|/dev/fd/\d+)(?=:)", lambda it: str(names.get(it[0], it[0])), result.output)
    return CommandResult(result.exit_code, said)
