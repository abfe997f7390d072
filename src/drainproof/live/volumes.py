"""The CSI volumes that a node has yet to let go of."""

from collections.abc import Iterator

from drainproof.live.deleted import Deleted
from drainproof.live.holders import Holder, hidden
from drainproof.live.situation import Situation
from drainproof.nomad import claims


def holders(here: Situation, deleted: Deleted, *, thorough: bool) -> Iterator[Holder]:
    """Unless `thorough`, only those that a known allocation leads to."""
    known = [*here.residents, *deleted.residents]
    found = claims.on(here.survey, here.node.id, known) if thorough else None
    if found is None:
        found = claims.of(here.survey, known)
        has_plugin = here.machine.has_csi_plugin or any(resident.job.plugin for resident in known)
        if thorough and has_plugin and not deleted.knows_all:
            yield hidden("the volumes that deleted allocations still claim", ["csi-list-volume"])
    states = {resident.state.id: resident.state for resident in known}
    for volume, allocation_id in sorted(found):
        state = states.get(allocation_id)
        who = "it" if state else f"the deleted allocation {allocation_id[:8]} in {volume.namespace}"
        ends = "That ends when the plugin has unmounted and detached it"
        if state and state.live and allocation_id not in {r.state.id for r in deleted.residents}:
            ends = "The drain leaves this system job running"
        yield Holder("volume", f"{who} still claims the CSI volume {volume.id}", state, ends)
