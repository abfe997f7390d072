"""A job file, parsed by the Nomad under test and fitted to the cluster that will run it."""

import json
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from drainproof.errors import BadInput, unknown
from drainproof.nomad.cli import Command
from drainproof.support import durations, userfiles

MAX_BYTES = 1024 * 1024


class JobSpec:
    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data
        self._confinements: list[list[str]] = []

    @classmethod
    def parse(cls, binary: str, path: Path, variables: Mapping[str, object]) -> "JobSpec":
        """Reads HCL2 through `nomad job run -output`, which needs no server, or reads API JSON."""
        text = userfiles.read_text(path, MAX_BYTES)
        values = _variable_values(path, text, variables)
        if text.lstrip().startswith("{"):
            return cls._from_json(path, text)
        with tempfile.TemporaryDirectory(prefix="drainproof-job-") as scratch:
            # A copy, as CRLF in a script would break it; a JSON file, so that values stay plain text.
            copy, values_file = Path(scratch, path.name), Path(scratch, "values.vars.json")
            copy.write_text(text, encoding="utf-8")
            values_file.write_text(json.dumps(values, default=str))
            arguments = ["job", "run", "-output", f"-var-file={values_file}", str(copy)]
            result = Command(binary, arguments, {}, cwd=path.parent).wait()
        if result.exit_code:
            problem = result.output.replace(str(copy), str(path)).strip()
            raise BadInput(f"Nomad cannot read the job file {path}:\n{problem}")
        return cls._from_json(path, result.output[result.output.find("{") :])

    @classmethod
    def _from_json(cls, path: Path, text: str) -> "JobSpec":
        try:
            document, _ = json.JSONDecoder().raw_decode(text.lstrip())
        except ValueError as error:
            raise BadInput(f"the job file {path} is not valid JSON: {error}") from None
        data = document.get("Job", document)
        groups = data.get("TaskGroups") if isinstance(data, dict) and data.get("ID") else None
        if not (groups and isinstance(groups, list) and all(isinstance(group, dict) for group in groups)):
            raise BadInput(f"the job file {path} holds no job with an id and a group")
        return cls(data)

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

    def set_environment(self, name: str, value: str) -> None:
        for task in self.tasks():
            task["Env"] = {**(task.get("Env") or {}), name: value}

    def disable_logs(self) -> None:
        """Saves one Nomad process a task, from 1.5.5 on. Older releases ignore it."""
        for task in self.tasks():
            task["LogConfig"] = task.get("LogConfig") or {"Disabled": True}


def _variable_values(path: Path, text: str, variables: Mapping[str, object]) -> dict[str, object]:
    """Checks the names, and reads a number as seconds where the variable's default is a duration."""
    declared = dict(re.findall(r'^\s*variable\s+"?([\w-]+)"?\s*\{(.*?)\}', text, re.MULTILINE | re.DOTALL))
    has_shorthand = re.search(r"^\s*variables\s*\{", text, re.MULTILINE)
    values = dict(variables)
    for name, value in variables.items():
        if name not in declared and not has_shorthand:
            problem = unknown("variable", name, declared) if declared else f"it has no variable {name!r}"
            raise BadInput(f"{path}: {problem}")
        default = re.search(r'default\s*=\s*"([^"]*)"', declared.get(name, ""))
        if default and durations.is_duration(default[1]) and isinstance(value, int | float):
            values[name] = durations.for_nomad(value)
    return values
