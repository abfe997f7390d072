"""Says each step, and each event that a step can wait for, in the words of a scenario."""

from collections.abc import Iterator
from typing import NamedTuple

from drainproof.explore import workloads
from drainproof.explore.schedule import ON_A_CLIENT, ON_AN_ALLOCATION, Schedule, Step
from drainproof.explore.script import Code, Script, call
from drainproof.history.records import Allocation
from drainproof.scenario.cluster import Cluster

_EVENTS = {
    "running": 'a.status != "pending"',
    "healthy": "bool(a.healthy)",
    "marked": "a.marked",
    "told-to-stop": 'a.desired != "run"',
    "ended": "a.ended",
}
SERVERS = "servers"


class Hold(NamedTuple):
    """A fault that lasts for its step's `seconds`."""

    what: str
    ending: list[str]


Move = Iterator[str | Hold]  # each line is run before the next is asked for; none, if there is nothing to do


class Moves:
    def __init__(self, cluster: Cluster, schedule: Schedule, script: Script) -> None:
        self._cluster, self._schedule, self._script = cluster, schedule, script
        self._origins = {step.job: step for step in schedule.steps if step.do == "run"}
        self._jobs = {name: f"job_{number}" for number, name in enumerate(self._origins, 1)}
        self._made: set[str | None] = set()  # the variables that have a value
        self._release = 1

    def introduce(self) -> Move:
        nodes = [_node(number + 1) for number in range(self._schedule.clients)]
        yield f"{', '.join(nodes) if nodes[1:] else f'({nodes[0]},)'} = cluster.nodes"

    def get_healthy(self, step: Step) -> Move:
        if self._jobs[step.job] in self._made and step.count and (step.volume or not step.seconds):
            yield f"{self._jobs[step.job]}.wait_healthy()"

    def id_of(self, step: Step) -> str | None:
        job = self._jobs[step.job]
        return self._script.value(job).id if job in self._made else None

    def count(self, step: Step) -> str | None:
        """An expression for how often the event that it waits for has happened, if it can."""
        if step.when == "complete":
            drains = sorted(name for name in self._made if name and name.startswith("drain_"))
            return f"sum(bool(d.completed_at) for d in [{', '.join(drains)}])" if drains else None
        if step.when == "unpublished":
            ends = 'sum(n.phase == "end" for n in plugin.notes("NodeUnpublishVolume"))'
            return ends if "plugin" in self._made else None
        job = self._jobs[step.of]
        return f"sum({_EVENTS[str(step.when)]} for a in {job}.allocations())" if job in self._made else None

    def make(self, step: Step, held: set[str]) -> Move:
        if step.do == "run":
            return self._run(step, held)
        if step.job:
            return self._change_job(step, held)
        if step.do in ON_A_CLIENT:
            return iter(()) if _node(step.node) in held else self._disturb_client(step)
        return self._change_node(step) if step.node else self._disturb_cluster(step, held)

    def _assign(self, name: str, value: str) -> Move:
        yield f"{name} = {value}"
        self._made.add(name)

    def _run(self, step: Step, held: set[str]) -> Move:
        job, nodes = self._jobs[step.job], self._cluster.nodes
        placeable = step.node and nodes[step.node - 1].eligible and step.count and not held
        on = _node(step.node) if placeable else None
        if step.volume:
            if "plugin" not in self._made:
                layout = self._schedule.plugin
                yield from self._assign("plugin", call("csi.run_plugin", Code("cluster"), layout=layout))
            volume = call("plugin.create_volume")
            if step.volume == "shared":
                if "shared" not in self._made:
                    yield from self._assign("shared", call("plugin.create_volume", shared=True))
                volume = Code("shared")
            yield from self._assign(
                job, call("plugin.run_writer", volume, on=on, **workloads.of_writer(step))
            )
        elif step.type in ("periodic", "parameterized"):
            parent = call("cluster.run", "parent", kind=step.type, seconds=step.seconds or 3600)
            yield from self._assign(job, call(f"{parent}.launch", on=on))
        else:
            variables = workloads.of_custom(
                step, nodes[step.endless_on - 1].name if step.endless_on else None
            )
            yield from self._assign(job, call("cluster.run", "custom", on=on, **variables))
            if step.namesake:
                yield call(f"{job}.copy_to", "other", on=on)

    def _change_job(self, step: Step, held: set[str]) -> Move:
        job, origin = self._jobs[step.job], self._origins[step.job]
        if job not in self._made:
            return
        if step.do in ON_AN_ALLOCATION:
            yield from self._change_allocation(step, job, held)
        elif step.do in ("stop", "purge"):
            yield call(f"{job}.stop", purge=step.do == "purge")
        elif step.do in ("promote", "fail-deployment"):
            if self._script.value(job).deployment_status == "running":
                yield f"{job}.{step.do.replace('-', '_')}()"
        elif step.do == "scale":
            if origin.type in ("service", "batch") and not (origin.volume == "own" and step.count > 1):
                yield call(f"{job}.scale", step.count)
        elif origin.type not in ("periodic", "parameterized"):
            self._release += 1
            if origin.volume:  # any change to its command will do
                yield call(f"{job}.update", stop_seconds=origin.stop_seconds + self._release / 1000)
            else:
                groups = workloads.groups_of(origin, canary=step.canary)
                yield call(f"{job}.update", release=self._release, groups=groups)

    def _change_allocation(self, step: Step, job: str, held: set[str]) -> Move:
        """Takes the one that a drain has marked last, or else one that a drain is about to."""
        nodes = {node.id: (_node(number), node) for number, node in enumerate(self._cluster.nodes, 1)}

        def interest(allocation: Allocation) -> tuple[object, ...]:
            draining = nodes[allocation.node_id][1].draining
            return allocation.marked and not allocation.ended, draining, allocation.marked, allocation.live

        allocations = self._script.value(job).allocations()
        here = [a for a in allocations if not step.node or nodes[a.node_id][0] == _node(step.node)]
        if not here or nodes[(chosen := max(here, key=interest)).node_id][0] in held:
            return
        target = Code(f"{job}.allocations()[{allocations.index(chosen)}]")
        yield {
            "stop-alloc": call(f"{job}.stop_allocation", target, skip_delay=step.skip_delay),
            "restart-alloc": call(f"{job}.restart_allocation", target),
            "signal-alloc": call(f"{job}.signal_allocation", target, step.signal),
        }[step.do]

    def _change_node(self, step: Step) -> Move:
        node, drain = _node(step.node), f"drain_{step.node}"
        if step.do == "drain":
            deadline = [] if step.force else [step.deadline]
            start = call(f"{node}.drain", *deadline, force=step.force, ignore_system=step.ignore_system)
            yield from self._assign(drain, start)
        elif step.do == "purge-node":
            yield f"{node}.purge()"
        elif step.do != "cancel":
            yield call(f"{node}.set_eligible", step.do == "eligible")
        elif drain in self._made:
            yield call(f"{drain}.cancel", keep_ineligible=step.keep_ineligible)

    def _disturb_client(self, step: Step) -> Move:
        node = _node(step.node)
        agent = f"{node}.agent"
        if step.do == "reload-client":
            yield f"{agent}.send_signal(signal.SIGHUP)"
        elif step.do != "self-drain":
            yield from _disturb_agent(step, agent, node)
        elif self._cluster.since(workloads.SELF_DRAINS_SINCE):
            yield f"{agent}.stop()"
            yield Hold(node, [f"{agent}.wait_exit(20)", f"{agent}.start()", f"{agent}.wait_ready()"])

    def _disturb_cluster(self, step: Step, held: set[str]) -> Move:
        match step.do:
            case "gc":
                yield "cluster.collect_garbage()"
            case "add-node":
                yield "cluster.add_node()"
            case "slow-csi" if "plugin" in self._made:
                yield call("plugin.slow_down", step.call, step.seconds or 1)
            case "fail-csi" if "plugin" in self._made:
                yield call("plugin.fail", step.call)
            case "pause-scheduler" if "scheduler" not in held:
                yield "paused = ExitStack()"
                yield "paused.enter_context(cluster.scheduler_paused())"
                yield Hold("scheduler", ["paused.close()"])
            case "restart-server" | "kill-server" | "freeze-server":
                yield "leader = cluster.wait_leader()"
                yield from _disturb_agent(step, "leader", SERVERS)


def _disturb_agent(step: Step, agent: str, what: str) -> Move:
    if step.do.startswith("restart"):
        yield f"{agent}.restart()"
        yield f"{agent}.wait_ready()"
    elif step.do.startswith("kill"):
        yield f"{agent}.kill()"
        yield Hold(what, [f"{agent}.start()", f"{agent}.wait_ready()"])
    else:
        yield f"{agent}.freeze()"
        yield Hold(what, [f"{agent}.thaw()", *[f"{agent}.wait_ready()"] * (what == SERVERS)])


def _node(number: int | None) -> Code:
    return Code(f"node_{number}")
