"""What differs between the test plugin and someone else's: how it runs, and how its volumes are reached."""

import os
import subprocess
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import msgspec

from drainproof.backends.local import task_drivers
from drainproof.csi import blame, third_party
from drainproof.errors import DrainproofError, Inconclusive, Unsupported
from drainproof.history import journal
from drainproof.history.records import CsiNote, Gap, Record
from drainproof.nomad.api.csi_api import CsiApi, Spec
from drainproof.programs import call_log, launch, mounts
from drainproof.programs.storage import Storage
from drainproof.scenario.context import Context
from drainproof.support import redaction, waiting

# The calls that a plugin gets only if it declares them: where it does so, and with which number.
_OPTIONAL = {
    **dict.fromkeys(("CreateVolume", "DeleteVolume"), ("ControllerGetCapabilities", call_log.CREATE_DELETE)),
    **dict.fromkeys(
        ("ControllerPublishVolume", "ControllerUnpublishVolume"),
        ("ControllerGetCapabilities", call_log.PUBLISH_UNPUBLISH),
    ),
    **dict.fromkeys(
        ("NodeStageVolume", "NodeUnstageVolume"), ("NodeGetCapabilities", call_log.STAGE_UNSTAGE)
    ),
}
_COMMAND_TIMEOUT = 120
_RELEASE_TIMEOUT = 10


class Own:
    """The test plugin, whose storage the harness can look into."""

    def __init__(self, context: Context, storage: Storage) -> None:
        self._context = context
        self._api = CsiApi(context.api.http)
        self._storage = storage
        self._volumes: list[Spec] = []
        has_exec = set(context.backend.nodes) <= set(context.api.ready_nodes("exec"))
        self.driver = "exec" if has_exec else task_drivers.OWN
        self.plugin_variables: dict[str, object] = {"arguments": ["bind" if has_exec else "link"]}
        self.writer_variables: dict[str, object] = {}

    def offers(self, what: str) -> bool:
        return True

    def create(self, spec: Spec) -> Spec:
        """Makes and registers a volume. Returns all that it takes to register it again."""
        spec = spec | {"ExternalID": spec["Name"]}
        self._storage.create(spec["Name"])
        self._api.register_volume(spec)
        self._volumes.append(spec)
        return spec

    def folder_of(self, volume: str) -> Path | None:
        return self._storage.path_of(volume)

    def attached_to(self, volume: str) -> str | None:
        return self._storage.attached_to(volume)

    def notes(self) -> list[CsiNote]:
        text = self._storage.notes.read_bytes() if self._storage.notes.exists() else b""
        notes = msgspec.json.Decoder(CsiNote).decode_lines(text.rpartition(b"\n")[0])
        return sorted(notes, key=lambda note: note.at)

    def records(self) -> Sequence[Record]:
        # A task in a chroot cannot reach the cluster's journal, so it keeps one on a volume.
        journals = [self._storage.path_of(volume["ExternalID"]) / "journal" for volume in self._volumes]
        texts = [read(path) for path in (*journals, self._storage.folder / "journal")]
        return [*self.notes(), *(note for text in texts for note in journal.notes(text))]


