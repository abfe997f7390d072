"""The claims that a node has on CSI volumes. They outlive their allocations, and Nomad's record of those."""

from collections.abc import Iterable
from typing import NamedTuple

from drainproof.errors import NomadError
from drainproof.nomad.visiting.permissions import is_denial
from drainproof.nomad.visiting.survey import Resident, Survey, in_parallel


class Volume(NamedTuple):
    namespace: str
    id: str


class Claim(NamedTuple):
    volume: Volume
    allocation_id: str


def of(survey: Survey, residents: list[Resident]) -> set[Claim]:
    """On the volumes that their jobs name, which needs no list."""
    volumes = {Volume(r.state.namespace, name) for r in residents for name in r.volumes}
    ours = {resident.state.id for resident in residents}
    return {claim for claim in _nodes_of(survey, volumes) if claim.allocation_id in ours}


def on(survey: Survey, node_id: str, residents: list[Resident]) -> set[Claim] | None:
    """On any volume, past claims included. None if the token may not list volumes."""
    try:
        stubs = survey.http.all("volumes", type="csi", namespace="*")
    except NomadError as error:
        if is_denial(error):
            return None
        raise
    used = [
        Volume(v["Namespace"], v["ID"]) for v in stubs if v.get("CurrentReaders") or v.get("CurrentWriters")
    ]
    nodes = _nodes_of(survey, used)
    unsure = {claim.allocation_id for claim, node in nodes.items() if not node}
    unsure |= {resident.state.id for resident in residents if resident.volumes}
    found = in_parallel(lambda allocation_id: _by_filter(survey, allocation_id, node_id), unsure)
    return {claim for claim, node in nodes.items() if node == node_id}.union(*found)


def _nodes_of(survey: Survey, volumes: Iterable[Volume]) -> dict[Claim, str | None]:
    """The node of each claim, or None if its allocation has been deleted."""

    def read(volume: Volume) -> dict[Claim, str | None]:
        data = survey.http.find("volume", "csi", volume.id, namespace=volume.namespace) or {}
        nodes = {stub["ID"]: stub["NodeID"] for stub in data.get("Allocations") or ()}
        claimants = *(data.get("ReadAllocs") or ()), *(data.get("WriteAllocs") or ())
        return {Claim(volume, claimant): nodes.get(claimant) for claimant in claimants}

    return {claim: node for claims in in_parallel(read, volumes) for claim, node in claims.items()}


def _by_filter(survey: Survey, allocation_id: str, node_id: str) -> set[Claim]:
    """Nomad leaves a claim's node out of its JSON, but a filter can test it."""
    test = " or ".join(
        f'("{allocation_id}" in {claims} and {claims}["{allocation_id}"].NodeID == "{node_id}")'
        for claims in ("ReadClaims", "WriteClaims", "PastClaims")
    )
    stubs = survey.http.all("volumes", type="csi", namespace="*", filter=test)
    return {Claim(Volume(stub["Namespace"], stub["ID"]), allocation_id) for stub in stubs}
