"""What was done in a history, as `nomad` commands that wait for the same events and keep the same pauses."""

import re
import shlex
from collections.abc import Callable, Iterator
from typing import Any, Literal

from drainproof.explore.ingredients import Ingredients
from drainproof.explore.shell_cluster import address_of, variable_of
from drainproof.history import actions
from drainproof.history.records import Action, Allocation, Fault
from drainproof.history.timeline import Timeline

_COMMAND = 0.15  # about how long `nomad` takes to start
# What can be waited for: how a history shows it, and how jq does. None of them is ever undone.
_MILESTONES: dict[str, Callable[[Allocation], object]] = {
    "true": lambda a: True,
    '.ClientStatus != "pending"': lambda a: a.status != "pending",
    ".DeploymentStatus.Healthy": lambda a: a.healthy,
    ".DesiredTransition.Migrate": lambda a: a.marked,
    '.DesiredStatus != "run"': lambda a: a.desired != "run",
    '.ClientStatus | test("complete|failed|lost")': lambda a: a.ended and a.status != "removed",
}


class Steps:
    """`lines` are the commands, `jobs` the files that they name, and `lacking` what no command can do."""

    def __init__(self, timeline: Timeline, ingredients: Ingredients) -> None:
        self._timeline, self._ingredients = timeline, ingredients
        self._registered = iter(ingredients.jobs)
        self._namespaces = {"default"}
        self._away: set[str | None] = set()
        self._counting = True  # until a purge or a collection makes Nomad forget allocations
        self.jobs: dict[str, dict[str, Any]] = {}
        self.lacking: list[str] = []
        self.lines: list[str] = []
        since = timeline.header.at
        for record in timeline.records:
            if isinstance(record, Fault):
                commands = self._fault(record)
            elif isinstance(record, Action) and not isinstance(record.asked, actions.Refused):
                commands = self._action(record.asked)
            else:
                continue
            self.lines += self._lead_up(since, record.at) if self.lines else ()
            self.lines += commands
            since = record.at
        self.lines.append(f"sleep {timeline.end.at - since + 1:.0f}")

    def _lead_up(self, since: float, until: float) -> Iterator[str]:
        """Waits for the last thing that happened to each job, and for drains that completed."""
        timeline, latest = self._timeline, since
        waits: dict[object, tuple[float, str]] = {}
        for job in timeline.jobs if self._counting and not self._away & {*timeline.header.servers} else ():
            lives = [life for life in timeline.lives.values() if life.placed.job_id == job]
            for test, holds in _MILESTONES.items():
                moments = [state.at for life in lives if (state := life.first(holds)) and state.at < until]
                if moments and max(moments) >= waits.get(job, (since,))[0]:
                    waits[job] = max(moments), shlex.join(["allocs", job, str(len(moments)), test])
        for drain in timeline.drains:
            if drain.completed and since < drain.ended_at < until:
                waits[drain.node_id] = (
                    drain.ended_at,
                    f"await /v1/node/{variable_of(drain.start.name)} '.Drain | not'",
                )
        for latest, line in sorted(waits.values()):  # noqa: B007 (the last one counts)
            yield line
        if (pause := until - latest - _COMMAND) > 0.05:
            yield f"sleep {pause:.1f}"

    def _action(self, asked: actions.Asked) -> Iterator[str]:
        match asked:
            case actions.Run() if job := next(self._registered, None):
                yield from self._run(job)
            case actions.AddNode(name):
                yield f"start {name}; await /v1/node/{variable_of(name)} '.Status == \"ready\"'"
            case actions.Cli(arguments) if not isinstance(asked, actions.Request):
                lives = self._timeline.lives
                yield _nomad(*(self._allocation(w) if w in lives else shlex.quote(w) for w in arguments))
            case actions.OnNode(name) if command := _on_node(asked, variable_of(name)):
                yield command
            case actions.OnJob(job_id) if command := self._on_job(asked, job_id):
                yield command
            case actions.OnAllocation(allocation_id) if command := self._on_allocation(asked, allocation_id):
                yield command
            case _:
                yield self._lack(asked.name, asked.target, *(f"{k}={v}" for k, v in asked.details.items()))
        # A child's id is new each time.
        self._counting &= not isinstance(asked, actions.Purge | actions.PurgeNode | actions.Launch)

    def _scope(self, job_id: str) -> str:
        namespace = next((state.namespace for state in self._timeline.jobs.get(job_id, ())), "default")
        return "" if namespace == "default" else f"-namespace={shlex.quote(namespace)}"

    def _on_job(self, asked: actions.Asked, job_id: str) -> str | None:
        scope, job = self._scope(job_id), shlex.quote(job_id)
        deployment = f'"$({_nomad("job deployments", scope, "-latest -t {{.ID}}", job)})"'
        match asked:
            case actions.Stop():
                return _nomad("job stop", scope, "-detach", job)
            case actions.Purge():
                return _nomad("job stop", scope, "-detach -purge", job)
            case actions.Scale(count=count, group=group):
                group = group or next(iter(self._timeline.jobs[job_id][0].groups))
                return _nomad("job scale", scope, "-detach", job, shlex.quote(group), str(count))
            case actions.Evaluate():
                return _nomad("job eval", scope, "-detach", job)
            case actions.Launch():
                periodic = any(job["ID"] == job_id and job.get("Periodic") for job in self.jobs.values())
                return _nomad("job periodic force" if periodic else "job dispatch", scope, "-detach", job)
            case actions.PromoteDeployment():
                return _nomad("deployment promote", scope, "-detach", deployment)
            case actions.FailDeployment():
                return _nomad("deployment fail", scope, "-detach", deployment)
        return None

    def _on_allocation(self, asked: actions.Asked, allocation_id: str) -> str | None:
        if not (life := self._timeline.lives.get(allocation_id)):
            return None
        scope, allocation = self._scope(life.placed.job_id), self._allocation(allocation_id)
        match asked:
            case actions.StopAllocation(skip_delay=skip):
                return _nomad("alloc stop", scope, "-detach", skip and "-no-shutdown-delay", allocation)
            case actions.RestartAllocation(task=task):
                return _nomad("alloc restart", scope, task and f"-task={shlex.quote(task)}", allocation)
            case actions.SignalAllocation(signal=name, task=task):
                return _nomad(
                    "alloc signal", scope, task and f"-task={shlex.quote(task)}", "-s", name, allocation
                )
        return None

    def _run(self, job: dict[str, Any]) -> Iterator[str]:
        if (namespace := job.get("Namespace") or "default") not in self._namespaces:
            self._namespaces.add(namespace)
            yield f"nomad namespace apply {shlex.quote(namespace)}"
        if any(task.get("CSIPluginConfig") for group in job["TaskGroups"] for task in group["Tasks"]):
            yield self._lack("run the CSI plugin", job["ID"], f"as a {job['Type']} job")
        else:
            name = f"job-{len(self.jobs) + 1}.json"
            self.jobs[name] = job
            yield f"nomad job run -detach -json {name}"

    def _allocation(self, allocation_id: str) -> str:
        life = self._timeline.lives[allocation_id]
        node = life.placed.node_id if life.job_type in ("system", "sysbatch") else ""
        namesakes = [
            other.placed.id
            for other in self._timeline.lives_of(life.placed.job_key)
            if other.placed.name == life.placed.name and node in ("", other.placed.node_id)
        ]
        words = ["alloc", life.placed.name, str(namesakes.index(allocation_id)), *filter(None, [node])]
        return f'"$({shlex.join(words)})"'

    def _fault(self, fault: Fault) -> Iterator[str]:
        agent, servers = fault.agent or "", self._timeline.header.servers
        if fault.name == "gc":
            yield "nomad system gc"
            self._counting = False
        elif fault.name in ("pause-scheduler", "resume-scheduler"):
            paused = str(fault.name == "pause-scheduler").lower()
            yield f"nomad operator scheduler set-config -pause-eval-broker={paused}"
        elif agent not in self._ingredients.agents or fault.name in ("cut-off", "reconnect"):
            yield self._lack(fault.name, agent)
        elif fault.name == "start":
            yield f"wait ${{pid[{agent}]}}; start {agent}"
        else:
            yield f"kill -s {fault.detail} ${{pid[{agent}]}}"
        if agent in servers and fault.name != "signal":
            (self._away.discard if fault.name in ("start", "thaw") else self._away.add)(agent)
            if up := [name for name in servers if name not in self._away]:
                yield from (
                    [f"NOMAD_ADDR={address_of(up[0], self._ingredients)}"] if len(servers) > 1 else []
                )
                yield from (["await /v1/status/leader 'length > 0'"] if agent in up else [])

    def _lack(self, *words: str) -> str:
        self.lacking.append(re.sub(r"\s", " ", " ".join(words)))
        return f"# by other means: {self.lacking[-1]}"


def _on_node(asked: actions.Asked, node: str) -> str | None:
    match asked:
        case actions.Drain(deadline=deadline, force=force, ignore_system=ignore):
            timing = "-force" if force else f"-deadline={deadline}s" if deadline else "-no-deadline"
            return _nomad("node drain -enable -yes -detach", timing, ignore and "-ignore-system", node)
        case actions.CancelDrain(keep_ineligible=keep):
            return _nomad("node drain -disable -yes", keep and "-keep-ineligible", node)
        case actions.MakeEligible():
            return _nomad("node eligibility -enable", node)
        case actions.MakeIneligible():
            return _nomad("node eligibility -disable", node)
        case actions.PurgeNode():
            return _nomad(f"operator api -X PUT /v1/node/{node}/purge </dev/null")
    return None


def _nomad(*words: str | Literal[False] | None) -> str:
    return " ".join(["nomad", *(word for word in words if word)])