class ThirdParty(Own):
    """A plugin behind the proxy. All that is known of its storage is what has passed through there."""

    def __init__(self, context: Context, storage: Storage, path: Path) -> None:
        super().__init__(context, storage)
        self._described = described = third_party.load(path)
        self._programs = described.programs(context.backend.build.path)
        (storage.folder / "vendor").mkdir()
        self._variables = described.secret_variables() | {
            "HERE": str(path.absolute().parent),
            "STORAGE": str(storage.folder / "vendor"),
        }
        texts = [text for p in self._programs.values() for text in (*p.command, *p.env.values())]
        names = {name for text in texts for name in launch.REFERENCE.findall(text)}
        attributes = tuple(name for name in names if name.startswith(("node.", "attr.", "meta.")))
        plan = launch.Launch(
            programs=self._programs,
            variables=self._variables,
            attributes=attributes,
            secrets=described.secrets(),
        )
        (storage.folder / launch.FILE).write_bytes(msgspec.json.encode(plan))
        # These nodes share one host name, which would give them all one id.
        values = [f"${{{name}}}".replace("attr.unique.hostname", "node.unique.name") for name in attributes]
        self.plugin_variables = {"program": "csi_proxy", "arguments": values}
        # Not `exec`, whose tasks run as nobody and could not write to a new file system.
        self.driver = task_drivers.OWN
        self.writer_variables = {"journal": str(storage.folder / "journal")}
        context.cleanup.callback(self._delete_volumes)

    def offers(self, what: str) -> bool:
        if what in _OPTIONAL:
            call, number = _OPTIONAL[what]
            return number in self._storage.read("declared").get(call, ())
        if what in (*get_args(third_party.Role), *get_args(third_party.AccessMode)):
            return what in (*self._programs, *self._described.volume.access_modes)
        return True  # a call that every plugin must answer

    def create(self, spec: Spec) -> Spec:
        names = self._storage.read("node_names")
        if self.offers(blame.ATTACH) and len(set(names.values())) < len(names):
            raise Unsupported("needs the CSI plugin to tell nodes apart: give it ${NODE_ID} as its node's id")
        volume, variables = self._described.volume, self._variables_of(spec)
        spec = spec | volume.for_nomad(variables)
        if volume.create_command:
            if not (printed := _run(volume.create_command, variables).splitlines()):
                raise Inconclusive(
                    "the `create_command` must print the id of the volume, and printed nothing"
                )
            spec["ExternalID"] = printed[-1].strip()
            self._volumes.append(spec)
            self._api.register_volume(spec)
        elif self.offers("CreateVolume"):
            self._volumes.append(spec := self._api.create_volume(spec))
        else:
            raise Unsupported(
                "needs a volume, and the CSI plugin makes none: give its file a `create_command`"
            )
        return spec

    def folder_of(self, volume: str) -> Path | None:
        """Where it was last mounted, if it still is."""
        if not (targets := list(self._storage.read("mounts").get(volume, {}).values())):
            return None
        proxy, target = targets[-1]
        # Root's agents have a mount namespace of their own, which we see only through one of its processes.
        inside = Path(f"/proc/{proxy}/root{target}")
        return mounts.resolve(inside if os.access(inside, os.R_OK) else Path(target))

    def attached_to(self, volume: str) -> str | None:
        """The node that got it last, and has not given it back."""
        steps, holders = self._steps(), []
        for note in self.notes():
            if note.volume == volume and note.phase == "end" and not note.error:
                if note.call == steps[0]:
                    holders.append(note.node_id)
                elif note.call == steps[-1]:
                    holders = [node_id for node_id in holders if node_id != note.node_id]
        return holders[-1] if holders else None

    def records(self) -> Sequence[Record]:
        delays = {call: fault["longest_delay"] for call, fault in self._storage.read("faults").items()}
        nodes = {node_id: name for name, node_id in self._context.backend.nodes.items()}
        for note, words in blame.faults(self.notes(), self._steps(), delays, time.time()):
            reason = (
                f"the CSI plugin is at fault, not Nomad: for {nodes.get(note.node_id, note.node_id)}, {words}"
            )
            return [*super().records(), Gap(at=note.at, reason=reason)]
        return super().records()

    def _steps(self) -> list[str]:
        return list(filter(self.offers, blame.MOUNT + blame.RELEASE))

    def _variables_of(self, volume: Spec) -> dict[str, str]:
        number = volume["Name"].rpartition("-")[2]
        known = {"NAME": volume["Name"], "NUMBER": number, "EXTERNAL_ID": volume.get("ExternalID", "")}
        return self._variables | known

    def _delete_volumes(self) -> None:
        """They may lie on real storage, which does not go with the cluster."""
        spec = self._described.volume
        if self._context.settings.keep or (spec.create_command and not spec.delete_command):
            return
        give_up = time.monotonic() + _RELEASE_TIMEOUT * self._context.settings.time_scale
        for volume in self._volumes:
            try:
                self._release(volume, give_up)
                if spec.delete_command:
                    _run(spec.delete_command, self._variables_of(volume))
                else:
                    self._api.delete_volume(volume["ID"], volume["Namespace"])
            except DrainproofError as error:
                words = f"the CSI volume {volume['ExternalID']} is left behind: {error}"
                warnings.warn(redaction.scrub(words), stacklevel=1)

    def _release(self, volume: Spec, give_up: float) -> None:
        def is_free() -> bool:
            users = self._api.jobs_using(volume["ID"], volume["Namespace"])
            for job_id in users:
                self._context.api.deregister(job_id, volume["Namespace"], purge=False)
            return not users

        waiting.until(is_free, give_up - time.monotonic(), every=0.2)


def read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except FileNotFoundError:
        return ""


def _run(command: Sequence[str], variables: dict[str, str]) -> str:
    words = [launch.expand(word, variables) for word in command]
    try:
        done = subprocess.run(
            words,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_COMMAND_TIMEOUT,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Inconclusive(f"the volume's command failed: {error}") from None
    if done.returncode:
        raise Inconclusive(f"the volume's command ended with status {done.returncode}: {done.stderr.strip()}")
    return done.stdout.strip()
