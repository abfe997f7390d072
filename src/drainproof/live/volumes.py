"""The CSI volumes that a node has yet to let go of."""

from collections import Counter
from collections.abc import Iterator

from drainproof.live.deleted import Deleted
from drainproof.live.holders import Holder, hidden
from drainproof.live.situation import Situation
from drainproof.nomad.visiting import claims
from drainproof.nomad.visiting.survey import Resident

_UNMOUNTING = 0.5
_ROUNDING = 1.5  # a node's events may have whole seconds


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
    claimed = {volume.id for volume, _ in found}
    for name in sorted(_left_mounted(here, known, deleted) - claimed) if thorough else ():
        cause = f"the CSI volume {name} may still be mounted: its client has reported no unmount"
        ends = "Nomad gives up the claim if the plugin stops first. Look at the machine's mounts"
        yield Holder("volume", cause, ends=ends, weight="doubt")


def _left_mounted(here: Situation, known: list[Resident], deleted: Deleted) -> set[str]:
    """By the node's last ten events, and by the users that outlived a plugin."""
    since = here.machine.came_back_at
    events = [
        e for e in here.machine.events if e.details.get("success") == "true" and "volume_id" in e.details
    ]
    mounted = {e.details["volume_id"]: e.message == "Mount volume" for e in events if e.at > since}
    left = {name for name, still in mounted.items() if still}
    plugins = [resident for resident in known if resident.job.plugin]
    if plugins and not any(plugin.state.live for plugin in plugins):
        gone_at = max(_stopped_at(plugin, deleted)[0] for plugin in plugins)
        users = (r for r in known if not r.state.live or r not in here.residents)
        late = Counter(
            name
            for user in users
            if _stopped_at(user, deleted)[1] + _UNMOUNTING > gone_at > since
            for name in user.volumes
        )
        late -= Counter(
            e.details["volume_id"]
            for e in events
            if e.message == "Unmount volume" and e.at > gone_at - _ROUNDING
        )
        left |= set(late)
    return left


def _stopped_at(resident: Resident, deleted: Deleted) -> tuple[float, float]:
    """When its tasks began to stop, and when they had all ended. One that was deleted never tells."""
    state = resident.state
    began = min(filter(None, (task.killing_at for task in state.tasks.values())), default=state.modified_at)
    exits = filter(None, (task.exited_at for task in state.tasks.values()))
    return began, max(exits, default=0) if state.ended else state.modified_at + deleted.stop_takes(resident)
