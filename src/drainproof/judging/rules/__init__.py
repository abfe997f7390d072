"""The promises by which every history is judged."""

from collections.abc import Iterable
from pathlib import Path

from drainproof.judging.rules.base import Rule
from drainproof.judging.rules.complete_means_stopped import complete_means_stopped
from drainproof.judging.rules.csi_order import csi_order
from drainproof.judging.rules.deadline_honoured import deadline_honoured
from drainproof.judging.rules.delay_comes_first import delay_comes_first
from drainproof.judging.rules.deregisters_first import deregisters_first
from drainproof.judging.rules.disk_follows import disk_follows
from drainproof.judging.rules.drain_advances import drain_advances
from drainproof.judging.rules.drain_finishes import drain_finishes
from drainproof.judging.rules.evaluations_finish import evaluations_finish
from drainproof.judging.rules.health_comes import health_comes
from drainproof.judging.rules.health_waits import health_waits
from drainproof.judging.rules.kill_timeout import kill_timeout
from drainproof.judging.rules.lost_means_down import lost_means_down
from drainproof.judging.rules.max_parallel import max_parallel
from drainproof.judging.rules.no_data_race import no_data_race
from drainproof.judging.rules.no_panic import no_panic
from drainproof.judging.rules.no_placement_on_ineligible import no_placement_on_ineligible
from drainproof.judging.rules.no_stale_service import no_stale_service
from drainproof.judging.rules.nodes_change_for_a_reason import nodes_change_for_a_reason
from drainproof.judging.rules.nodes_obey import nodes_obey
from drainproof.judging.rules.one_process import one_process
from drainproof.judging.rules.only_drained_nodes import only_drained_nodes
from drainproof.judging.rules.placed_for_a_reason import placed_for_a_reason
from drainproof.judging.rules.placed_starts import placed_starts
from drainproof.judging.rules.placement_fits import placement_fits
from drainproof.judging.rules.replacement_waits import replacement_waits
from drainproof.judging.rules.runs_once import runs_once
from drainproof.judging.rules.services_stay import services_stay
from drainproof.judging.rules.spares_callers import spares_callers
from drainproof.judging.rules.states_add_up import states_add_up
from drainproof.judging.rules.stays_closed import stays_closed
from drainproof.judging.rules.stop_order import stop_order
from drainproof.judging.rules.stops_for_a_reason import stops_for_a_reason
from drainproof.judging.rules.survives_restart import survives_restart
from drainproof.judging.rules.system_last import system_last
from drainproof.judging.rules.unwanted_stops import unwanted_stops
from drainproof.judging.rules.work_returns import work_returns
from drainproof.support import definitions

BUILT_IN = (
    complete_means_stopped,
    no_placement_on_ineligible,
    max_parallel,
    system_last,
    deadline_honoured,
    drain_finishes,
    kill_timeout,
    replacement_waits,
    csi_order,
    work_returns,
    placement_fits,
    disk_follows,
    no_stale_service,
    deregisters_first,
    delay_comes_first,
    spares_callers,
    runs_once,
    one_process,
    survives_restart,
    stop_order,
    health_waits,
    stays_closed,
    only_drained_nodes,
    drain_advances,
    lost_means_down,
    nodes_obey,
    nodes_change_for_a_reason,
    placed_for_a_reason,
    placed_starts,
    stops_for_a_reason,
    unwanted_stops,
    evaluations_finish,
    states_add_up,
    health_comes,
    services_stay,
    no_panic,
    no_data_race,
)


def load(paths: Iterable[Path] = ()) -> list[Rule]:
    """The built-in rules, and those that the users' Python files define."""
    return list(definitions.load(BUILT_IN, paths, Rule).values())
