"""The file that describes someone else's CSI plugin."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args

from msgspec import Struct, field
from msgspec.structs import replace

from drainproof.errors import BadInput
from drainproof.nomad.api.csi_api import Spec
from drainproof.nomad.command_line.jobspec import MAX_BYTES, JobSpec
from drainproof.programs import launch
from drainproof.programs.launch import Program
from drainproof.support import redaction, userfiles

Role = Literal["node", "controller", "monolith"]
AccessMode = Literal["single-node-writer", "single-node-reader-only", "multi-node-multi-writer"]
Texts = dict[str, str]

_SIZE = re.compile(r"(\d+(?:\.\d+)?) *(?:([kmgt])(i?))?b?", re.IGNORECASE)


class MountOptions(Struct, frozen=True, kw_only=True):
    fs_type: str = ""
    mount_flags: tuple[str, ...] = ()


class VolumeSpec(Struct, frozen=True, kw_only=True):
    access_modes: tuple[AccessMode, ...] = ("single-node-writer",)
    capacity_min: str = "0"
    capacity_max: str = "0"
    mount_options: MountOptions | None = None
    parameters: Texts = field(default_factory=dict)
    context: Texts = field(default_factory=dict)
    secrets: Texts = field(default_factory=dict)
    create_command: tuple[str, ...] = ()
    delete_command: tuple[str, ...] = ()

    def for_nomad(self, variables: dict[str, str]) -> Spec:
        options = self.mount_options
        return {
            "RequestedCapacityMin": _bytes(self.capacity_min),
            "RequestedCapacityMax": _bytes(self.capacity_max),
            "MountOptions": options and {"FSType": options.fs_type, "MountFlags": options.mount_flags},
            "Parameters": _texts(self.parameters, variables),
            "Context": _texts(self.context, variables),
            "Secrets": _texts(self.secrets, variables),
        }


class Description(Struct, frozen=True, kw_only=True):
    version: int = 1
    command: tuple[str, ...] = ()
    roles: tuple[Role, ...] = ()
    job: tuple[str, ...] = ()
    env: Texts = field(default_factory=dict)
    secret_env: tuple[str, ...] = ()
    volume: VolumeSpec = field(default_factory=VolumeSpec)

    def secret_variables(self) -> dict[str, str]:
        return {name: os.environ[name] for name in self.secret_env}

    def secrets(self) -> tuple[str, ...]:
        variables = self.secret_variables()
        return (*variables.values(), *_texts(self.volume.secrets, variables).values())

    def programs(self, nomad: str) -> dict[str, Program]:
        """What to run in each role that the plugin has. `nomad` is the binary that reads job files."""
        env = _texts(self.env, {})
        if self.command:
            return dict.fromkeys(self.roles or get_args(Role), Program(self.command, env))
        found = {role: p for path in self.job for role, p in _programs_in(nomad, Path(path), env)}
        if "monolith" in found:
            found = dict.fromkeys(get_args(Role), found["monolith"]) | found
        if "node" not in found:
            raise BadInput(f"{', '.join(self.job)}: no task has a `csi_plugin` of type node or monolith")
        return found


def load(path: Path) -> Description:
    """Reads and checks the file. In the result, the paths of programs and jobs are absolute.

    Example: `load(Path("plugin.yaml")).volume.access_modes`
    """
    described, folder = userfiles.load_yaml(path, Description), path.absolute().parent
    try:
        _check(described)
        jobs = [folder / Path(job).expanduser() for job in described.job]
        for job in jobs:
            userfiles.read_text(job, MAX_BYTES)
        volume = replace(
            described.volume,
            create_command=_located(described.volume.create_command, folder),
            delete_command=_located(described.volume.delete_command, folder),
        )
        command = _located(described.command, folder)
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
    for secret in described.secrets():
        redaction.protect_any(secret)
    return replace(described, command=command, job=tuple(map(str, jobs)), volume=volume)


def _check(described: Description) -> None:
    if bool(described.command) == bool(described.job):
        raise BadInput("give either the plugin's `command` or its `job`")
    if described.roles and described.job:
        raise BadInput("`roles` goes with `command`: a job's roles are the types of its `csi_plugin` blocks")
    if described.roles and "node" not in described.roles:
        raise BadInput("`roles` must include node. A program that serves as a monolith can take all three")
    if "single-node-writer" not in described.volume.access_modes:
        raise BadInput("`access_modes` must include single-node-writer, which the scenarios use")
    if missing := [name for name in described.secret_env if name not in os.environ]:
        raise BadInput(f"`secret_env` names {missing[0]}, which is not set")
    described.volume.for_nomad({})


def _located(command: tuple[str, ...], folder: Path) -> tuple[str, ...]:
    if not command:
        return ()
    name = os.path.expanduser(command[0])  # noqa: PTH111 (a Path would drop the `./`)
    if not (program := shutil.which(folder / name if "/" in name else name)):
        advice = ". Write a command as a list, with one word to an item" if " " in name else ""
        raise BadInput(f"there is no program {command[0]!r}{advice}")
    return (str(program), *command[1:])


def _programs_in(nomad: str, path: Path, env: dict[str, str]) -> Iterator[tuple[str, Program]]:
    for task in JobSpec.parse(nomad, path, {}).tasks():
        if plugin := task.get("CSIPluginConfig"):
            try:
                yield plugin.get("Type"), _program_of(task, path.parent, env)
            except BadInput as error:
                raise BadInput(f"{path}: task {task.get('Name')}: {error}") from None


def _program_of(task: dict[str, Any], folder: Path, env: dict[str, str]) -> Program:
    config = task.get("Config") or {}
    if "image" in config or not config.get("command"):
        raise BadInput("the plugin runs as a process here, so it needs a `command` and no `image`")
    if task.get("Templates") or task.get("Artifacts"):
        raise BadInput("templates and artifacts are not supported: give its files by their absolute paths")
    # Where the job has the plugin listen, Nomad's calls now go to the proxy.
    socket = re.escape(f"{(task['CSIPluginConfig'].get('MountDir') or '/csi').strip('/')}/csi.sock")

    def redirected(text: object) -> str:
        text = re.sub(rf"unix:/*{socket}", "${CSI_ENDPOINT}", str(text))
        return re.sub(rf"(?<![\w/])/{socket}", "${CSI_SOCKET}", text)

    command = _located((config["command"], *map(redirected, config.get("args") or ())), folder)
    return Program(command, {name: redirected(text) for name, text in (task.get("Env") or {}).items()} | env)


def _texts(values: Texts, variables: dict[str, str]) -> dict[str, str]:
    return {name: launch.expand(text, variables) for name, text in values.items()}


def _bytes(size: str) -> int:
    if not (match := _SIZE.fullmatch(size.strip())):
        raise BadInput(f"{size!r} is not a size such as 100MiB or 1GB")
    number, prefix, binary = match.groups()
    return int(float(number) * (1024 if binary else 1000) ** " kmgt".index((prefix or " ").lower()))
