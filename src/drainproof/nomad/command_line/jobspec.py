"""A job file, parsed by the Nomad under test and fitted to the cluster that will run it."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from drainproof.errors import BadInput, Unsupported
from drainproof.nomad.command_line import hcl
from drainproof.support import places, userfiles

MAX_BYTES = 1024 * 1024

# What `note() { eval "$DRAINPROOF_NOTE"; }` does in a task's script: it adds a line to the journal.
_NOTE = (
    '[ "$DRAINPROOF_JOURNAL" ] || DRAINPROOF_JOURNAL=$NOMAD_ALLOC_DIR/journal; '
    # The `date` of macOS may lack %N. Its Perl stands in.
    "noted_at=$(date +%s.%N); case $noted_at in *N) "
    """noted_at=$(perl -MTime::HiRes=time -e 'printf "%.6f", time') ;; esac; """
    'echo "$noted_at $NOMAD_ALLOC_ID $NOMAD_TASK_NAME $*" >>"$DRAINPROOF_JOURNAL"'
)


class JobSpec:
    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data
        self._confinements: list[list[str]] = []

    @classmethod
    def parse(
        cls, binary: str, path: Path, variables: Mapping[str, object], agent: hcl.Parser | None = None
    ) -> "JobSpec":
        """Reads HCL2, or the API's JSON. An `agent` is only for the bundled jobs."""
        # Nomad takes neither UTF-16 nor a byte order mark, and CRLF would break a task's script.
        text = userfiles.read_text(path, MAX_BYTES)
        if not text.lstrip().startswith(("{", "[")):
            job = hcl.by_agent(agent, text, variables) if agent else None
            job = job or hcl.with_values(binary, path, text, variables)
        elif variables:
            raise BadInput(f"{path}: it has no variable {next(iter(variables))!r}")
        else:
            job, *more = jobs_in_json(path, text)
            if more:
                raise BadInput(f"the job file {path} holds {len(more) + 1} jobs: give each a file of its own")
        spec = cls(hcl.checked(path, job))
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
        self.constrain("${node.unique.id}", "set_contains_any", ",".join(node_ids))

    def constrain(self, attribute: str, operator: str, value: str = "") -> None:
        constraint = {"LTarget": attribute, "Operand": operator, "RTarget": value}
        self.data["Constraints"] = [*(self.data.get("Constraints") or ()), constraint]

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
