"""Where one more allocation of each group would fit now, and which allocations do not fit where they are."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from drainproof.history.records import Allocation, Fit, JobKey, JobState, Misfit
from drainproof.nomad.api import decode, shapes
from drainproof.nomad.api.transport import Transport
from drainproof.nomad.scheduling.room import Cluster, Room, Work, work_of


class _Tenant(NamedTuple):
    state: Allocation
    work: Work  # by the version of the job that it runs
    latest: Work | None  # by the latest one


def reckon(http: Transport, node_ids: list[str], jobs: list[JobState]) -> Iterator[Fit | Misfit]:
    """For a cluster that has no other jobs than these. It takes every node to be open."""
    found = filter(None, (http.find("node", node_id) for node_id in node_ids))
    nodes = [shapes.read(node | {"SchedulingEligibility": "eligible"}, shapes.Node) for node in found]
    latest: dict[tuple[JobKey, str], Work] = {}
    versions: dict[JobKey, int] = {}
    for job in jobs:
        if not job.stopped and (data := http.find("job", job.id, namespace=job.namespace)):
            latest |= {work.key: work for work in work_of(shapes.read(data, shapes.Job))}
            versions[job.job_key] = data["Version"]
    cluster = Cluster(nodes)
    tenants = [t for t in _tenants(http, latest, versions) if t.state.node_id in cluster.nodes]

    room = Room(cluster)
    for tenant in tenants:
        room.put(_at_most(tenant), tenant.state.node_id)
    keeps_ports = any(map(_keeps_ports, nodes))
    for work in filter(_is_plain, latest.values()):
        if keeps_ports and work.group.networks:
            continue
        yield Fit(
            at=time.time(),
            namespace=work.job.Namespace,
            job_id=work.job.ID,
            group=work.group.Name,
            suited=tuple(cluster.suited(work)),
            with_room=tuple(node for node in cluster.suited(work) if room.fits(work, node)),
        )

    room = Room(cluster)
    for state, work, newest in sorted(tenants, key=lambda tenant: tenant.work is tenant.latest):
        if state.live and state.status != "unknown":
            if work is newest and (lacking := next(room.lacks(work, state.node_id), None)):
                yield Misfit(at=time.time(), allocation_id=state.id, lacking=lacking)
            room.put(work, state.node_id)


def _tenants(
    http: Transport, latest: dict[tuple[JobKey, str], Work], versions: dict[JobKey, int]
) -> Iterator[_Tenant]:
    @cache
    def older(key: JobKey, version: int) -> shapes.Job:
        return shapes.read(http.get("allocation", state.id, namespace=key[0])["Job"], shapes.Job)

    for stub in sorted(http.all("allocations", namespace="*"), key=lambda stub: stub["CreateIndex"]):
        if not (state := decode.allocation(stub, 0, 0)).ended:
            newest, version = latest.get((state.job_key, state.group)), stub.get("JobVersion", 0)
            if newest and version == versions[state.job_key]:
                yield _Tenant(state, newest, newest)
            elif group := (job := older(state.job_key, version)).group(state.group):
                yield _Tenant(state, Work.of(job, group), newest)


def _at_most(tenant: _Tenant) -> Work:
    """An old version's allocation counts against a constraint that only the new version has."""
    if not tenant.latest:
        return tenant.work
    return replace(tenant.latest, load=tenant.latest.load | tenant.work.load)


def _keeps_ports(node: shapes.Node) -> bool:
    addresses = (address for interface in node.NodeResources.NodeNetworks for address in interface.Addresses)
    own = node.ReservedResources.Networks.get("ReservedHostPorts")
    return bool(own) or any(address.get("ReservedPorts") for address in addresses)


def _is_plain(work: Work) -> bool:
    """We do not follow the claims on volumes and devices, nor what a node's network plugins offer."""
    group = work.group
    return not (
        any(v.Type != "host" or v.Sticky or v.PerAlloc or v.AccessMode for v in group.Volumes.values())
        or any(task.Resources.Devices for task in group.Tasks)
        or any(network.Mode not in ("", "host") or network.MBits for network in group.networks)
    )
