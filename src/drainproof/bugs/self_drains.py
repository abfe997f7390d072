"""Bugs of drain_on_shutdown, and of the other ways in which a node drains itself."""

from drainproof.bugs.bug import Bug
from drainproof.bugs.effects import fails, says
from drainproof.bugs.scene import Scene
from drainproof.history.records import Fault

_SHUTTING_DOWN = "shutting down"  # the message of a client's own drain
_REFUSED = "*Error querying agent info*403 (Permission denied)*"


@Bug("26023", "A SIGPIPE makes a client that is draining itself exit at once, with an error.",
     fails("self-drain-survives-sigpipe", "drains-then-exits", message="assert 1 == 0*wait_exit()*"),
     shown_by="test_drain_on_shutdown.py::test_a_sigpipe_does_not_cut_the_self_drain_short",
     link="pull/26023", fixed="1.8.15 1.9.11 1.10.3", red="1.9.7", green="1.11.3")  # fmt: skip
def sigpipe_during_self_drain(scene: Scene) -> bool:
    """From outside, or from the pipe of an executor that exits as the drain stops its task."""
    timeline = scene.timeline
    sent = any(fault.detail == "SIGPIPE" for fault in timeline.all(Fault))
    stopped = any(life.stopped for drain in timeline.drains for life in timeline.lives_in(drain))
    return bool(timeline.drains) and (sent or stopped)


# Not in the changelog: `fixed` is the first tag whose source has the fix.
@Bug("self-drain-five-seconds",
     "A client that drains itself exits after 5 s, whatever deadline drain_on_shutdown gives.",
     fails("self-drain-gets-its-time"),
     shown_by="test_drain_on_shutdown.py::test_a_client_stays_for_as_long_as_its_drain_needs",
     link="commit/9288a3141a408bff090778c423873df354abed8e", introduced="1.5.4", fixed="1.10.1", red="1.9.7",
     green="1.11.3")  # fmt: skip
def left_after_five_seconds(scene: Scene) -> bool:
    """The client's own drain was still running, and the scenario saw it gone 5 s after it began."""
    timeline = scene.timeline
    return any(
        not d.end and 4.5 < timeline.end.at - d.start.at < 5 + timeline.allow(2) for d in timeline.drains
    )


@Bug("self-drain-force", "drain_on_shutdown ignores its force setting, so the allocations are paced.",
     fails("self-drain-is-forced"), shown_by="test_drain_on_shutdown.py::test_force_stops_everything_at_once",
     introduced="1.5.4", red="1.11.3")  # fmt: skip
def self_drain_not_forced(scene: Scene) -> bool:
    """The client asked for its own drain, and left force out of the request."""
    return any(
        (last := drain.start.last_drain)
        and last.meta.get("message") == _SHUTTING_DOWN
        and not drain.spec.force
        for drain in scene.timeline.drains
    )


# pollLocalStatusForDrainStatus reads each runner's copy of the allocation, which only a server updates.
Bug("self-drain-without-servers", "A client that loses the servers while it drains itself never sees its "
    "tasks end, and waits out its deadline.",
    says("self-drain-goes-by-its-own-tasks", "waited * to exit, but last saw it running*",
         logged="*could not check node status, falling back to local status checks*"),
    shown_by="test_drain_on_shutdown.py::"
    "test_a_client_that_loses_the_servers_still_waits_for_its_tasks_and_no_others", introduced="1.5.4",
    red="1.11.3")  # fmt: skip

Bug("23304",
    "With ACLs on, a client is denied its own drain_on_shutdown, and exits with its tasks still running.",
    says("drain-starts", logged="*Permission denied*rpc=Node.UpdateDrain*"),
    shown_by="test_drain_on_shutdown.py::test_a_client_drains_itself_under_acls", link="pull/23304",
    introduced="1.7.0", fixed="1.8.1", red="1.7.7", green="1.11.3")  # fmt: skip


# 1.5.0 answers that all is well, and only logs the error.
Bug("20317", "A workload identity cannot drain a node, although its policy grants node write.",
    says("workload-identity-drains", "*acl token lookup failed*UUID must be 36 characters*")
    + says("workload-identity-drains", logged="*looking up ACL token from drain update*must be 36 char*"),
    shown_by="test_acl.py::test_a_workload_identity_can_drain", link="issues/20317", introduced="1.5.0",
    fixed="1.5.17 1.6.10 1.7.7", red="1.6.3", green="1.7.7")  # fmt: skip

Bug("18419", "A client refuses a token whose roles share a policy, so `node drain -self` is denied.",
    says("roles-may-share-a-policy", _REFUSED),
    shown_by="test_acl_roles.py::test_a_token_whose_roles_share_a_policy_can_drain_its_own_node",
    link="pull/18419", introduced="1.4.0", fixed="1.4.13 1.5.9 1.6.2", red="1.5.6",
    green="1.6.3")  # fmt: skip

Bug("18972", "A client refuses a token whose role names a deleted policy, so `node drain -self` is denied.",
    says("role-may-name-a-deleted-policy", _REFUSED),
    shown_by="test_acl_roles.py::test_a_token_whose_role_names_a_deleted_policy_can_drain_its_own_node",
    link="pull/18972", introduced="1.4.0", fixed="1.5.11 1.6.4 1.7.0", red="1.6.3",
    green="1.7.7")  # fmt: skip
