"""How Nomad's API shows a cluster, for comparing one build with another.

Only the fields named here are kept, so no environment, template, task config or token gets in.
"""

import time
from collections.abc import Iterator
from contextlib import suppress

from drainproof.errors import NomadError
from drainproof.history.records import View
from drainproof.nomad.api.decode import Json
from drainproof.nomad.api.transport import Transport

_NODE = "ID Status StatusDescription SchedulingEligibility Drain LastDrain"
_FIELDS = {
    "node": f"{_NODE} DrainStrategy Events",
    "nodes": _NODE,
    "allocations": "ID EvalID JobVersion DesiredStatus DesiredDescription DesiredTransition ClientStatus "
    "ClientDescription DeploymentStatus TaskStates NextAllocation FollowupEvalID RescheduleTracker "
    "PreemptedByAllocation",
    "jobs": "ID Namespace Status StatusDescription Stop JobSummary",
    "evaluations": "ID Namespace JobID NodeID Type Priority TriggeredBy Status StatusDescription "
    "FailedTGAllocs QueuedAllocations",
    "deployments": "ID Namespace JobID JobVersion Status StatusDescription TaskGroups",
    "volumes": "ID Namespace Schedulable CurrentReaders CurrentWriters AccessMode AttachmentMode",
    "plugins": "ID ControllersHealthy ControllersExpected NodesHealthy NodesExpected",
}
_CSI = ("volumes", "plugins")


def views(http: Transport, drained: set[str], *, csi: bool) -> Iterator[View]:
    """Each entry of Nomad's lists, and the `drained` nodes in full. What cannot be read is left out."""
    with suppress(NomadError):
        for node_id in sorted(drained):
            if node := http.find("node", node_id):
                yield _view("node", node)
        for name in _FIELDS:
            if name != "node" and (csi or name not in _CSI):
                kind = {"type": "csi"} if name in _CSI else {}
                yield from (_view(name, entry) for entry in http.all(name, namespace="*", **kind))


def _view(source: str, data: Json) -> View:
    return View(
        at=time.time(), source=source, fields=_lean({f: data.get(f) for f in _FIELDS[source].split()})
    )


def _lean(data: Json) -> Json:
    """Without what is empty or zero, which releases differ in leaving out."""

    def lean(value: object) -> object:
        if isinstance(value, list):
            return [lean(item) for item in value]
        return _lean(value) if isinstance(value, dict) else value

    return {key: kept for key, value in data.items() if key != "TaskHandle" and (kept := lean(value))}
